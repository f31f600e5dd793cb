//! The library as a whole: its start, features, seeds and devices.

use std::ffi::{c_char, c_int};
use std::path::PathBuf;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{LazyLock, OnceLock};

use remx_abi::{Device, DeviceKind, Result, error};
use remx_runtime::device::gpu;
use remx_runtime::device::{check_device, release_idle_memory};
use remx_runtime::engine::{random, threads};
use remx_runtime::symbol::MXNET_VERSION;
use remx_runtime::{host, profiler};

use crate::ffi::{Out, Text, slot, status};

/// This library's file, with links resolved.
static OWN_PATH: LazyLock<Result<PathBuf>> = LazyLock::new(own_path);

/// Runs when the library is loaded. Its path may be relative, and the program may change its folder.
#[cfg(target_os = "linux")]
#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = {
    extern "C" fn find_own_path() {
        LazyLock::force(&OWN_PATH);
    }
    find_own_path
};

fn own_path() -> Result<PathBuf> {
    let file = remx_platform::library::file_of(own_path as *const ());
    let file = file.ok_or_else(|| error!("cannot find the library's own file"))?;
    Ok(remx_platform::file::canonicalize(file)?)
}

fn start() -> Result<()> {
    host::load_installed_plugins(&OWN_PATH.clone()?)?;
    profiler::autostart()
}

/// As [`status`], once the installed plugins are loaded. If one cannot be, every such call fails.
pub fn with_plugins(body: impl FnOnce() -> Result<()>) -> c_int {
    static LOADED: OnceLock<Result<()>> = OnceLock::new();
    status(|| {
        LOADED.get_or_init(start).clone()?;
        body()
    })
}

pub fn device(kind: c_int, id: c_int) -> Device {
    Device { kind: DeviceKind(kind), id }
}

/// Tells remx from the stock library, which has no such function.
#[unsafe(no_mangle)]
extern "C" fn RemxVersion() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

#[unsafe(no_mangle)]
extern "C" fn MXGetVersion(out: Out<c_int>) -> c_int {
    status(|| out.set(MXNET_VERSION as c_int))
}

#[repr(C)]
struct LibFeature {
    name: *const c_char,
    enabled: bool,
}

/// Python raises for a feature that is not listed, so these are all of MXNet's.
const FEATURES: &str = "CUDA CUDNN NCCL CUDA_RTC TENSORRT CPU_SSE CPU_SSE2 CPU_SSE3 CPU_SSE4_1 \
    CPU_SSE4_2 CPU_SSE4A CPU_AVX CPU_AVX2 OPENMP SSE F16C JEMALLOC BLAS_OPEN BLAS_ATLAS BLAS_MKL \
    BLAS_APPLE LAPACK MKLDNN OPENCV CAFFE PROFILER DIST_KVSTORE CXX14 INT64_TENSOR_SIZE \
    SIGNAL_HANDLER DEBUG TVM_OP";

#[unsafe(no_mangle)]
extern "C" fn MXLibInfoFeatures(features: Out<*const LibFeature>, count: Out<usize>) -> c_int {
    // Python keeps pointers into the list for good.
    thread_local!(static LIST: *const LibFeature = {
        let has_driver = gpu::is_installed();
        let feature = |name: &str| LibFeature {
            name: format!("{name}\0").leak().as_ptr().cast(),
            enabled: name == "INT64_TENSOR_SIZE"
                || has_driver && ["CUDA", "CUDNN", "CUDA_RTC", "NCCL"].contains(&name),
        };
        FEATURES.split(' ').map(feature).collect::<Vec<_>>().leak().as_ptr()
    });
    with_plugins(|| {
        features.set(LIST.with(|list| *list))?;
        count.set(FEATURES.split(' ').count())
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXNotifyShutdown() -> c_int {
    // Work in the background may call the frontend. Its errors concern nobody any more.
    let _ = remx_runtime::engine::wait_all();
    host::notify_shutdown();
    0
}

#[unsafe(no_mangle)]
extern "C" fn MXRandomSeed(seed: c_int) -> c_int {
    random::seed_all(seed as u32);
    0
}

#[unsafe(no_mangle)]
extern "C" fn MXRandomSeedContext(seed: c_int, kind: c_int, id: c_int) -> c_int {
    with_plugins(|| {
        check_device(device(kind, id)).map(|()| random::seed_device(seed as u32, device(kind, id)))
    })
}

/// Operators run when they are called, so the size is only remembered.
#[unsafe(no_mangle)]
extern "C" fn MXEngineSetBulkSize(size: c_int, former: Out<c_int>) -> c_int {
    static BULK_SIZE: AtomicI32 = AtomicI32::new(0);
    status(|| former.set(BULK_SIZE.swap(size, Ordering::Relaxed)))
}

#[unsafe(no_mangle)]
extern "C" fn MXGetGPUCount(out: Out<c_int>) -> c_int {
    with_plugins(|| out.set(gpu::count() as c_int))
}

/// In MiB.
#[unsafe(no_mangle)]
extern "C" fn MXGetGPUMemoryInformation(id: c_int, free: Out<c_int>, total: Out<c_int>) -> c_int {
    with_plugins(|| {
        let sizes = gpu::memory(id)?.map(|bytes| (bytes >> 20) as c_int);
        free.set(sizes[0]).and(total.set(sizes[1]))
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXGetGPUMemoryInformation64(id: c_int, free: Out<u64>, total: Out<u64>) -> c_int {
    with_plugins(|| gpu::memory(id).and_then(|sizes| free.set(sizes[0]).and(total.set(sizes[1]))))
}

/// How many threads an operator may use, whichever thread calls it.
#[unsafe(no_mangle)]
extern "C" fn MXSetNumOMPThreads(count: c_int) -> c_int {
    status(|| {
        let positive = usize::try_from(count).ok().and_then(std::num::NonZero::new);
        threads::set_thread_count(positive.ok_or_else(|| error!("cannot use {count} threads"))?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXStorageEmptyCache(kind: c_int, id: c_int) -> c_int {
    with_plugins(|| match DeviceKind(kind) {
        DeviceKind::GPU => gpu::release_idle_memory(id),
        _ => check_device(device(kind, id)).map(|()| release_idle_memory()),
    })
}

/// Gives null for a variable that is not set.
#[unsafe(no_mangle)]
extern "C" fn MXGetEnv(name: Text, out: Out<*const c_char>) -> c_int {
    status(|| {
        let terminated =
            |value: std::ffi::OsString| value.into_encoded_bytes().into_iter().chain([0]);
        let kept = std::env::var_os(name.get()?).map(|value| slot!().list(terminated(value)));
        out.set(kept.map_or(std::ptr::null(), |bytes| bytes.cast()))
    })
}

/// A null value removes the variable.
#[unsafe(no_mangle)]
extern "C" fn MXSetEnv(name: Text, value: Text) -> c_int {
    status(|| {
        // SAFETY: as with C's `setenv`, the caller keeps other threads from reading meanwhile.
        unsafe {
            match value.optional()? {
                Some(value) => std::env::set_var(name.get()?, value),
                None => std::env::remove_var(name.get()?),
            }
        }
        Ok(())
    })
}
