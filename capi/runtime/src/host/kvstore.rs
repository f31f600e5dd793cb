//! A key-value store that a plugin provides.

use remx_abi::{
    ArrayHandle, Attr, Controller, Item, KvStoreRef, Object, Outcome, RSlice, Result, StoreEntry,
    Updater, error,
};

use crate::base::Boxed;
use crate::base::key_numbers::KeyNumbers;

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

/// The type that a frontend creates in a server, which knows the role of this process.
fn distributed() -> Result<(KvStoreRef, Item)> {
    crate::host::offer("dist")
}

fn supported<F>(function: Option<F>, what: &str) -> Result<F> {
    function.ok_or_else(|| error!("the plugin of this key-value store has no {what}"))
}

fn to_attrs(pairs: &[(&str, &str)]) -> Vec<Attr> {
    pairs.iter().map(|&(key, value)| Attr::new(key, value)).collect()
}

/// Settings that distributed stores prefer to environment variables.
pub fn configure(settings: &[(&str, &str)]) -> Result<()> {
    let (table, item) = distributed()?;
    let configure = supported(table.configure(), "settings")?;
    // SAFETY: the item belongs to the table.
    unsafe { configure(item, to_attrs(settings)[..].into()) }.into()
}

/// Without a distributed store every process is a worker.
pub fn is_server() -> Result<bool> {
    let Ok((table, item)) = distributed() else { return Ok(false) };
    // SAFETY: the item belongs to the table.
    table.is_server().map_or(Ok(false), |is_server| unsafe { is_server(item) }.into())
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
        self.blame(crate::base::mode::unrecorded(crate::base::mode::is_training(), call))
    }

    /// # Safety
    /// The entries' handles must be valid.
    pub unsafe fn push_pull(&self, pushed: &[StoreEntry], pulled: &[StoreEntry]) -> Result<()> {
        // SAFETY: the state belongs to the table, and the caller vouches for the handles.
        unsafe {
            let Some(push_pull) = self.table.push_pull() else {
                self.transfer(Transfer::Push, pushed)?;
                return self.transfer(Transfer::Pull, pulled);
            };
            let call = || push_pull(&self.state, pushed.into(), pulled.into());
            self.blame(crate::base::mode::unrecorded(crate::base::mode::is_training(), call))
        }
    }

    /// # Safety
    /// All handles must be valid.
    pub unsafe fn pull_rows(&self, entries: &[StoreEntry], rows: &[ArrayHandle]) -> Result<()> {
        // SAFETY: the state belongs to the table, and the caller vouches for the handles.
        let call = || unsafe { self.table.pull_rows()(&self.state, entries.into(), rows.into()) };
        self.blame(crate::base::mode::unrecorded(crate::base::mode::is_training(), call))
    }

    pub fn set_compression(&self, attrs: &[(&str, &str)]) -> Result<()> {
        let attrs = to_attrs(attrs);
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

    pub fn server_count(&self) -> Result<u32> {
        // SAFETY: the state belongs to the table.
        self.table.server_count().map_or(Ok(0), |count| self.blame(unsafe { count(&self.state) }))
    }

    pub fn serve(&self, controller: Controller) -> Result<()> {
        let serve = supported(self.table.serve(), "server")?;
        // SAFETY: the state belongs to the table.
        self.blame(unsafe { serve(&self.state, controller) })
    }

    pub fn send_command(&self, head: i32, body: &str) -> Result<()> {
        let send = supported(self.table.send_command(), "commands")?;
        // SAFETY: the state belongs to the table.
        self.blame(unsafe { send(&self.state, head, body.into()) })
    }

    pub fn dead_nodes(&self, nodes: i32, seconds: i32) -> Result<u32> {
        let count = supported(self.table.dead_nodes(), "count of dead nodes")?;
        // SAFETY: the state belongs to the table.
        self.blame(unsafe { count(&self.state, nodes, seconds) })
    }
}
