//! What the standard library leaves to each system, for reading files and for replacing them whole.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(not(target_os = "linux"))]
mod named;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

pub use dunce::canonicalize;
#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(target_os = "macos")]
pub use macos::*;
#[cfg(not(target_os = "linux"))]
pub use named::*;
#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;

/// The volume and the number of a file: the same under each of its names.
pub type Identity = [u64; 2];

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::io::{Read, Write};

    use super::*;

    #[test]
    fn a_link_has_the_identity_of_its_file() {
        let folder = tempfile::tempdir().unwrap();
        let [first, second, other] = ["a", "b", "c"].map(|name| folder.path().join(name));
        let file = File::create_new(&first).unwrap();
        assert!(!is_shared(&other) && File::create_new(&other).is_ok() && !is_shared(&other));
        link(&file, &first, &second).unwrap();
        assert!(is_shared(&first));
        assert_eq!(identity_at(&second).unwrap(), identity(&file).unwrap());
        assert_ne!(identity_at(&other).unwrap(), identity(&file).unwrap());
    }

    #[test]
    fn each_reader_of_a_temporary_file_has_a_position_of_its_own() {
        let temporary = Temporary::new().unwrap();
        temporary.file().write_all(b"abc").unwrap();
        temporary.file().write_all_at(b"B", 1).unwrap();
        for mut reader in [(); 2].map(|()| temporary.reopen().unwrap()) {
            let mut text = String::new();
            reader.read_to_string(&mut text).unwrap();
            assert_eq!(text, "aBc");
            assert!(reader.read_exact_at(&mut [0; 2], 2).is_err());
        }
    }
}
