//! Functions that tell `remx doctor` and the checks what is in use.

use std::ffi::CStr;

use remx_sdk::function::Packed;
use remx_sdk::{Result, bail, register};

use super::compile::{Source, compile};
use super::libraries::Library;
use super::{Gpu, capture, driver, started};

register!(|offers| {
    offers.function("remx.cuda_report", |_| verified().map(Packed::Text));
    offers.function("remx.cuda_inventory", |_| Ok(Packed::Text(inventory()?.join("\n"))));
    offers.function("remx.cuda_graph_launches", |_| Ok(Packed::Int(capture::launches())));
    offers.function("remx.cuda_compile", compiled_size);
});

fn gpus() -> Result<Vec<&'static Gpu>> {
    (0..started()?.gpus.len() as i32).map(Gpu::get).collect()
}

fn describe(id: i32) -> Result<String> {
    let (gpu, mut device, mut name) = (Gpu::get(id)?, 0, [0u8; 256]);
    // SAFETY: they only store to these places, and the name keeps a zero at its end.
    unsafe {
        driver!(cuDeviceGet(&mut device, id))?;
        driver!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, device))?;
    }
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy();
    Ok(format!("gpu({id}) is {name}, sm_{}, {} MiB", gpu.architecture, gpu.memory()?[1] >> 20))
}

/// Each GPU, and each library or why it is missing.
fn inventory() -> Result<Vec<String>> {
    let gpus = gpus()?.into_iter().map(|gpu| describe(gpu.id));
    let libraries = Library::ALL.into_iter();
    let libraries = libraries.map(|library| library.describe().or_else(|why| Ok(why.to_string())));
    gpus.chain(libraries).collect()
}

/// The inventory. It fails if a library that most models need is missing, or does not suit a GPU.
fn verified() -> Result<String> {
    for gpu in gpus()? {
        for library in [Library::Nvrtc, Library::CublasLt, Library::Cudnn] {
            library.require_match(gpu)?;
        }
    }
    Ok(inventory()?.join("; "))
}

/// Compiles source for an architecture, which takes no GPU, and gives the size of the code.
fn compiled_size(arguments: &[Packed]) -> Result<Packed> {
    let [Packed::Text(text), Packed::Int(architecture)] = arguments else {
        bail!("remx.cuda_compile takes CUDA source and an architecture, such as 90");
    };
    let source = Source::own(text.clone());
    Ok(Packed::Int(compile(&source, (*architecture).try_into()?)?.image.len() as i64))
}
