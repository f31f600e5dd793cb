//! Host memory that GPUs copy from while the caller goes on.

use std::collections::VecDeque;
use std::sync::LazyLock;

use cudarc::driver::sys;
use parking_lot::Mutex;
use remx_sdk::Result;

use super::event::Event;
use super::memory::{Idle, block_size};
use super::{Gpu, driver};

/// With more than this waiting to be copied, the caller waits too.
const MOST_BUSY: usize = 1 << 30;

#[derive(Default)]
struct Pool {
    idle: Idle,
    /// Dropped blocks, oldest first, with the events after which no GPU reads them.
    busy: VecDeque<(u64, usize, Vec<Event>)>,
    busy_bytes: usize,
}

static POOL: LazyLock<Mutex<Pool>> = LazyLock::new(Mutex::default);

impl Pool {
    fn collect(&mut self, most_busy: usize) -> Result<()> {
        while let Some((address, size, events)) = self.busy.front() {
            if self.busy_bytes > most_busy {
                events.iter().try_for_each(Event::wait)?;
            } else if !events.iter().all(Event::has_happened) {
                break;
            }
            self.idle.put(*address, *size);
            self.busy_bytes -= size;
            self.busy.pop_front();
        }
        Ok(())
    }
}

pub struct Pinned {
    address: u64,
    size: usize,
}

impl Pinned {
    /// Some GPU must be the current one.
    pub fn new(bytes: usize) -> Result<Self> {
        let (mut pool, size) = (POOL.lock(), block_size(bytes));
        pool.collect(MOST_BUSY)?;
        if let Some((address, size)) = pool.idle.take(size) {
            return Ok(Self { address, size });
        }
        let mut data = std::ptr::null_mut();
        // SAFETY: it stores the address of that many bytes, which arrays need to be initialised.
        unsafe {
            driver!(cuMemHostAlloc(&mut data, size, sys::CU_MEMHOSTALLOC_PORTABLE))?;
            data.write_bytes(0, size);
        }
        Ok(Self { address: data as u64, size })
    }

    pub fn data(&self) -> *mut u8 {
        self.address as *mut u8
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // A GPU that has failed reads no more.
        let events = Gpu::opened().filter_map(|gpu| Event::record(gpu).ok()).collect();
        let mut pool = POOL.lock();
        pool.busy.push_back((self.address, self.size, events));
        pool.busy_bytes += self.size;
    }
}

pub fn release_idle() -> Result<()> {
    let mut pool = POOL.lock();
    pool.collect(0)?;
    // SAFETY: nothing knows or reads these blocks.
    pool.idle
        .drain()
        .try_for_each(|(address, _)| unsafe { driver!(cuMemFreeHost(address as *mut _)) })
}
