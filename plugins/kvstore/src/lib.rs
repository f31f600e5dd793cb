//! The key-value store of one process. It sums what the devices push, and then stores the sum or
//! gives it to the updater.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use remx_kvstore_common::compression::{Compression, Step};
use remx_kvstore_common::{
    by_key, check_new, check_takes_rows, copy, duplicate, duplicate_on, find, for_key, sum,
};
use remx_sdk::arrays::{Array, invoke};
use remx_sdk::kvstore::{Key, KvStore, Updater};
use remx_sdk::params::Attrs;
use remx_sdk::prelude::*;
use remx_sdk::{Device, DeviceKind, priority};

plugin!(priority = priority::BUNDLED);

// With CPUs alone these types are one.
register!(|offers| {
    for name in ["local", "local_update_cpu", "local_allreduce_cpu"] {
        offers.kvstore::<Local<false, false>>(name);
    }
    for name in ["device", "local_allreduce_device"] {
        offers.kvstore::<Local<true, false>>(name);
    }
    offers.kvstore::<Local<true, true>>("nccl");
});

/// What any store sends for a gradient under two-bit compression.
#[operator(name = "_kvstore_two_bit", internal, shapes = Shapes::all_same)]
fn two_bit(step: &Step, gradient: Expr, residual: &mut Expr) -> Expr {
    let (owed, threshold) = (*residual + gradient, step.threshold);
    let sent = owed.ge(threshold).select(threshold, (-owed).ge(threshold).select(-threshold, 0.0));
    *residual = owed - sent;
    sent
}

/// With `ON_GPU` a dense value moves to the GPU that first pushes it, and is updated there.
#[derive(Default)]
struct Local<const ON_GPU: bool, const NCCL: bool>(Mutex<State>);

fn is_gpu(device: Device) -> bool {
    device.kind == DeviceKind::GPU
}

fn are_on_distinct_gpus(parts: &[&Array]) -> Result<bool> {
    let mut gpus = BTreeSet::new();
    for part in parts {
        if !is_gpu(part.device()?) || part.storage()?.is_sparse() || !gpus.insert(part.device()?.id)
        {
            return Ok(false);
        }
    }
    Ok(gpus.len() > 1)
}

#[derive(Default)]
struct State {
    values: BTreeMap<Key, Arc<Array>>,
    updater: Option<Arc<Updater>>,
    compression: Compression,
}

impl<const ON_GPU: bool, const NCCL: bool> Local<ON_GPU, NCCL> {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn stored(&self, key: &Key) -> Result<Arc<Array>> {
        find(key, &self.state().values)
    }

    fn insert(&self, key: &Key, value: &Array) -> Result<()> {
        let stored = duplicate(value)?;
        let mut state = self.state();
        check_new(key, &state.values)?;
        state.values.insert(key.clone(), stored.into());
        Ok(())
    }

    fn compressed(
        &self,
        key: &Key,
        parts: &[&Array],
        stored: &Array,
    ) -> Result<Option<Vec<Array>>> {
        let compression = &mut self.state().compression;
        if compression.threshold().is_none() {
            return Ok(None);
        }
        let stored = stored.spec()?;
        let compress = |(place, part): (usize, &&Array)| {
            let pushed = part.spec()?;
            ensure!(pushed == stored, "it is {stored}, but the pushed value is {pushed}");
            compression.compress(key, place, part)
        };
        parts.iter().enumerate().map(compress).collect::<Result<_>>().map(Some)
    }

    fn merge(&self, key: &Key, parts: &[&Array]) -> Result<()> {
        let (mut stored, updater) = (self.stored(key)?, self.state().updater.clone());
        let sent = self.compressed(key, parts, &stored)?;
        let parts = &sent.as_ref().map_or(parts.to_vec(), |sent| sent.iter().collect());
        // An updater may change what it is given, so it gets a new array even for one part.
        let mut sum = match NCCL && are_on_distinct_gpus(parts)? {
            true => invoke("_nccl_sum", &[], parts, &[])?.remove(0),
            false => sum(parts)?,
        };
        let (here, there) = (sum.device()?, stored.device()?);
        if ON_GPU && is_gpu(here) && !is_gpu(there) && !stored.storage()?.is_sparse() {
            stored = duplicate_on(&stored, here)?.into();
            self.state().values.insert(key.clone(), stored.clone());
        } else if here != there && (is_gpu(here) || is_gpu(there)) {
            sum = duplicate_on(&sum, there)?;
        }
        match updater {
            Some(updater) => updater.update(key, &sum, &stored),
            None => copy(&sum, &stored),
        }
    }
}

impl<const ON_GPU: bool, const NCCL: bool> KvStore for Local<ON_GPU, NCCL> {
    fn create() -> Result<Self> {
        Ok(Self::default())
    }

    fn init(&self, entries: Vec<(Key, Array)>) -> Result<()> {
        entries.iter().try_for_each(|(key, value)| for_key(key, || self.insert(key, value)))
    }

    fn push(&self, entries: Vec<(Key, Array)>) -> Result<()> {
        by_key(&entries).iter().try_for_each(|(key, parts)| for_key(key, || self.merge(key, parts)))
    }

    fn pull(&self, entries: Vec<(Key, Array)>) -> Result<()> {
        entries.iter().try_for_each(|(key, out)| for_key(key, || copy(&*self.stored(key)?, out)))
    }

    fn pull_rows(&self, entries: Vec<(Key, Array)>, rows: Vec<Array>) -> Result<()> {
        entries.iter().zip(&rows).try_for_each(|((key, out), rows)| {
            for_key(key, || {
                let stored = self.stored(key)?;
                check_takes_rows(out)?;
                invoke("_sparse_retain", &[], &[&stored, rows], &[out]).map(drop)
            })
        })
    }

    fn set_compression(&self, attrs: &mut Attrs) -> Result<()> {
        self.state().compression.configure(attrs)
    }

    fn set_updater(&self, updater: Updater) -> Result<()> {
        self.state().updater = Some(updater.into());
        Ok(())
    }
}
