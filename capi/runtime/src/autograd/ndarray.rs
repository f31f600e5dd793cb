//! What a frontend's array handle points to.

use remx_abi::{Error, Result, error};

use super::{Aliases, Entry, Reach, Tracked};
use crate::array::Array;
use crate::base::{Boxed, Mutex};

/// An array with its place on the tape. It may hold no array yet.
#[derive(Default)]
pub struct NdArray(Mutex<State>);

#[derive(Clone, Default)]
struct State {
    array: Option<Array>,
    entry: Option<Entry>,
    /// None until it has a view.
    aliases: Option<Aliases>,
}

impl Boxed for NdArray {
    const KIND: &'static str = "NDArrayHandle";
}

impl From<Array> for NdArray {
    fn from(array: Array) -> Self {
        Some(array).into()
    }
}

impl From<Option<Array>> for NdArray {
    fn from(array: Option<Array>) -> Self {
        Self(State { array, ..State::default() }.into())
    }
}

impl From<Tracked> for NdArray {
    fn from(Tracked { array, entry }: Tracked) -> Self {
        Self(State { array: Some(array), entry, aliases: None }.into())
    }
}

impl Clone for NdArray {
    fn clone(&self) -> Self {
        Self(self.0.lock().clone().into())
    }
}

fn empty() -> Error {
    error!("the NDArray is empty: it has no shape and no data")
}

impl NdArray {
    pub fn get(&self) -> Option<Array> {
        self.0.lock().array.clone()
    }

    pub fn array(&self) -> Result<Array> {
        self.get().ok_or_else(empty)
    }

    /// Its place on the tape, unless a backward pass has released that.
    pub(crate) fn entry(&self) -> Option<Entry> {
        let entry = self.0.lock().entry.clone();
        entry.filter(|entry| entry.node.is_current())
    }

    pub(crate) fn reach(&self) -> Reach {
        self.entry().map_or(Reach::Nothing, |entry| entry.node.reach)
    }

    pub(crate) fn tracked(&self) -> Result<Tracked> {
        let State { array, entry, aliases } = self.0.lock().clone();
        let array = array.ok_or_else(empty)?;
        let unknown = aliases.and_then(|it| it.unknown_history(&array));
        Ok(Tracked { array, entry: unknown.or(entry.filter(|entry| entry.node.is_current())) })
    }

    /// The handle for one of its views.
    pub(crate) fn with_view(&self, Tracked { array, entry }: Tracked) -> Self {
        let aliases = Some(self.0.lock().aliases.get_or_insert_default().clone());
        Self(State { array: Some(array), entry, aliases }.into())
    }

    /// The array, with its history only if that is needed.
    pub(crate) fn operand(&self, recording: bool) -> Result<Tracked> {
        if recording { self.tracked() } else { self.array().map(Tracked::from) }
    }

    /// Takes the result of a call. An unrecorded one leaves the history as it is, and a constant
    /// leaves a variable its gradient array.
    pub(crate) fn receive(&self, result: Tracked) {
        let (reach, mut state) = (result.reach(), self.0.lock());
        state.array.get_or_insert(result.array);
        let is_variable = |entry: &Entry| entry.node.variable().is_some();
        let stays = reach == Reach::Nothing && state.entry.as_ref().is_some_and(is_variable);
        let entry = result.entry.filter(|entry| is_variable(entry) || !stays);
        let former = entry.and_then(|entry| state.entry.replace(entry));
        // Dropping a tape can call a frontend.
        drop(state);
        drop(former);
    }

    /// Tells its views that all of its elements are new, and whether those have a history.
    pub(crate) fn note_overwritten(&self, has_history: bool) {
        if let State { array, aliases: Some(aliases), .. } = &mut *self.0.lock() {
            aliases.note_write(array.as_ref().filter(|_| has_history));
        }
    }
}
