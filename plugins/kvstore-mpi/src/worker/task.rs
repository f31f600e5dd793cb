//! What a worker's calls ask of its background thread.

use std::sync::Arc;

use parking_lot::Mutex;
use remx_sdk::Spec;
use remx_sdk::arrays::{Array, Pending};
use remx_sdk::kvstore::Key;

use crate::part::Part;
use crate::stored::Optimizer;

/// How a store without servers updates its values.
#[derive(Default)]
pub struct Settings {
    pub optimizer: Optimizer,
    /// What the frontend has said about it, which must be the same in every worker.
    pub description: String,
    /// The frontend has freed its updater.
    pub is_closed: bool,
}

/// A key that has been initialized.
pub struct Slot {
    /// Its place among the keys of all stores, which is the same in every worker.
    pub id: usize,
    pub key: Key,
    pub spec: Spec,
    pub is_sync: bool,
    pub settings: Arc<Mutex<Settings>>,
}

impl Slot {
    /// A server's optimizer knows a string key by its place, as in MXNet.
    pub fn number(&self) -> i64 {
        match self.key {
            Key::Number(number) => number.into(),
            Key::Text(_) => self.id as i64,
        }
    }
}

/// A push, a pull, or one and then the other.
pub struct Task {
    pub slot: Arc<Slot>,
    pub pushed: Option<Part>,
    /// Dense arrays of the key's type, for the rows or else for the whole value.
    pub outs: Vec<Array>,
    pub rows: Option<Vec<i64>>,
    /// Holds the pushed values and the outs.
    pub pending: Pending,
}

impl Task {
    pub fn needs_all_workers(&self) -> bool {
        self.pushed.is_some() && self.slot.is_sync
    }

    /// All that the workers must agree on.
    pub fn describe(&self) -> String {
        let (key, settings) = (&self.slot.key, self.slot.settings.lock());
        let Some(Part { form, .. }) = &self.pushed else { return format!("pulls key {key}") };
        match (&settings.optimizer.updater, &settings.description) {
            (None, _) => format!("pushes key {key} ({form})"),
            (Some(_), details) => format!("pushes key {key} ({form}) to its optimizer {details}"),
        }
    }
}

/// A call that returns when every worker has made it.
pub enum Meeting {
    /// The value is held. Only the first worker's counts.
    Init(Arc<Slot>, Part),
    Barrier,
    Leave,
}

impl Meeting {
    pub fn describe(&self) -> String {
        match self {
            Self::Init(slot, Part { form, .. }) => {
                let Slot { key, spec, is_sync, .. } = &**slot;
                let store = if *is_sync { "" } else { " in dist_async" };
                format!("initializes key {key} as {form} {spec}{store}")
            }
            Self::Barrier => "waits at a barrier".into(),
            Self::Leave => "has finished".into(),
        }
    }
}
