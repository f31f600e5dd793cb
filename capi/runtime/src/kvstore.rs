//! A key-value store that a plugin provides.

use remx_abi::{
    ArrayHandle, Attr, KvStoreRef, Object, Outcome, RSlice, Result, StoreEntry, Updater,
};

use crate::handle::Boxed;
use crate::key_numbers::KeyNumbers;

pub struct KvStore {
    kind: String,
    table: KvStoreRef,
    state: Object,
    pub key_numbers: std::sync::Arc<KeyNumbers>,
}

impl Boxed for KvStore {
    const KIND: &'static str = "KVStoreHandle";
}

/// What to do with some keys and their arrays.
#[derive(Clone, Copy)]
pub enum Transfer {
    Init,
    Push,
    Pull,
}

impl KvStore {
    pub fn create(kind: &str) -> Result<Self> {
        let kind = kind.to_lowercase();
        let (table, item) = crate::host::offer::<KvStoreRef>(&kind)?;
        // SAFETY: the item belongs to the table.
        let state = unsafe { table.create()(item) }.into_result()?;
        Ok(Self { kind, table, state, key_numbers: Default::default() })
    }

    pub fn kind(&self) -> &str {
        &self.kind
    }

    fn blame<T>(&self, outcome: Outcome<T>) -> Result<T> {
        outcome
            .into_result()
            .map_err(|error| error.within(format_args!("key-value store '{}'", self.kind)))
    }

    /// # Safety
    /// The entries' handles must be valid.
    pub unsafe fn transfer(&self, transfer: Transfer, entries: &[StoreEntry]) -> Result<()> {
        let function = match transfer {
            Transfer::Init => self.table.init(),
            Transfer::Push => self.table.push(),
            Transfer::Pull => self.table.pull(),
        };
        // SAFETY: the state belongs to the table, and the caller vouches for the handles.
        let call = || unsafe { function(&self.state, RSlice::from(entries)) };
        self.blame(crate::mode::unrecorded(crate::mode::is_training(), call))
    }

    /// # Safety
    /// All handles must be valid.
    pub unsafe fn pull_rows(&self, entries: &[StoreEntry], rows: &[ArrayHandle]) -> Result<()> {
        // SAFETY: the state belongs to the table, and the caller vouches for the handles.
        let call = || unsafe { self.table.pull_rows()(&self.state, entries.into(), rows.into()) };
        self.blame(crate::mode::unrecorded(crate::mode::is_training(), call))
    }

    pub fn set_compression(&self, attrs: &[(&str, &str)]) -> Result<()> {
        let attrs: Vec<Attr> = attrs.iter().map(|&(key, value)| Attr::new(key, value)).collect();
        // SAFETY: the state belongs to the table.
        self.blame(unsafe { self.table.set_compression()(&self.state, attrs[..].into()) })
    }

    pub fn set_updater(&self, updater: Updater) -> Result<()> {
        // SAFETY: the state belongs to the table.
        self.blame(unsafe { self.table.set_updater()(&self.state, updater) })
    }

    /// This worker's rank, and the number of workers.
    pub fn group(&self) -> Result<[u32; 2]> {
        // SAFETY: the state belongs to the table.
        self.blame(unsafe { self.table.group()(&self.state) })
    }

    pub fn barrier(&self) -> Result<()> {
        // SAFETY: the state belongs to the table.
        self.blame(unsafe { self.table.barrier()(&self.state) })
    }
}
