//! The GPUs: their contexts, streams, memory and compiled code.

mod backend;
pub mod calls;
mod capture;
mod compile;
mod event;
mod fault;
pub mod libraries;
mod memory;
mod module;
mod pinned;
mod report;

use std::ptr::null_mut;
use std::sync::OnceLock;

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};
use remx_sdk::{Result, ensure, error};

use self::fault::Fault;
use self::libraries::Library;
pub use self::memory::Buffer;
pub use self::module::Module;

/// Turing. CUDA 13 has no code for GPUs before it.
const OLDEST_OF_CUDA_13: u32 = 75;

/// Calls the driver. The caller vouches for the arguments.
macro_rules! driver {
    ($function:ident($($argument:expr),*)) => {
        $crate::device::calls::checked!(Driver, driver::$function($($argument),*))
    };
}
pub(crate) use driver;

struct Driver {
    /// The process that started it.
    process: u32,
    /// Of the CUDA that it is for.
    version: [usize; 3],
    oldest_architecture: Option<u32>,
    gpus: Vec<OnceLock<Result<Gpu>>>,
}

impl Driver {
    fn objection_to_cuda_13(&self) -> Option<String> {
        let [major, ..] = self.version;
        match self.oldest_architecture.filter(|&oldest| oldest < OLDEST_OF_CUDA_13) {
            Some(oldest) => Some(format!("it has dropped GPUs of sm_{oldest}")),
            None => (major < 13).then(|| format!("the driver is for CUDA {major}")),
        }
    }

    fn newest_cuda(&self) -> usize {
        if self.objection_to_cuda_13().is_some() { 12 } else { 13 }
    }
}

static DRIVER: OnceLock<Result<Driver>> = OnceLock::new();

fn attribute(id: i32, attribute: Attribute) -> Result<u32> {
    let (mut device, mut value) = (0, 0);
    // SAFETY: they only store to these places.
    unsafe {
        driver!(cuDeviceGet(&mut device, id))?;
        driver!(cuDeviceGetAttribute(&mut value, attribute, device)).map(|()| value as u32)
    }
}

fn architecture(id: i32) -> Result<u32> {
    Ok(10 * attribute(id, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
        + attribute(id, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?)
}

fn start() -> Result<Driver> {
    let (library, mut count, mut number) = (Library::Driver.load()?, 0, 0);
    // SAFETY: they only store to these places.
    unsafe {
        driver!(cuInit(0)).map_err(|error| error.within(library.path.display()))?;
        driver!(cuDriverGetVersion(&mut number))?;
        driver!(cuDeviceGetCount(&mut count))?;
    }
    let version @ [major, ..] = [number as usize / 1000, number as usize / 10 % 100, 0];
    ensure!(major >= 12, "the NVIDIA driver is for CUDA {major}, and remx needs 12 or later");
    let architectures = (0..count).map(architecture).collect::<Result<Vec<_>>>()?;
    Ok(Driver {
        process: std::process::id(),
        version,
        oldest_architecture: architectures.into_iter().min(),
        gpus: (0..count).map(|_| OnceLock::new()).collect(),
    })
}

fn started() -> Result<&'static Driver> {
    let driver = DRIVER.get_or_init(start).as_ref().map_err(Clone::clone)?;
    ensure!(
        driver.process == std::process::id(),
        "CUDA does not work in a process that was forked after its parent had used it"
    );
    Ok(driver)
}

pub struct Gpu {
    pub id: i32,
    /// 90 for compute capability 9.0.
    pub architecture: u32,
    pub processors: usize,
    context: sys::CUcontext,
    stream: sys::CUstream,
    /// In host memory that kernels can write, so that reading it costs no copy.
    pub fault: *mut Fault,
    idle: parking_lot::Mutex<memory::Idle>,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Gpu {}
// SAFETY: as above.
unsafe impl Sync for Gpu {}

impl Gpu {
    /// It becomes this thread's current GPU.
    pub fn get(id: i32) -> Result<&'static Self> {
        let gpus = &started()?.gpus;
        let place = usize::try_from(id).ok().and_then(|id| gpus.get(id));
        let place = place.ok_or_else(|| error!("the number of GPUs is {}", gpus.len()))?;
        let gpu = place.get_or_init(|| Self::open(id)).as_ref().map_err(Clone::clone)?;
        gpu.enter().map(|()| gpu)
    }

    /// For work that any GPU can do, so that it opens no further one. It becomes the current GPU.
    fn first_in_use() -> Result<&'static Self> {
        Self::get(Self::opened().next().map_or(0, |gpu| gpu.id))
    }

    /// Those that this process has used.
    fn opened() -> impl Iterator<Item = &'static Self> {
        let gpus = started().into_iter().flat_map(|driver| &driver.gpus);
        gpus.filter_map(|gpu| gpu.get()?.as_ref().ok())
    }

    /// In the primary context, which other libraries in the process share.
    fn open(id: i32) -> Result<Self> {
        let (mut device, mut context, mut stream, mut fault) =
            (0, null_mut(), null_mut(), null_mut());
        // SAFETY: each call stores to its first argument, and gets handles that earlier ones made.
        unsafe {
            driver!(cuDeviceGet(&mut device, id))?;
            driver!(cuDevicePrimaryCtxRetain(&mut context, device))?;
            driver!(cuCtxSetCurrent(context))?;
            // A blocking stream, so that it is ordered with other libraries' default stream.
            driver!(cuStreamCreate(&mut stream, 0))?;
            let flags = sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP;
            driver!(cuMemHostAlloc(&mut fault, size_of::<Fault>(), flags))?;
            fault.write_bytes(0, size_of::<Fault>());
        }
        Ok(Self {
            id,
            architecture: architecture(id)?,
            processors: attribute(id, Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?
                as usize,
            context,
            stream,
            fault: fault.cast(),
            idle: Default::default(),
        })
    }

    fn enter(&self) -> Result<()> {
        // SAFETY: the context is never released.
        unsafe { driver!(cuCtxSetCurrent(self.context)) }
    }

    /// Where this thread queues its work.
    pub fn stream(&self) -> sys::CUstream {
        capture::stream(self).unwrap_or(self.stream)
    }

    /// # Safety
    /// The bytes must be the caller's to write.
    pub unsafe fn zero(&self, data: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { driver!(cuMemsetD8Async(data as u64, 0, bytes, self.stream())) }
    }

    /// # Safety
    /// Both must be on this GPU, have that many bytes and not overlap.
    pub unsafe fn copy(&self, from: *const u8, to: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { driver!(cuMemcpyDtoDAsync_v2(to as u64, from as u64, bytes, self.stream())) }
    }
}
