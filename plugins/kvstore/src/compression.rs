//! Two-bit gradient compression. Each device sends only `-threshold`, 0 or `threshold` for an
//! element, and carries the rest over to its next push.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use remx_sdk::arrays::{Array, invoke};
use remx_sdk::kvstore::Key;
use remx_sdk::prelude::*;

#[derive(Choice, Clone, Copy)]
enum Method {
    #[choice("2bit")]
    TwoBit,
}

#[derive(Params)]
pub struct Settings {
    /// How gradients are compressed.
    #[param(name = "type")]
    _method: Method,
    #[param(flatten)]
    step: Step,
}

#[derive(Params)]
struct Step {
    /// The size of each value that is sent.
    #[param(default = 0.5)]
    threshold: f32,
}

/// What is sent for a gradient. One process has no wire to pack it for.
#[operator(name = "_kvstore_two_bit", internal, shapes = Shapes::all_same)]
fn two_bit(step: &Step, gradient: Expr, residual: &mut Expr) -> Expr {
    let (owed, threshold) = (*residual + gradient, step.threshold);
    let sent = owed.ge(threshold).select(threshold, (-owed).ge(threshold).select(-threshold, 0.0));
    *residual = owed - sent;
    sent
}

pub struct Compression {
    threshold: String,
    /// By key, and by the place of a part among those of its push.
    residuals: BTreeMap<(Key, usize), Array>,
}

impl Compression {
    pub fn new(Settings { step: Step { threshold }, .. }: Settings) -> Result<Self> {
        let is_valid = threshold > 0.0 && threshold.is_finite();
        ensure!(is_valid, "parameter threshold must be above 0, but is {threshold}");
        Ok(Self { threshold: threshold.to_string(), residuals: BTreeMap::new() })
    }

    /// What the devices owe stays owed when the settings change.
    pub fn take_over(&mut self, former: Self) {
        self.residuals = former.residuals;
    }

    pub fn compress(&mut self, key: &Key, place: usize, part: &Array) -> Result<Array> {
        let dtype = part.spec()?.dtype();
        ensure!(dtype.is_float(), "cannot compress gradients of type {dtype}");
        let residual = match self.residuals.entry((key.clone(), place)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(invoke("zeros_like", &[], &[part], &[])?.remove(0)),
        };
        let attrs = [("threshold", self.threshold.as_str())];
        Ok(invoke("_kvstore_two_bit", &attrs, &[part, residual], &[])?.remove(0))
    }
}
