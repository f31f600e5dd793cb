//! The key-value store of one process. It sums what the devices push, and then stores the sum or
//! gives it to the updater.

mod compression;
mod rows;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use compression::Compression;
use remx_sdk::arrays::{Array, invoke};
use remx_sdk::kvstore::{Key, KvStore, Updater};
use remx_sdk::params::Attrs;
use remx_sdk::prelude::*;
use remx_sdk::priority;

plugin!(priority = priority::BUNDLED);

// MXNet's types differ in the device that sums. With CPUs alone they are one.
register!(|offers| {
    for name in
        ["local", "local_update_cpu", "local_allreduce_cpu", "device", "local_allreduce_device"]
    {
        offers.kvstore::<Local>(name);
    }
});

#[derive(Default)]
struct Local(Mutex<State>);

#[derive(Default)]
struct State {
    values: BTreeMap<Key, Arc<Array>>,
    updater: Option<Arc<Updater>>,
    compression: Option<Compression>,
}

fn copy(from: &Array, to: &Array) -> Result<()> {
    invoke("_copyto", &[], &[from], &[to]).map(drop)
}

fn for_key<T>(key: &Key, action: impl FnOnce() -> Result<T>) -> Result<T> {
    action().map_err(|error| error.within(format_args!("key {key}")))
}

impl Local {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn stored(&self, key: &Key) -> Result<Arc<Array>> {
        self.state().values.get(key).cloned().ok_or_else(|| error!("it has not been initialized"))
    }

    fn insert(&self, key: &Key, value: &Array) -> Result<()> {
        let stored = rows::allocate_like(value)?;
        copy(value, &stored)?;
        let mut state = self.state();
        let is_text = |key: &Key| matches!(key, Key::Text(_));
        let is_mixed =
            state.values.keys().next().is_some_and(|other| is_text(other) != is_text(key));
        ensure!(!is_mixed, "integer and string keys cannot be mixed");
        ensure!(!state.values.contains_key(key), "it has already been initialized");
        state.values.insert(key.clone(), stored.into());
        Ok(())
    }

    fn compressed(
        &self,
        key: &Key,
        parts: &[&Array],
        stored: &Array,
    ) -> Result<Option<Vec<Array>>> {
        let Some(compression) = &mut self.state().compression else { return Ok(None) };
        let stored = stored.spec()?;
        let compress = |(place, part): (usize, &&Array)| {
            let pushed = part.spec()?;
            ensure!(pushed == stored, "it is {stored}, but the pushed value is {pushed}");
            compression.compress(key, place, part)
        };
        parts.iter().enumerate().map(compress).collect::<Result<_>>().map(Some)
    }

    fn merge(&self, key: &Key, parts: &[&Array]) -> Result<()> {
        let (stored, updater) = (self.stored(key)?, self.state().updater.clone());
        let sent = self.compressed(key, parts, &stored)?;
        let parts = &sent.as_ref().map_or(parts.to_vec(), |sent| sent.iter().collect());
        // An updater may change what it is given, so it gets a new array even for one part.
        let sum = invoke("add_n", &[], parts, &[])?.remove(0);
        match updater {
            Some(updater) => updater.update(key, &sum, &stored),
            None => copy(&sum, &stored),
        }
    }
}

impl KvStore for Local {
    fn create() -> Result<Self> {
        Ok(Self::default())
    }

    fn init(&self, entries: Vec<(Key, Array)>) -> Result<()> {
        entries.iter().try_for_each(|(key, value)| for_key(key, || self.insert(key, value)))
    }

    fn push(&self, entries: Vec<(Key, Array)>) -> Result<()> {
        let mut parts: BTreeMap<&Key, Vec<&Array>> = BTreeMap::new();
        entries.iter().for_each(|(key, part)| parts.entry(key).or_default().push(part));
        parts.iter().try_for_each(|(key, parts)| for_key(key, || self.merge(key, parts)))
    }

    fn pull(&self, entries: Vec<(Key, Array)>) -> Result<()> {
        entries.iter().try_for_each(|(key, out)| for_key(key, || copy(&*self.stored(key)?, out)))
    }

    fn pull_rows(&self, entries: Vec<(Key, Array)>, rows: Vec<Array>) -> Result<()> {
        entries.iter().zip(&rows).try_for_each(|((key, out), rows)| {
            for_key(key, || rows::pull(&*self.stored(key)?, rows, out))
        })
    }

    fn set_compression(&self, attrs: &mut Attrs) -> Result<()> {
        let mut compression = Compression::new(attrs.parse_all()?)?;
        let mut state = self.state();
        state.compression.take().into_iter().for_each(|former| compression.take_over(former));
        state.compression = Some(compression);
        Ok(())
    }

    fn set_updater(&self, updater: Updater) -> Result<()> {
        self.state().updater = Some(updater.into());
        Ok(())
    }
}
