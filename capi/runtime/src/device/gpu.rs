//! The GPUs, through the backend that provides them.
//!
//! A kernel only queues its work, and each GPU has one stream. So the locks that order calls order
//! their work too, and only copies and waits need events.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use remx_abi::{Block, Device, DeviceKind, DeviceRef, NamedTable, Result, ensure, error};

/// The backend whose GPUs are in use. From then on no other plugin replaces it.
static BACKEND: OnceLock<DeviceRef> = OnceLock::new();
/// A bit for each GPU that this process has used.
static USED: AtomicU64 = AtomicU64::new(0);

/// Until then no array is on a GPU.
#[inline]
pub(crate) fn is_in_use() -> bool {
    BACKEND.get().is_some()
}

pub(crate) fn backend() -> Result<DeviceRef> {
    if let Some(&table) = BACKEND.get() {
        return Ok(table);
    }
    let offer = remx_registry::find(DeviceRef::NAME, "gpu");
    let missing = || {
        error!(
            "no loaded plugin provides GPUs; is {} missing?",
            remx_platform::library::file_name("remx_ops_cuda")
        )
    };
    offer.ok_or_else(missing)?.table.open()
}

/// Whether there is a driver. Asking does not start it.
pub fn is_installed() -> bool {
    backend().is_ok_and(|backend| backend.is_installed()())
}

pub fn count() -> usize {
    backend().map_or(0, |backend| backend.count()().unwrap_or(0))
}

/// The backend, if it has this GPU.
pub(crate) fn open(gpu: i32) -> Result<DeviceRef> {
    let open = || {
        let backend = backend()?;
        let count = backend.count()().into_result()?.min(u64::BITS as usize);
        ensure!((0..count as i32).contains(&gpu), "the number of GPUs is {count}");
        USED.fetch_or(1 << gpu, Relaxed);
        Ok(*BACKEND.get_or_init(|| backend))
    };
    open().map_err(|error: remx_abi::Error| error.within(format_args!("cannot use gpu({gpu})")))
}

/// The bytes that are free, and all of them.
pub fn memory(gpu: i32) -> Result<[u64; 2]> {
    open(gpu)?.memory()(gpu).into()
}

pub fn release_idle_memory(gpu: i32) -> Result<()> {
    open(gpu)?.release_idle()(gpu).into()
}

/// Pinning is of use, and possible, only in a process that has used a GPU.
pub(crate) fn allocate_pinned(bytes: usize) -> Option<Block> {
    let backend = BACKEND.get().filter(|_| USED.load(Relaxed) != 0)?;
    backend.allocate()(bytes, Device { kind: DeviceKind::CPU_PINNED, id: 0 }).ok().into()
}

/// Waits for all that is queued on a GPU.
pub(crate) fn drain(gpu: i32) -> Result<()> {
    let backend = open(gpu)?;
    let event = backend.record()(gpu).into_result()?;
    // SAFETY: this backend made the event.
    unsafe { backend.wait()(&event) }.into()
}

/// As [`drain`], and returns the error of a kernel if there is one.
pub(crate) fn synchronize(gpu: i32) -> Result<()> {
    drain(gpu)?;
    open(gpu)?.take_fault()(gpu).into()
}

pub(crate) fn synchronize_all() -> Result<()> {
    let used = USED.load(Relaxed);
    let outcomes = (0..u64::BITS as i32).filter(|gpu| used >> gpu & 1 == 1).map(synchronize);
    outcomes.collect::<Vec<_>>().into_iter().collect()
}

/// A forked child has none of its parent's streams.
pub(crate) fn forget_parents_work() {
    USED.store(0, Relaxed);
}
