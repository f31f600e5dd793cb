//! CUDA graphs: what one thread queues is recorded, to be queued again as a whole.

use std::cell::RefCell;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use cudarc::driver::sys;
use remx_sdk::{Result, error};

use super::memory::Idle;
use super::{Gpu, driver, started};

struct Capture {
    /// A stream of its own, since other threads go on with the GPU's.
    stream: sys::CUstream,
    recording: Recording,
}

thread_local! {
    static CAPTURE: RefCell<Option<Capture>> = const { RefCell::new(None) };
}

static LAUNCHES: AtomicI64 = AtomicI64::new(0);

/// How many graphs this process has launched.
pub(super) fn launches() -> i64 {
    LAUNCHES.load(Relaxed)
}

fn with_capture<R>(gpu: &Gpu, action: impl FnOnce(&mut Capture) -> R) -> Option<R> {
    // An array can be dropped while its thread ends.
    let own = |capture: &RefCell<Option<Capture>>| {
        capture
            .borrow_mut()
            .as_mut()
            .filter(|capture| capture.recording.gpu.id == gpu.id)
            .map(action)
    };
    CAPTURE.try_with(own).ok().flatten()
}

pub(super) fn stream(gpu: &Gpu) -> Option<sys::CUstream> {
    with_capture(gpu, |capture| capture.stream)
}

/// The blocks that the recorded work has used and dropped, which nothing else may have.
pub(super) fn with_idle<R>(gpu: &Gpu, action: impl FnOnce(&mut Idle) -> R) -> Option<R> {
    with_capture(gpu, |capture| action(&mut capture.recording.blocks))
}

pub struct Recording {
    gpu: &'static Gpu,
    graph: sys::CUgraphExec,
    blocks: Idle,
}

// SAFETY: the host launches a recording from one thread at a time.
unsafe impl Send for Recording {}
// SAFETY: as above.
unsafe impl Sync for Recording {}

pub fn begin(gpu: &'static Gpu) -> Result<()> {
    let mut stream = null_mut();
    // SAFETY: the stream is new. In the relaxed mode the thread may still allocate and load code.
    unsafe {
        driver!(cuStreamCreate(&mut stream, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32))?;
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        driver!(cuStreamBeginCapture_v2(stream, mode))
            .inspect_err(|_| drop(driver!(cuStreamDestroy_v2(stream))))?;
    }
    let recording = Recording { gpu, graph: null_mut(), blocks: Idle::default() };
    CAPTURE.set(Some(Capture { stream, recording }));
    Ok(())
}

pub fn end() -> Result<Recording> {
    let Capture { stream, mut recording } =
        CAPTURE.take().ok_or_else(|| error!("nothing is being recorded"))?;
    let mut graph = null_mut();
    // SAFETY: each handle is valid until it is destroyed, and an instance does not need its graph.
    unsafe {
        let ended = driver!(cuStreamEndCapture(stream, &mut graph));
        ended.and(driver!(cuStreamDestroy_v2(stream)))?;
        let made = driver!(cuGraphInstantiateWithFlags(&mut recording.graph, graph, 0));
        made.and(driver!(cuGraphDestroy(graph))).map(|()| recording)
    }
}

impl Recording {
    /// # Safety
    /// The memory that the work uses, other than its own blocks, must still be allocated.
    pub unsafe fn replay(&self) -> Result<()> {
        self.gpu.enter()?;
        // SAFETY: the caller's promise.
        unsafe { driver!(cuGraphLaunch(self.graph, self.gpu.stream)) }?;
        LAUNCHES.fetch_add(1, Relaxed);
        Ok(())
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        if started().is_err() {
            return;
        }
        if !self.graph.is_null() {
            // SAFETY: the handle is valid. The driver keeps a graph that is still queued.
            drop(unsafe { driver!(cuGraphExecDestroy(self.graph)) });
        }
        let mut idle = self.gpu.idle.lock();
        self.blocks.drain().for_each(|(address, size)| idle.put(address, size));
    }
}
