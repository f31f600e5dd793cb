//! What a library's header says: whether the file is whole, and which platform it is for.

use object::{Architecture, BinaryFormat, Object};
use remx_abi::{Result, ensure};
use remx_platform::SYSTEM;

fn is_elf(start: &[u8]) -> bool {
    start.len() >= 64 && start.starts_with(b"\x7fELF\x02\x01")
}

pub(crate) fn is_library(start: &[u8]) -> bool {
    is_elf(start) || start.starts_with(b"MZ") || start.starts_with(b"\xcf\xfa\xed\xfe")
}

/// As it stands in a library's table of names.
pub(crate) fn exported_name(symbol: &str) -> String {
    format!("\0{}{symbol}\0", if cfg!(target_os = "macos") { "_" } else { "" })
}

/// Linux's dynamic linker maps a cut-off library and then crashes on it. Linkers write the table of
/// sections last, so a file is whole if it has all of that.
pub(crate) fn check_whole(start: &[u8], length: u64) -> Result<()> {
    if is_elf(start) {
        let field = |offset: usize, size: usize| {
            start[offset..][..size].iter().rfold(0, |value, &byte| value << 8 | u64::from(byte))
        };
        let (table, entry_size, entries) = (field(0x28, 8), field(0x3a, 2), field(0x3c, 2));
        let is_whole = table.saturating_add(entry_size * entries) <= length;
        ensure!(is_whole, "it is cut short; build or copy it again");
    }
    Ok(())
}

/// Refuses a library for another system or architecture. What is no library passes.
pub(crate) fn check_native(contents: &[u8]) -> Result<()> {
    let Ok(file) = object::File::parse(contents) else { return Ok(()) };
    let system = match file.format() {
        BinaryFormat::Elf => "Linux",
        BinaryFormat::MachO => "macOS",
        _ => "Windows",
    };
    let architecture = match file.architecture() {
        Architecture::I386 => "x86".into(),
        other => format!("{other:?}").to_lowercase(),
    };
    let ours = std::env::consts::ARCH;
    ensure!(
        (system, &*architecture) == (SYSTEM, ours),
        "it was built for {system} on {architecture}, and this remx is for {SYSTEM} on {ours}"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn header(length: usize, fields: &[(usize, &[u8])]) -> Vec<u8> {
        let mut bytes = vec![0; length];
        fields.iter().for_each(|(at, field)| bytes[*at..][..field.len()].copy_from_slice(field));
        bytes
    }

    #[test]
    fn a_foreign_library_is_refused_with_both_platforms() {
        let elf = |machine| header(64, &[(0, b"\x7fELF\x02\x01\x01"), (18, &[machine])]);
        let mach_o = header(32, &[(0, b"\xcf\xfa\xed\xfe\x0c\0\0\x01")]);
        let pe = header(
            200,
            &[(0, b"MZ"), (60, b"\x40"), (64, b"PE\0\0\x64\x86"), (84, b"\x70"), (88, b"\x0b\x02")],
        );
        let ours = format!("{SYSTEM} on {}", std::env::consts::ARCH);
        for (library, platform) in [
            (elf(62), "Linux on x86_64"),
            (elf(183), "Linux on aarch64"),
            (elf(243), "Linux on riscv64"),
            (mach_o, "macOS on aarch64"),
            (pe, "Windows on x86_64"),
        ] {
            let refusal = format!("it was built for {platform}, and this remx is for {ours}");
            let found = check_native(&library).err().map(|error| error.message().to_owned());
            assert_eq!(found, (platform != ours).then_some(refusal));
        }
        assert!(check_native(&std::fs::read(std::env::current_exe().unwrap()).unwrap()).is_ok());
    }
}
