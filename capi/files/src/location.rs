//! The forms of a path that MXNet takes everywhere: `file://`, `stdin` and `stdout`.

use std::fs::File;
use std::path::Path;

use remx_abi::{Result, ensure};
use remx_platform::file::{path_of, stdin_path, stdout};

pub fn path_to_read(location: &Path) -> Result<&Path> {
    if location.as_os_str() == "stdin" { Ok(stdin_path()?) } else { local_path(location) }
}

pub(crate) fn is_stdout(location: &Path) -> bool {
    location.as_os_str() == "stdout"
}

/// Opens a file, a pipe or a device for writing.
pub fn create(location: &Path) -> Result<File> {
    Ok(match is_stdout(location) {
        true => stdout()?,
        false => File::create(local_path(location)?)?,
    })
}

/// Without `file://`. A remote path is an error.
pub fn local_path(location: &Path) -> Result<&Path> {
    let bytes = location.as_os_str().as_encoded_bytes();
    let length = bytes.iter().take_while(|c| c.is_ascii_alphanumeric() || **c == b'+').count();
    let (scheme, rest) = bytes.split_at(length);
    let Some(rest) = rest.strip_prefix(b"://").filter(|_| !starts_with_drive(bytes)) else {
        return Ok(location);
    };
    ensure!(
        scheme.eq_ignore_ascii_case(b"file"),
        "it is a remote path, and remx has no support for {}://; use a local copy or a mount",
        scheme.escape_ascii()
    );
    // MXNet ignores a host, as in `file://localhost/data`. A folder of that name is no host.
    let is_host = |&end: &usize| !path_of(&rest[..end]).is_ok_and(Path::is_dir);
    let path = &rest[rest.iter().position(|&c| c == b'/').filter(is_host).unwrap_or(0)..];
    Ok(path_of(path.strip_prefix(b"/").filter(|rest| starts_with_drive(rest)).unwrap_or(path))?)
}

fn starts_with_drive(path: &[u8]) -> bool {
    cfg!(windows) && matches!(path, [letter, b':', ..] if letter.is_ascii_alphabetic())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn local_forms_are_resolved_and_remote_ones_named() {
        for (location, expected) in [
            ("a/b", "a/b"),
            ("a/b://c", "a/b://c"),
            ("file:///a/b", "/a/b"),
            ("file://localhost/a", "/a"),
            ("file://./a", "./a"),
            #[cfg(unix)]
            ("stdin", "/dev/stdin"),
            #[cfg(windows)]
            ("file:///C:/a", "C:/a"),
            #[cfg(windows)]
            ("C://a", "C://a"),
            ("./stdin", "./stdin"),
        ] {
            assert_eq!(path_to_read(location.as_ref()).unwrap(), Path::new(expected));
        }
        let error = local_path("s3://bucket/a".as_ref()).unwrap_err();
        assert!(error.message().contains("no support for s3://"));
    }
}
