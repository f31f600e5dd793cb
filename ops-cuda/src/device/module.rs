//! Source whose kernels can be launched on any GPU. It is compiled for each at its first launch.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ffi::{CString, c_void};
use std::ptr::null_mut;
use std::sync::LazyLock;

use cudarc::driver::sys::{self, CUfunction_attribute};
use parking_lot::Mutex;
use remx_sdk::gpu::{Argument, Grid};
use remx_sdk::{Result, error};
use rustc_hash::FxHashMap;

use super::compile::{Source, compile};
use super::libraries::include_folders;
use super::{Gpu, driver};

/// A kernel must ask for more shared memory than this.
const PLAIN_SHARED_BYTES: u32 = 48 << 10;

struct Loaded {
    handle: sys::CUmodule,
    symbols: Vec<CString>,
    kernels: FxHashMap<String, sys::CUfunction>,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Loaded {}

pub struct Module {
    source: Source,
    loaded: Mutex<BTreeMap<i32, Loaded>>,
}

impl Module {
    /// The one module for some source of our own.
    pub fn shared(text: String) -> &'static Self {
        static ALL: LazyLock<Mutex<FxHashMap<String, &Module>>> = LazyLock::new(Mutex::default);
        ALL.lock().entry(text).or_insert_with_key(|text| {
            let source = Source::own(format!("{}{text}", include_str!("prelude.cu")));
            Box::leak(Box::new(Self { source, loaded: Mutex::default() }))
        })
    }

    /// A user's source, which is compiled at once for the first GPU that is in use.
    pub fn of_user(text: &str, options: &[&str], exports: &[&str]) -> Result<Self> {
        let folders = include_folders().into_iter().map(|folder| format!("-I{}", folder.display()));
        let source = Source {
            text: text.into(),
            options: options.iter().map(|&option| option.into()).chain(folders).collect(),
            exports: exports.iter().map(|&name| name.into()).collect(),
        };
        let gpu = Gpu::first_in_use()?;
        let loaded = Mutex::new([(gpu.id, Self::load(&source, gpu)?)].into());
        Ok(Self { source, loaded })
    }

    fn load(source: &Source, gpu: &Gpu) -> Result<Loaded> {
        let (code, mut handle) = (compile(source, gpu.architecture)?, null_mut());
        // SAFETY: the image is whole.
        unsafe { driver!(cuModuleLoadData(&mut handle, code.image.as_ptr().cast())) }?;
        Ok(Loaded { handle, symbols: code.symbols, kernels: FxHashMap::default() })
    }

    fn kernel(&self, gpu: &Gpu, name: &str) -> Result<sys::CUfunction> {
        let mut all = self.loaded.lock();
        let loaded = match all.entry(gpu.id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(Self::load(&self.source, gpu)?),
        };
        if let Some(&known) = loaded.kernels.get(name) {
            return Ok(known);
        }
        let missing =
            || error!("there is no kernel {name}; it must be extern \"C\", or in exports");
        let symbol = match self.source.exports.iter().position(|export| export == name) {
            Some(place) => loaded.symbols[place].clone(),
            None => CString::new(name).map_err(|_| missing())?,
        };
        let mut kernel = null_mut();
        // SAFETY: the module is loaded, and the name is a C string.
        unsafe { driver!(cuModuleGetFunction(&mut kernel, loaded.handle, symbol.as_ptr())) }
            .map_err(|_| missing())?;
        Ok(*loaded.kernels.entry(name.into()).or_insert(kernel))
    }

    /// # Safety
    /// The arguments must have the types of its parameters, and it must stay within their memory.
    pub unsafe fn launch(
        &self,
        gpu: &Gpu,
        name: &str,
        grid: Grid,
        arguments: &[&dyn Argument],
    ) -> Result<()> {
        let addresses: Vec<_> = arguments.iter().map(|&value| Argument::address(value)).collect();
        // SAFETY: the caller's promise.
        unsafe { self.launch_with(gpu, name, grid, &addresses) }
    }

    /// # Safety
    /// As for [`Module::launch`], with a pointer to each argument. `gpu` must be the current one.
    pub unsafe fn launch_with(
        &self,
        gpu: &Gpu,
        name: &str,
        grid: Grid,
        arguments: &[*const c_void],
    ) -> Result<()> {
        let (kernel, Grid { blocks: b, threads: t, shared_bytes: shared }) =
            (self.kernel(gpu, name)?, grid);
        // SAFETY: the caller's promise. The driver only reads the arguments, and copies them.
        unsafe {
            if shared > PLAIN_SHARED_BYTES {
                let limit = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
                driver!(cuFuncSetAttribute(kernel, limit, shared as i32))?;
            }
            let (stream, arguments) = (gpu.stream(), arguments.as_ptr().cast_mut().cast());
            driver!(cuLaunchKernel(
                kernel,
                b[0],
                b[1],
                b[2],
                t[0],
                t[1],
                t[2],
                shared,
                stream,
                arguments,
                null_mut()
            ))
        }
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        for (&id, loaded) in self.loaded.get_mut().iter() {
            // SAFETY: the handle is valid, and its kernels have ended after the first call.
            let unload = |gpu: &Gpu| unsafe {
                driver!(cuStreamSynchronize(gpu.stream))?;
                driver!(cuModuleUnload(loaded.handle))
            };
            // A GPU that has failed says so at each later use.
            drop(Gpu::get(id).and_then(unload));
        }
    }
}
