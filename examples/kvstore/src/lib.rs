//! `mx.kv.create("maximum")`: a store that keeps the largest value pushed to each element.

use std::collections::HashMap;
use std::sync::Mutex;

use remx_sdk::arrays::{Array, invoke};
use remx_sdk::kvstore::{Key, KvStore, Updater};
use remx_sdk::prelude::*;

plugin!();
register!(|offers| offers.kvstore::<Maximum>("maximum"));

struct Maximum(Mutex<HashMap<Key, Array>>);

impl Maximum {
    fn stored(&self, key: &Key) -> Result<Array> {
        self.0.lock()?.get(key).ok_or_else(|| error!("key {key} has not been initialized"))?.alias()
    }
}

impl KvStore for Maximum {
    fn create() -> Result<Self> {
        Ok(Self(Mutex::default()))
    }

    fn init(&self, entries: Vec<(Key, Array)>) -> Result<()> {
        for (key, value) in entries {
            self.0.lock()?.insert(key, invoke("_copy", &[], &[&value], &[])?.remove(0));
        }
        Ok(())
    }

    fn push(&self, entries: Vec<(Key, Array)>) -> Result<()> {
        for (key, value) in entries {
            let stored = self.stored(&key)?;
            invoke("_maximum", &[], &[&stored, &value], &[&stored])?;
        }
        Ok(())
    }

    fn pull(&self, entries: Vec<(Key, Array)>) -> Result<()> {
        for (key, out) in entries {
            invoke("_copyto", &[], &[&self.stored(&key)?], &[&out])?;
        }
        Ok(())
    }

    fn set_updater(&self, _: Updater) -> Result<()> {
        bail!("it takes no optimizer")
    }
}
