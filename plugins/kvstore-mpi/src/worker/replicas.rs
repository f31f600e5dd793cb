//! Without servers every worker holds every value, and applies the same sums to it.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use remx_kvstore_common::for_key;
use remx_sdk::arrays::Array;
use remx_sdk::prelude::*;
use remx_sdk::{Device, StorageKind};

use super::{Slot, Task, Values};
use crate::message::{Reader, Writer};
use crate::mpi::Group;
use crate::part::{Form, Part, bytes_of, bytes_to_fill, row_count};
use crate::stored::{Optimizer, Stored};

/// Values of fewer bytes travel together.
const SMALL: usize = 512 << 10;
/// A large value goes in pieces of this many bytes per worker, which stay in the cache while they
/// are summed and copied. Smaller ones cost more on a busy machine, where each waits for a core.
const PIECE: usize = 2 << 20;

#[derive(Default)]
pub struct Replicas(BTreeMap<usize, (Weak<Slot>, Stored)>);

/// The worker's own values, if they are summed with `MPI_Allreduce`.
fn dense(task: &Task) -> Option<&Array> {
    task.pushed.as_ref().filter(|part| matches!(part.form, Form::Dense)).map(|part| &part.values)
}

fn optimizer(slot: &Slot) -> Result<Optimizer> {
    let settings = slot.settings.lock();
    let is_gone = settings.is_closed && settings.optimizer.updater.is_some();
    ensure!(!is_gone, "its store was freed before the update");
    Ok(settings.optimizer.clone())
}

/// # Safety
/// The values must be held.
unsafe fn encode(slot: &Slot, part: &Part) -> Result<Vec<i64>> {
    let mut message = Writer::default();
    // SAFETY: the caller's promise.
    unsafe { part.write(&slot.spec, &(0..row_count(&slot.spec)), &mut message) }?;
    Ok(message.0)
}

impl Replicas {
    fn stored(&mut self, slot: &Slot) -> &mut Stored {
        &mut self.0.get_mut(&slot.id).expect("a replica lives as long as its slot").1
    }

    /// Merges any parts, and fills the outs.
    fn finish(&mut self, task: Task, parts: Vec<Array>) -> Result<()> {
        let Task { slot, outs, rows, pending, .. } = task;
        for_key(&slot.key, || {
            let stored = self.stored(&slot);
            if !parts.is_empty() {
                stored.merge(&slot.key, parts, &optimizer(&slot)?)?;
            }
            outs.iter().try_for_each(|out| {
                // SAFETY: the task holds its outs.
                stored.read(rows.as_deref())?.read_bytes(unsafe { bytes_to_fill(out) }?)
            })
        })?;
        pending.complete(Ok(()));
        Ok(())
    }

    /// Completes a dense push. `fill` is given each piece of the own values, and writes its sum.
    fn sum_with(
        &mut self,
        task: Task,
        piece: usize,
        mut fill: impl FnMut(&[u8], &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let own = dense(&task).expect("the push is dense");
        let (spec, stored) = (own.spec()?, &self.stored(&task.slot).value);
        // If the sum is the new value, it goes straight to where it is needed.
        let is_direct = optimizer(&task.slot)?.updater.is_none()
            && stored.storage()? == StorageKind::DENSE
            && spec == task.slot.spec;
        let sum = if is_direct { stored.alias()? } else { Array::allocate(&spec, Device::CPU)? };
        for start in (0..spec.bytes()).step_by(piece) {
            let range = start..spec.bytes().min(start + piece);
            // SAFETY: only this thread knows the sum, and the task holds the rest. An out may be
            // the own values, so it is written only after they have been read.
            unsafe {
                let sum = &mut bytes_to_fill(&sum)?[range.clone()];
                fill(&bytes_of(own)?[range.clone()], sum)?;
                for out in task.outs.iter().filter(|_| is_direct) {
                    bytes_to_fill(out)?[range.clone()].copy_from_slice(sum);
                }
            }
        }
        if !is_direct {
            return self.finish(task, vec![sum]);
        }
        task.pending.complete(Ok(()));
        Ok(())
    }

    fn sum_together(&mut self, workers: &Group, dtype: DType, tasks: Vec<Task>) -> Result<()> {
        let mut own = Vec::new();
        for values in tasks.iter().filter_map(dense) {
            // SAFETY: the task holds its values.
            own.extend_from_slice(unsafe { bytes_of(values) }?);
        }
        // Words, for their alignment.
        let [mut aligned, mut sums] = [(); 2].map(|()| Writer::default());
        let (aligned, sums) = (aligned.room(own.len()), sums.room(own.len()));
        aligned.copy_from_slice(&own);
        workers.sum(dtype, aligned, sums)?;
        let mut rest = &*sums;
        tasks.into_iter().try_for_each(|task| {
            self.sum_with(task, SMALL, |_, sum| Ok(std::io::Read::read_exact(&mut rest, sum)?))
        })
    }
}

impl Values for Replicas {
    fn init(&mut self, workers: &Group, slot: &Arc<Slot>, value: &Part) -> Result<()> {
        // SAFETY: a meeting's value is held.
        let mut words = if workers.rank == 0 { unsafe { encode(slot, value) }? } else { vec![] };
        workers.broadcast(&mut words)?;
        let stored = Stored::new(Part::read(&mut Reader(&words))?);
        self.0.retain(|_, (slot, _)| slot.strong_count() > 0);
        self.0.insert(slot.id, (Arc::downgrade(slot), stored));
        Ok(())
    }

    fn run(&mut self, workers: &Group, tasks: Vec<Task>) -> Result<()> {
        let (mut small, mut others) = (BTreeMap::<i32, Vec<Task>>::new(), Vec::new());
        for task in tasks {
            match dense(&task).map(Array::spec).transpose()? {
                Some(spec) if spec.bytes() < SMALL => {
                    small.entry(spec.dtype().0).or_default().push(task)
                }
                _ => others.push(task),
            }
        }
        for (dtype, tasks) in small {
            self.sum_together(workers, DType(dtype), tasks)?;
        }
        // In the order of their keys, which is that in which the next forward pass needs them.
        others.into_iter().try_for_each(|task| match &task.pushed {
            None => self.finish(task, vec![]),
            Some(Part { form: Form::Dense, values }) => {
                let dtype = values.spec()?.dtype();
                self.sum_with(task, PIECE * workers.size, |own, sum| workers.sum(dtype, own, sum))
            }
            Some(part) => {
                // SAFETY: the task holds its values.
                let all = workers.gather(&unsafe { encode(&task.slot, part) }?)?;
                let parts = all.iter().map(|words| Part::read(&mut Reader(words)));
                self.finish(task, parts.collect::<Result<_>>()?)
            }
        })
    }

    fn command(&mut self, head: i32, _body: &str) -> Result<Result<()>> {
        Ok(Err(error!("the job has no server to take command {head}; start some with -s")))
    }

    fn leave(&mut self) -> Result<()> {
        Ok(())
    }
}
