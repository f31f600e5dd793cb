//! Prepares batches on a thread of their own, ahead of the caller.
//!
//! The caller keeps only its position. Whatever runs ahead can be given up and started again from
//! there, which is all that a reset or a fork needs.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::JoinHandle;

use remx_sdk::iterator::{Batch, DataIterator};
use remx_sdk::{Result, error};

use crate::batches::{Batching, Dataset, Epoch, Position, Step};

/// `depth` batches are kept ready. With 0 the caller makes each when it asks for it.
pub fn iterate(data: impl Dataset, batching: Batching, depth: usize) -> Box<dyn DataIterator> {
    let (data, position) = (Arc::new(data), Position::start());
    Box::new(Prefetcher { data, batching, depth, position, producer: None, process: 0 })
}

struct Prefetcher<D: Dataset> {
    data: Arc<D>,
    batching: Batching,
    depth: usize,
    position: Position<D::Carried>,
    producer: Option<Producer<D>>,
    /// The process that started the producer.
    process: u32,
}

enum Producer<D: Dataset> {
    Caller(Epoch<D>),
    Thread(Receiver<Step<D>>, JoinHandle<()>),
}

impl<D: Dataset> Prefetcher<D> {
    fn start(&self) -> Result<Producer<D>> {
        let mut epoch = Epoch::resume(self.data.clone(), self.batching, self.position.clone());
        // The thread holds one more while it waits to send.
        let Some(capacity) = self.depth.checked_sub(1) else { return Ok(Producer::Caller(epoch)) };
        let (sender, receiver) = sync_channel(capacity);
        let thread = std::thread::Builder::new().name("remx-prefetch".into()).spawn(move || {
            loop {
                let (batch, position) = epoch.step();
                let is_last = position.ends_epoch();
                if sender.send((batch, position)).is_err() || is_last {
                    break;
                }
            }
        });
        Ok(Producer::Thread(receiver, thread.map_err(|e| error!("cannot start a thread: {e}"))?))
    }

    fn producer(&mut self) -> Result<&mut Producer<D>> {
        if self.process != std::process::id() {
            self.stop();
            self.process = std::process::id();
        }
        let producer = self.producer.take().map_or_else(|| self.start(), Ok)?;
        Ok(self.producer.insert(producer))
    }

    fn stop(&mut self) {
        match self.producer.take() {
            // A forked child has no such thread, and may find the channel locked.
            Some(thread @ Producer::Thread(..)) if self.process != std::process::id() => {
                std::mem::forget(thread);
            }
            Some(Producer::Thread(receiver, thread)) => {
                drop(receiver);
                let _ = thread.join();
            }
            _ => {}
        }
    }
}

impl<D: Dataset> DataIterator for Prefetcher<D> {
    fn reset(&mut self) -> Result<()> {
        self.stop();
        self.position.next_epoch();
        self.producer().map(drop)
    }

    fn next_batch(&mut self) -> Result<Option<Batch>> {
        if self.position.ends_epoch() {
            return Ok(None);
        }
        let batch;
        (batch, self.position) = match self.producer()? {
            Producer::Caller(epoch) => epoch.step(),
            Producer::Thread(receiver, _) => receiver.recv()?,
        };
        batch
    }
}

impl<D: Dataset> Drop for Prefetcher<D> {
    fn drop(&mut self) {
        self.stop();
    }
}
