//! The GPUs: their contexts, streams, memory and compiled code.

mod backend;
mod capture;
mod compile;
mod event;
pub mod libraries;
mod memory;
mod module;
mod pinned;

use std::ffi::{CStr, c_int};
use std::ptr::null_mut;
use std::sync::OnceLock;

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use remx_sdk::{ErrorKind, Result, bail, ensure, error};

use self::libraries::Library;
pub use self::memory::Buffer;
pub use self::module::Module;

/// Calls the driver. The caller vouches for the arguments.
macro_rules! driver {
    ($function:ident($($argument:expr),*)) => {
        $crate::device::check(stringify!($function), cudarc::driver::sys::$function($($argument),*))
    };
}
pub(crate) use driver;

pub fn check(function: &str, status: CUresult) -> Result<()> {
    if status == CUresult::CUDA_SUCCESS {
        return Ok(());
    }
    let mut text = std::ptr::null();
    // SAFETY: it leaves null, or a static string.
    let text = unsafe {
        sys::cuGetErrorString(status, &mut text);
        if text.is_null() { "".into() } else { CStr::from_ptr(text).to_string_lossy() }
    };
    bail!("the CUDA driver's {function} failed: {text} (error {})", status as u32)
}

struct Driver {
    /// The process that started it.
    process: u32,
    /// 12 for CUDA 12.4.
    major: u32,
    gpus: Vec<OnceLock<Result<Gpu>>>,
}

static DRIVER: OnceLock<Result<Driver>> = OnceLock::new();

fn start() -> Result<Driver> {
    Library::Driver.load()?;
    let (mut count, mut version) = (0, 0);
    // SAFETY: they only store to these places.
    unsafe {
        driver!(cuInit(0))?;
        driver!(cuDriverGetVersion(&mut version))?;
        driver!(cuDeviceGetCount(&mut count))?;
    }
    let major = version as u32 / 1000;
    ensure!(major >= 12, "the NVIDIA driver is for CUDA {major}, and remx needs 12 or later");
    let gpus = (0..count).map(|_| OnceLock::new()).collect();
    Ok(Driver { process: std::process::id(), major, gpus })
}

fn started() -> Result<&'static Driver> {
    let driver = DRIVER.get_or_init(start).as_ref().map_err(Clone::clone)?;
    ensure!(
        driver.process == std::process::id(),
        "CUDA does not work in a process that was forked after its parent had used it"
    );
    Ok(driver)
}

/// What a kernel has found wrong with its operands. `prelude.cu` has the same struct.
#[repr(C)]
pub struct Fault {
    kind: i64,
    value: i64,
    limit: i64,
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
        let attribute = |attribute| {
            let mut value: c_int = 0;
            // SAFETY: it only stores the value.
            unsafe { driver!(cuDeviceGetAttribute(&mut value, attribute, device)) }
                .map(|()| value as u32)
        };
        Ok(Self {
            id,
            architecture: 10 * attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
                + attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            processors: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize,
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

    fn take_fault(&self) -> Result<()> {
        // SAFETY: the memory is never freed. A kernel may be writing, and sets `kind` last.
        let Fault { kind, value, limit } = unsafe { self.fault.read_volatile() };
        if kind != 0 {
            // SAFETY: as above.
            unsafe { (&raw mut (*self.fault).kind).write_volatile(0) };
        }
        let error = match kind {
            0 => return Ok(()),
            1 => {
                error!("indices holds {value}, which is out of range for an axis of length {limit}")
                    .with_kind(ErrorKind::INDEX)
            }
            _ => error!("sequence_length has {value}, but the data has {limit} steps"),
        };
        let operators = if kind == 1 { "an operator that indexes" } else { "RNN" };
        Err(error.within(format_args!("{operators} on gpu({})", self.id)))
    }
}
