//! Memory of the GPU backend.

use parking_lot::Mutex;
use remx_abi::Object;

use crate::base::fork;
use crate::device::gpu;

pub(super) struct Lent {
    owner: Option<Object>,
    /// For pinned memory: the last event of each GPU that is copying from it.
    readers: Mutex<Vec<(i32, Object)>>,
}

impl Lent {
    pub fn new(owner: Object) -> Self {
        Self { owner: Some(owner), readers: Mutex::default() }
    }

    pub fn read_until(&self, gpu: i32, event: Object) {
        let mut readers = self.readers.lock();
        readers.retain(|(reader, _)| *reader != gpu);
        readers.push((gpu, event));
    }

    pub fn wait_for_readers(&self) {
        for (gpu, event) in std::mem::take(&mut *self.readers.lock()) {
            // A GPU that has failed reads no more, and says so at each later use.
            // SAFETY: this backend made the event.
            let _ = gpu::open(gpu).map(|backend| unsafe { backend.wait()(&event) });
        }
    }
}

impl Drop for Lent {
    /// The backend takes locks, which a forked child must not find taken.
    fn drop(&mut self) {
        let _running = fork::hold_off();
        self.owner = None;
    }
}
