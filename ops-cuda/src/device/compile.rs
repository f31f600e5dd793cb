//! Source to machine code by NVRTC, with a cache on disk.

use std::ffi::{CStr, CString, c_int};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};

use cudarc::nvrtc::sys::nvrtcProgram;
use remx_sdk::{Result, bail, error};
use sha2::{Digest, Sha256};

use super::calls::checked;
use super::libraries::Library;

macro_rules! nvrtc {
    ($function:ident($($argument:expr),*)) => {
        checked!(Nvrtc, nvrtc::$function($($argument),*))
    };
}

/// Reads one of a program's results, by NVRTC's functions for its size and for its bytes.
macro_rules! result {
    ($program:expr, $measure:ident, $read:ident) => {{
        let mut size = 0;
        nvrtc!($measure($program.0, &mut size))?;
        let mut bytes = vec![0u8; size];
        nvrtc!($read($program.0, bytes.as_mut_ptr().cast()))?;
        bytes
    }};
}

pub struct Source {
    pub text: String,
    pub options: Vec<String>,
    /// The kernels whose names are mangled.
    pub exports: Vec<String>,
}

impl Source {
    /// With the options that all of our own source is compiled with.
    pub fn own(text: String) -> Self {
        Self { text, options: vec!["--std=c++17".into()], exports: Vec::new() }
    }
}

pub struct Code {
    /// A cubin, or PTX that ends in a zero.
    pub image: Vec<u8>,
    /// The symbol of each export.
    pub symbols: Vec<CString>,
}

fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| error!("CUDA source and options cannot have a null character"))
}

struct Program(nvrtcProgram);

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the handle is valid.
        drop(unsafe { nvrtc!(nvrtcDestroyProgram(&mut self.0)) });
    }
}

/// A GPU that is newer than NVRTC gets PTX, which its driver compiles.
fn target(architecture: u32) -> Result<String> {
    let mut count = 0;
    // SAFETY: the list has the length that NVRTC asks for.
    let known = unsafe {
        nvrtc!(nvrtcGetNumSupportedArchs(&mut count))?;
        let mut known: Vec<c_int> = vec![0; count as usize];
        nvrtc!(nvrtcGetSupportedArchs(known.as_mut_ptr())).map(|()| known)?
    };
    match known.iter().map(|&known| known as u32).filter(|&known| known <= architecture).max() {
        Some(known) if known == architecture => Ok(format!("sm_{known}")),
        Some(known) => Ok(format!("compute_{known}")),
        None => bail!(
            "this NVRTC is too new for a GPU of architecture sm_{architecture}; use CUDA 12's"
        ),
    }
}

fn run_compiler(source: &Source, target: &str) -> Result<Code> {
    let is_target =
        |option: &String| option.starts_with("-arch") || option.starts_with("--gpu-arch");
    let mut options = source.options.clone();
    if !options.iter().any(is_target) {
        options.push(format!("--gpu-architecture={target}"));
    }
    let is_machine_code = options.iter().any(|option| option.contains("sm_"));
    let [options, exports] = [&options, &source.exports]
        .map(|list| list.iter().map(|text| c_string(text)).collect::<Result<Vec<_>>>());
    let (options, exports, text) = (options?, exports?, c_string(&source.text)?);
    let pointers: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
    let mut program = Program(null_mut());
    // SAFETY: the strings outlive the calls, and the symbols are copied while the program lives.
    unsafe {
        nvrtc!(nvrtcCreateProgram(
            &mut program.0,
            text.as_ptr(),
            c"source.cu".as_ptr(),
            0,
            null(),
            null()
        ))?;
        exports
            .iter()
            .try_for_each(|name| nvrtc!(nvrtcAddNameExpression(program.0, name.as_ptr())))?;
        if let Err(error) =
            nvrtc!(nvrtcCompileProgram(program.0, pointers.len() as c_int, pointers.as_ptr()))
        {
            let log = result!(program, nvrtcGetProgramLogSize, nvrtcGetProgramLog);
            bail!(
                "the CUDA source does not compile ({error}):\n{}",
                String::from_utf8_lossy(&log).trim_end_matches('\0')
            );
        }
        let symbol = |name: &CString| {
            let mut symbol = null();
            nvrtc!(nvrtcGetLoweredName(program.0, name.as_ptr(), &mut symbol))
                .map(|()| CStr::from_ptr(symbol).into())
        };
        let image = match is_machine_code {
            true => result!(program, nvrtcGetCUBINSize, nvrtcGetCUBIN),
            false => result!(program, nvrtcGetPTXSize, nvrtcGetPTX),
        };
        Ok(Code { image, symbols: exports.iter().map(symbol).collect::<Result<_>>()? })
    }
}

fn cache_folder() -> Option<PathBuf> {
    let folder = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let standard =
        || Some(folder("XDG_CACHE_HOME").or(Some(folder("HOME")?.join(".cache")))?.join("remx"));
    Some(folder("REMX_CACHE_DIR").or_else(standard)?.join("cuda"))
}

/// A file starts with the hash of the rest, since the driver trusts what it loads.
fn read_cached(file: &Path) -> Option<Vec<u8>> {
    let bytes = std::fs::read(file).ok()?;
    let (hash, image) = bytes.split_at_checked(32)?;
    (Sha256::digest(image)[..] == *hash).then(|| image.to_vec())
}

fn write_cached(file: &Path, image: &[u8]) -> std::io::Result<()> {
    let folder = file.parent().unwrap_or(file);
    std::fs::create_dir_all(folder)?;
    let mut unfinished = tempfile::NamedTempFile::new_in(folder)?;
    unfinished.write_all(&[&Sha256::digest(image)[..], image].concat())?;
    unfinished.persist(file)?;
    Ok(())
}

pub fn compile(source: &Source, architecture: u32) -> Result<Code> {
    let (version, target) = (Library::Nvrtc.load()?.version, target(architecture)?);
    // An included file can change unseen, and symbols come only from the compiler.
    let is_whole = source.exports.is_empty() && !source.text.contains("#include");
    let key = Sha256::digest(format!("{version:?} {target} {:?}\n{}", source.options, source.text));
    let file = cache_folder().filter(|_| is_whole).map(|folder| folder.join(format!("{key:x}")));
    if let Some(image) = file.as_deref().and_then(read_cached) {
        return Ok(Code { image, symbols: Vec::new() });
    }
    let code = run_compiler(source, &target)?;
    // Without a cache the next process only starts more slowly.
    file.iter().for_each(|file| drop(write_cached(file, &code.image)));
    Ok(code)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_file_of_the_cache_is_not_used() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("new/key");
        write_cached(&file, b"code").unwrap();
        assert_eq!(read_cached(&file).unwrap(), b"code");
        std::fs::write(&file, &std::fs::read(&file).unwrap()[..35]).unwrap();
        assert_eq!(read_cached(&file), None);
    }
}
