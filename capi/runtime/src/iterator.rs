//! A data iterator that a plugin provides.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use remx_abi::{ArrayHandle, Attr, Item, IteratorRef, NamedTable, Object, Result, Schema, error};

use crate::array::Array;
use crate::handle::{Boxed, NdArray};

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

    fn best_offer(&self) -> Result<(IteratorRef, Item)> {
        let offer =
            remx_registry::find(IteratorRef::NAME, self.name).expect("an offer is never withdrawn");
        Ok((offer.table.open()?, offer.item))
    }

    pub fn schema(&self) -> Result<Schema> {
        let (table, item) = self.best_offer()?;
        // SAFETY: the item belongs to the table.
        unsafe { table.describe()(item) }.into()
    }

    pub fn open(&self, attrs: &[(&str, &str)]) -> Result<DataIterator> {
        let (table, item) = self.best_offer()?;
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
    pub indices: Vec<u64>,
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

/// # Safety
/// The handle must be valid, and the caller's to give away.
unsafe fn take(handle: ArrayHandle) -> Result<Option<Array>> {
    // SAFETY: the caller's promise.
    unsafe {
        let array = NdArray::from_handle(handle.0)?.get();
        NdArray::free(handle.0).map(|()| array)
    }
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
        let (data, label) = unsafe { (take(next.data)?, take(next.label)?) };
        *self.batch.lock() =
            Some(Batch { data, label, indices: next.indices.into(), padding: next.padding });
        Ok(true)
    }

    pub fn batch(&self) -> Result<Batch> {
        self.batch
            .lock()
            .clone()
            .ok_or_else(|| error!("{}: there is no batch yet; call next first", self.name))
    }
}
