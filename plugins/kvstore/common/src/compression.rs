//! Two-bit gradient compression. Each sender sends only `-threshold`, 0 or `threshold` for an
//! element, and carries the rest over to its next push.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use remx_sdk::arrays::{Array, invoke};
use remx_sdk::kvstore::Key;
use remx_sdk::params::Attrs;
use remx_sdk::prelude::*;

#[derive(Choice, Clone, Copy)]
enum Method {
    #[choice("2bit")]
    TwoBit,
}

#[derive(Params)]
struct Settings {
    /// How gradients are compressed.
    #[param(name = "type")]
    _method: Method,
    #[param(flatten)]
    step: Step,
}

#[derive(Params)]
pub struct Step {
    /// The size of each value that is sent.
    #[param(default = 0.5)]
    pub threshold: f32,
}

/// Off until it is configured.
#[derive(Default)]
pub struct Compression {
    threshold: Option<f32>,
    /// By key, and by the place of a part among those of its push.
    residuals: BTreeMap<(Key, usize), Array>,
}

impl Compression {
    /// What is owed stays owed when the settings change.
    pub fn configure(&mut self, attrs: &mut Attrs) -> Result<()> {
        let threshold = attrs.parse_all::<Settings>()?.step.threshold;
        let is_valid = threshold > 0.0 && threshold.is_finite();
        ensure!(is_valid, "parameter threshold must be above 0, but is {threshold}");
        self.threshold = Some(threshold);
        Ok(())
    }

    pub fn threshold(&self) -> Option<f32> {
        self.threshold
    }

    /// What is sent for a part, not yet packed into bits.
    pub fn compress(&mut self, key: &Key, place: usize, part: &Array) -> Result<Array> {
        let Some(threshold) = self.threshold else { return part.alias() };
        let dtype = part.spec()?.dtype();
        ensure!(dtype.is_float(), "cannot compress gradients of type {dtype}");
        let residual = match self.residuals.entry((key.clone(), place)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(invoke("zeros_like", &[], &[part], &[])?.remove(0)),
        };
        let threshold = threshold.to_string();
        let attrs = [("threshold", threshold.as_str())];
        Ok(invoke("_kvstore_two_bit", &attrs, &[part, residual], &[])?.remove(0))
    }
}
