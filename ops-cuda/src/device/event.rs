//! Points in a GPU's stream.

use cudarc::driver::sys;
use remx_sdk::Result;

use super::calls::{Status, call};
use super::{Gpu, driver, started};

pub struct Event(sys::CUevent);

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Event {}
// SAFETY: as above.
unsafe impl Sync for Event {}

impl Event {
    /// It happens when all that is queued so far has run.
    pub fn record(gpu: &Gpu) -> Result<Self> {
        let mut handle = std::ptr::null_mut();
        gpu.enter()?;
        // SAFETY: the event is made in the context of the stream.
        unsafe {
            driver!(cuEventCreate(
                &mut handle,
                sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32
            ))?;
            let event = Self(handle);
            driver!(cuEventRecord(handle, gpu.stream)).map(|()| event)
        }
    }

    pub fn has_happened(&self) -> bool {
        // SAFETY: the handle is valid.
        let status = unsafe { call!(Driver, driver::cuEventQuery(self.0)) };
        status.ok() != Some(sys::CUresult::CUDA_ERROR_NOT_READY as Status)
    }

    pub fn wait(&self) -> Result<()> {
        // SAFETY: the handle is valid.
        unsafe { driver!(cuEventSynchronize(self.0)) }
    }

    /// Makes what is queued on a GPU from now on wait for it.
    pub fn precede(&self, gpu: &Gpu) -> Result<()> {
        // SAFETY: both handles are valid.
        unsafe { driver!(cuStreamWaitEvent(gpu.stream, self.0, 0)) }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        if started().is_ok() {
            // SAFETY: the handle is valid. The driver keeps an event that something still waits for.
            drop(unsafe { driver!(cuEventDestroy_v2(self.0)) });
        }
    }
}
