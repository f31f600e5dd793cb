//! A step of the tape that changes nothing, and keeps the gradient that passes through it.

use std::sync::Arc;

use parking_lot::Mutex;

use super::tape::{Origin, Rule};
use super::{Operation, Tracked};
use crate::array::Array;

#[derive(Clone, Default)]
pub(crate) struct Tap(Arc<Mutex<Option<Array>>>);

impl Tap {
    /// Puts one between `value` and whatever reads it from now on.
    pub fn insert(value: &mut Tracked) -> Self {
        let tap = Self::default();
        if value.needs_gradient() {
            let (rule, outputs) = (Rule::Tap(tap.clone()), vec![value.array.clone()]);
            let step = Operation::new(Origin::Link, rule, std::slice::from_ref(value), &outputs);
            *value = step.record(outputs).remove(0);
        }
        tap
    }

    pub(super) fn keep(&self, gradient: &Array) {
        *self.0.lock() = Some(gradient.clone());
    }

    /// The gradient that has passed since the last call, if one has.
    pub fn take(&self) -> Option<Array> {
        self.0.lock().take()
    }
}
