//! The store as a frontend sees it: checks each call, and turns it into tasks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use remx_kvstore_common::compression::Compression;
use remx_kvstore_common::{by_key, check_new, check_takes_rows, copy, find, for_key, sum};
use remx_sdk::arrays::{Array, Pending};
use remx_sdk::kvstore::{Controller, Key, KvStore, Updater};
use remx_sdk::params::Attrs;
use remx_sdk::prelude::*;
use remx_sdk::sparse::Parts;
use remx_sdk::{Device, StorageKind};

use crate::environment;
use crate::job::{Job, Member, Role};
use crate::mpi::Group;
use crate::part::{Form, Part, row_count, with_rows};
use crate::protocol::head;
use crate::server::Server;
use crate::stored::{Optimizer, cast};
use crate::worker::{Meeting, Settings, Slot, Task, Worker};

pub struct Store<const IS_SYNC: bool> {
    member: Member,
    slots: Mutex<BTreeMap<Key, Arc<Slot>>>,
    compression: Mutex<Compression>,
    /// In a worker.
    settings: Arc<Mutex<Settings>>,
    /// In a server.
    optimizer: Mutex<Optimizer>,
}

fn worker() -> Result<&'static Worker> {
    match &Job::get()?.role {
        Role::Worker(worker) => Ok(worker),
        Role::Server(_) => bail!("only a worker can do that"),
    }
}

impl<const IS_SYNC: bool> Store<IS_SYNC> {
    fn with_key(&self, key: &Key, action: impl FnOnce(&Worker) -> Result<()>) -> Result<()> {
        for_key(key, || action(worker()?)).map_err(|error| error.within(self.member.name()))
    }

    fn insert(&self, worker: &Worker, key: &Key, value: &Array) -> Result<()> {
        let mut numbers = worker.numbers.lock();
        check_new(key, &self.slots.lock())?;
        let (id, spec, settings) = (numbers.len(), value.spec()?, self.settings.clone());
        let slot = Arc::new(Slot { id, key: key.clone(), spec, is_sync: IS_SYNC, settings });
        ensure!(
            self.member.servers == 0 || !numbers.contains(&slot.number()),
            "another store has it on the servers, which have only one optimizer. Give each \
             store other keys, or start the job without servers"
        );
        let value = Part::of(value)?;
        let held = Pending::new(&[&value.values], &[])?;
        worker.meet(Meeting::Init(slot.clone(), value))?;
        held.complete(Ok(()));
        numbers.push(slot.number());
        self.slots.lock().insert(key.clone(), slot);
        Ok(())
    }

    /// The sum of this worker's devices, as it will travel.
    fn own_part(&self, slot: &Slot, parts: &[&Array]) -> Result<Part> {
        let Slot { key, spec, .. } = slot;
        for part in parts {
            let pushed = part.spec()?;
            ensure!(pushed == *spec, "it is {spec}, but the pushed value is {pushed}");
        }
        let part = if let [only] = parts { Part::of(only)? } else { Part::of(&sum(parts)?)? };
        let Part { form: Form::Dense, values } = part else { return Ok(part) };
        let mut compression = self.compression.lock();
        let (form, dtype) = match compression.threshold() {
            Some(threshold) => (Form::TwoBit(threshold), DType::F32),
            None if self.member.servers == 0 => (Form::Dense, Group::sum_type(spec.dtype())),
            None => (Form::Dense, spec.dtype()),
        };
        Ok(Part { form, values: cast(compression.compress(key, 0, &values)?, dtype)? })
    }

    fn exchange(
        &self,
        worker: &Worker,
        key: &Key,
        parts: &[&Array],
        outs: &[&Array],
    ) -> Result<()> {
        let slot = find(key, &self.slots.lock())?;
        let (mut filled, mut converted) = (Vec::new(), Vec::new());
        for out in outs {
            let (spec, wanted) = (&slot.spec, out.spec()?);
            ensure!(wanted.shape() == spec.shape(), "it is {spec}, but the out is {wanted}");
            let is_on_gpu = out.device()?.kind == remx_sdk::DeviceKind::GPU;
            if wanted == *spec && out.storage()? == StorageKind::DENSE && !is_on_gpu {
                filled.push(out.alias()?);
            } else {
                let stand_in = Array::allocate(spec, Device::CPU)?;
                filled.push(stand_in.alias()?);
                converted.push((stand_in, wanted.dtype(), out));
            }
        }
        let pushed = (!parts.is_empty()).then(|| self.own_part(&slot, parts)).transpose()?;
        submit(worker, slot, pushed, filled, None)?;
        converted.into_iter().try_for_each(|(value, dtype, out)| copy(&cast(value, dtype)?, out))
    }

    fn fetch_rows(&self, worker: &Worker, key: &Key, rows: &Array, out: &Array) -> Result<()> {
        let slot = find(key, &self.slots.lock())?;
        let (spec, wanted, count) = (&slot.spec, out.spec()?, row_count(&slot.spec));
        check_takes_rows(out)?;
        ensure!(wanted.shape() == spec.shape(), "it is {spec}, but the out is {wanted}");
        let mut rows: Vec<i64> = rows.to_vec()?;
        rows.sort_unstable();
        rows.dedup();
        if let Some(row) = rows.iter().find(|row| !(0..count as i64).contains(row)) {
            bail!("it has {count} rows, but row {row} is wanted");
        }
        let values = Array::allocate(&with_rows(spec, rows.len()), Device::CPU)?;
        let indices = Array::from_slice(&[rows.len()], &rows)?;
        submit(worker, slot, None, vec![values.alias()?], Some(rows))?;
        // Waits for the task.
        Pending::new(&[&values], &[])?.complete(Ok(()));
        out.set_parts(Parts::RowSparse { values: cast(values, wanted.dtype())?, rows: indices })
    }

    /// Without servers each worker is its own.
    fn take_command(&self, head: i32, body: &str) -> Result<()> {
        worker()?.drain()?;
        let mut settings = self.settings.lock();
        ensure!(
            settings.optimizer.updater.is_some(),
            "the job has no server to run the optimizer. Start the script with `remx run`, which \
             runs it in the workers, or start a server: remx launch -n {} -s 1",
            self.member.workers
        );
        match head {
            head::OPTIMIZER => settings.description = body.into(),
            _ => settings.optimizer.is_multi_precision = true,
        }
        Ok(())
    }
}

fn submit(
    worker: &Worker,
    slot: Arc<Slot>,
    pushed: Option<Part>,
    outs: Vec<Array>,
    rows: Option<Vec<i64>>,
) -> Result<()> {
    let read: Vec<_> = pushed.iter().map(|part| &part.values).collect();
    let pending = Pending::new(&read, &outs.iter().collect::<Vec<_>>())?;
    worker.submit(Task { slot, pushed, outs, rows, pending });
    Ok(())
}

impl<const IS_SYNC: bool> KvStore for Store<IS_SYNC> {
    fn create() -> Result<Self> {
        let member = Job::get()?.member;
        ensure!(
            IS_SYNC || member.servers > 0,
            "dist_async needs servers. Start the job with: remx launch -n {} -s 1",
            member.workers
        );
        let (slots, compression, settings, optimizer) = Default::default();
        Ok(Self { member, slots, compression, settings, optimizer })
    }

    fn init(&self, entries: Vec<(Key, Array)>) -> Result<()> {
        let insert =
            |(key, value): &_| self.with_key(key, |worker| self.insert(worker, key, value));
        entries.iter().try_for_each(insert)
    }

    fn push(&self, entries: Vec<(Key, Array)>) -> Result<()> {
        self.push_pull(entries, vec![])
    }

    fn pull(&self, entries: Vec<(Key, Array)>) -> Result<()> {
        self.push_pull(vec![], entries)
    }

    fn push_pull(&self, pushed: Vec<(Key, Array)>, pulled: Vec<(Key, Array)>) -> Result<()> {
        let (parts, outs) = (by_key(&pushed), by_key(&pulled));
        let keys: BTreeSet<&Key> = parts.keys().chain(outs.keys()).copied().collect();
        keys.into_iter().try_for_each(|key| {
            let [parts, outs] = [&parts, &outs].map(|all| all.get(key).map_or(&[][..], |of| of));
            self.with_key(key, |worker| self.exchange(worker, key, parts, outs))
        })
    }

    fn pull_rows(&self, entries: Vec<(Key, Array)>, rows: Vec<Array>) -> Result<()> {
        entries.iter().zip(&rows).try_for_each(|((key, out), rows)| {
            self.with_key(key, |worker| self.fetch_rows(worker, key, rows, out))
        })
    }

    fn set_compression(&self, attrs: &mut Attrs) -> Result<()> {
        self.compression.lock().configure(attrs)
    }

    /// As in MXNet, a worker that has servers never calls its own updater.
    fn set_updater(&self, updater: Updater) -> Result<()> {
        let updater = Some(Arc::new(updater));
        match &Job::get()?.role {
            Role::Server(_) => self.optimizer.lock().updater = updater,
            Role::Worker(worker) if self.member.servers == 0 => {
                worker.drain()?;
                let optimizer = Optimizer { updater, is_multi_precision: false };
                *self.settings.lock() = Settings { optimizer, ..Settings::default() };
            }
            Role::Worker(_) => {}
        }
        Ok(())
    }

    fn group(&self) -> Result<[u32; 2]> {
        Ok([self.member.rank() as u32, self.member.workers as u32])
    }

    fn barrier(&self) -> Result<()> {
        worker()?.meet(Meeting::Barrier)
    }

    fn configure(settings: &[(&str, &str)]) -> Result<()> {
        environment::configure(settings);
        Ok(())
    }

    fn is_server() -> Result<bool> {
        environment::is_server()
    }

    fn server_count(&self) -> Result<u32> {
        Ok(self.member.servers as u32)
    }

    fn serve(&self, controller: Controller) -> Result<()> {
        let Role::Server(mailbox) = &Job::get()?.role else { bail!("this process is a worker") };
        let mailbox = mailbox.lock().take().ok_or_else(|| error!("it has already served"))?;
        let (workers, optimizer) = (self.member.workers, &self.optimizer);
        self.member.or_end_job(|| Server { workers, mailbox, controller, optimizer }.run());
        Ok(())
    }

    fn send_command(&self, head: i32, body: &str) -> Result<()> {
        match head {
            head::OPTIMIZER | head::MULTI_PRECISION if self.member.servers == 0 => {
                self.take_command(head, body)
            }
            _ => worker()?.command(head, body),
        }
    }

    fn dead_nodes(&self, nodes: i32, seconds: i32) -> Result<u32> {
        Job::get()?.heartbeat.count_silent(nodes, seconds)
    }
}

impl<const IS_SYNC: bool> Drop for Store<IS_SYNC> {
    /// The frontend frees its updater next. A garbage collector may get here from an update.
    fn drop(&mut self) {
        if let Some(Job { role: Role::Worker(worker), .. }) = Job::running()
            && worker.drain().is_err()
        {
            self.settings.lock().is_closed = true;
        }
    }
}
