//! `dmlc::Stream`, on a local file.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use remx_abi::{Result, bail, ensure, error};

use super::itanium::{Destructors, Object, TypeInfo, VTable, or_throw};
use crate::ffi::{List, Out, Text};

/// Buffers nothing, because its destructor could not report a failed write.
struct OpenFile {
    file: File,
    path: PathBuf,
}

type FileStream = Object<Methods, OpenFile>;

#[repr(C)]
struct Methods {
    read: extern "C-unwind" fn(&FileStream, Out<u8>, usize) -> usize,
    write: extern "C-unwind" fn(&FileStream, List<u8>, usize),
    destructors: Destructors<FileStream>,
}

static TYPE_INFO: TypeInfo = TypeInfo::new(c"N4dmlc6StreamE");
static VTABLE: VTable<Methods> =
    VTable::new(&TYPE_INFO, Methods { read, write, destructors: Destructors::new() });

/// Gives fewer bytes than `size` only at the end of the file.
extern "C-unwind" fn read(this: &FileStream, out: Out<u8>, size: usize) -> usize {
    let OpenFile { file, path } = &this.state;
    or_throw(|| {
        let mut bytes = Vec::new();
        let outcome = file.take(size as u64).read_to_end(&mut bytes);
        outcome.map_err(|cause| error!("cannot read {}: {cause}", path.display()))?;
        out.copy_from(&bytes).map(|()| bytes.len())
    })
}

extern "C-unwind" fn write(this: &FileStream, bytes: List<u8>, size: usize) {
    let (mut file, path) = (&this.state.file, this.state.path.display());
    or_throw(|| {
        let blame = |cause: io::Error| error!("cannot write {path}: {cause}");
        file.write_all(bytes.get(size)?).map_err(blame)
    })
}

pub fn open(path: &Path, mode: &str) -> Result<File> {
    let name = path.to_string_lossy();
    ensure!(
        !(name.contains("://") || name == "stdin" || name == "stdout"),
        "remx implements dmlc's streams only for plain paths of local files"
    );
    Ok(match mode {
        "r" | "rb" => File::open(path),
        "w" | "wb" => File::create(path),
        "a" | "ab" => File::options().append(true).create(true).open(path),
        _ => bail!("the mode '{mode}' is none of r, w and a"),
    }?)
}

/// `dmlc::Stream::Create`
#[unsafe(export_name = "_ZN4dmlc6Stream6CreateEPKcS2_b")]
extern "C-unwind" fn create_stream(uri: Text, mode: Text, allow_null: bool) -> *mut FileStream {
    or_throw(|| {
        let path = uri.path()?;
        match open(path, mode.get()?) {
            Ok(file) => Ok(Object::create(&VTABLE, OpenFile { file, path: path.into() })),
            Err(_) if allow_null => Ok(std::ptr::null_mut()),
            Err(cause) => bail!("cannot open {}: {cause}", path.display()),
        }
    })
}
