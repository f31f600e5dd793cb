//! A data iterator that a plugin provides.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use remx_abi::{Attr, IteratorRef, NamedTable, Object, Result, Schema, error};

use crate::array::Array;
use crate::base::Boxed;
use crate::host::{offer, take_array};

/// A kind of iterator. It never moves, so a frontend may keep its address.
pub struct Source {
    name: &'static str,
}

/// Every kind that the loaded plugins offer.
pub fn sources() -> Vec<&'static Source> {
    static SOURCES: Mutex<BTreeMap<&str, &Source>> = Mutex::new(BTreeMap::new());
    let mut known = SOURCES.lock();
    let names =
        remx_registry::offers(IteratorRef::NAME).into_iter().map(|offer| offer.name.as_str());
    names
        .map(|name| *known.entry(name).or_insert_with(|| Box::leak(Box::new(Source { name }))))
        .collect()
}

impl Source {
    pub fn name(&self) -> &'static str {
        self.name
    }

    pub fn schema(&self) -> Result<Schema> {
        let (table, item) = offer::<IteratorRef>(self.name)?;
        // SAFETY: the item belongs to the table.
        unsafe { table.describe()(item) }.into()
    }

    pub fn open(&self, attrs: &[(&str, &str)]) -> Result<DataIterator> {
        let (table, item) = offer::<IteratorRef>(self.name)?;
        let attrs: Vec<Attr> = attrs.iter().map(|&(key, value)| Attr::new(key, value)).collect();
        // SAFETY: the item belongs to the table.
        let state = unsafe { table.create()(item, attrs[..].into()) }
            .into_result()
            .map_err(|error| error.within(self.name))?;
        Ok(DataIterator { name: self.name, table, state, batch: Mutex::default() })
    }
}

#[derive(Clone)]
pub struct Batch {
    pub data: Option<Array>,
    pub label: Option<Array>,
    pub indices: Arc<[u64]>,
    pub padding: u32,
}

pub struct DataIterator {
    name: &'static str,
    table: IteratorRef,
    state: Object,
    batch: Mutex<Option<Batch>>,
}

impl Boxed for DataIterator {
    const KIND: &'static str = "DataIterHandle";
}

impl DataIterator {
    pub fn reset(&self) -> Result<()> {
        // SAFETY: the state belongs to the table.
        unsafe { self.table.reset()(&self.state) }
            .into_result()
            .map_err(|error| error.within(self.name))
    }

    /// Moves to the next batch. False at the end of an epoch.
    pub fn advance(&self) -> Result<bool> {
        // SAFETY: the state belongs to the table.
        let next = unsafe { self.table.next()(&self.state) }
            .into_result()
            .map_err(|error| error.within(self.name))?;
        let Some(next) = next.into_option() else { return Ok(false) };
        // SAFETY: a batch's handles belong to its receiver.
        let (data, label) =
            unsafe { (take_array(next.data)?.get(), take_array(next.label)?.get()) };
        *self.batch.lock() =
            Some(Batch { data, label, indices: next.indices[..].into(), padding: next.padding });
        Ok(true)
    }

    pub fn batch(&self) -> Result<Batch> {
        self.batch
            .lock()
            .clone()
            .ok_or_else(|| error!("{}: there is no batch yet; call next first", self.name))
    }
}
