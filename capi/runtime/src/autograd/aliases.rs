//! A history belongs to one handle. So when recorded values are written through a view, the array
//! and its other views have those values without their history, and must not pass for constants.

use std::sync::Arc;

use remx_abi::error;

use super::tape::{Kind, Reach};
use super::variable::current_step;
use super::{Entry, TapeNode};
use crate::array::Array;
use crate::base::Mutex;

#[derive(Default)]
struct Writes {
    /// Of those that are listed. What an earlier step wrote is a constant.
    step: u64,
    count: u64,
    /// Each with its number.
    list: Vec<(u64, Array)>,
}

/// One handle's link to the views that have been made of it, or to the array that it is a view of.
#[derive(Clone, Default)]
pub(crate) struct Aliases {
    writes: Arc<Mutex<Writes>>,
    /// The writes up to this number are older than what this handle holds.
    known: u64,
}

impl Aliases {
    /// All of this handle's elements are new. `recorded` is its array if they have a history.
    pub fn note_write(&mut self, recorded: Option<&Array>) {
        let (mut writes, step) = (self.writes.lock(), current_step());
        if writes.step != step {
            writes.list.clear();
        }
        self.known = writes.count + 1;
        (writes.step, writes.count) = (step, self.known);
        writes.list.extend(recorded.map(|array| (self.known, array.clone())));
    }

    /// A place on the tape for `array`, if another handle has written recorded values into it.
    pub fn unknown_history(&self, array: &Array) -> Option<Entry> {
        let writes = self.writes.lock();
        let mut later = writes.list.iter().rev().take_while(|(number, _)| *number > self.known);
        let is_current = writes.step == current_step();
        (is_current && later.any(|(_, written)| written.overlaps(array))).then(|| {
            let error = error!(
                "the gradient of values that were written through a view, as in a[i][:] = b, is not implemented. Use stack or concat, or write b.detach()"
            );
            Entry { node: TapeNode::new(Reach::Zeros, Kind::Unknown(error)), index: 0 }
        })
    }
}
