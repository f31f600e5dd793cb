//! What the C API's handles point to.

use std::ffi::c_void;
use std::sync::Weak;

use remx_abi::{Result, ensure, error};

use crate::array::Array;
use crate::autograd::{Entry, TapeNode, Tracked};
use crate::engine::Mutex;

/// A type that is handed to frontends in a box.
pub trait Boxed: Sized + Send + Sync {
    /// The name of its handle in the C API.
    const KIND: &'static str;

    fn into_handle(self) -> *mut c_void {
        Box::into_raw(Box::new(Tagged { tag: tag::<Self>(), value: self })).cast()
    }

    /// Refuses a null handle, and one of another kind.
    ///
    /// # Safety
    /// A handle that is not null must come from `into_handle`, and must outlive `'a`.
    unsafe fn from_handle<'a>(handle: *mut c_void) -> Result<&'a Self> {
        ensure!(!handle.is_null(), "the {} is null", Self::KIND);
        // SAFETY: every box starts with its tag, and the tag tells its type.
        unsafe {
            ensure!(
                *handle.cast::<u64>() == tag::<Self>(),
                "the handle is not a valid {}",
                Self::KIND
            );
            Ok(&(*handle.cast::<Tagged<Self>>()).value)
        }
    }

    /// Freeing a null handle does nothing.
    ///
    /// # Safety
    /// As `from_handle`, and nothing may use the handle afterwards.
    unsafe fn free(handle: *mut c_void) -> Result<()> {
        if !handle.is_null() {
            // SAFETY: the caller's promise; `from_handle` checks the type.
            unsafe {
                Self::from_handle(handle)?;
                drop(Box::from_raw(handle.cast::<Tagged<Self>>()));
            }
        }
        Ok(())
    }
}

#[repr(C)]
struct Tagged<T> {
    tag: u64,
    value: T,
}

fn tag<T: Boxed>() -> u64 {
    const { u64::from_ne_bytes(*T::KIND.as_bytes().first_chunk().expect("a kind has eight letters")) }
}

/// An array with its place on the tape. It may hold no array yet.
#[derive(Default)]
pub struct NdArray(Mutex<State>);

#[derive(Clone, Default)]
struct State {
    array: Option<Array>,
    entry: Option<Entry>,
    /// The last recorded operation that read it.
    reader: Weak<TapeNode>,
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
        Self(State { array: Some(array), entry, reader: Weak::new() }.into())
    }
}

impl Clone for NdArray {
    fn clone(&self) -> Self {
        Self(self.0.lock().clone().into())
    }
}

impl NdArray {
    pub fn get(&self) -> Option<Array> {
        self.0.lock().array.clone()
    }

    pub fn array(&self) -> Result<Array> {
        self.get().ok_or_else(|| error!("the NDArray is empty: it has no shape and no data"))
    }

    /// Its place on the tape, unless a backward pass has released that.
    pub(crate) fn entry(&self) -> Option<Entry> {
        let entry = self.0.lock().entry.clone();
        entry.filter(|entry| entry.node.is_live())
    }

    pub(crate) fn tracked(&self) -> Result<Tracked> {
        Ok(Tracked { array: self.array()?, entry: self.entry() })
    }

    /// The array, with its history only if that is needed.
    pub(crate) fn operand(&self, recording: bool) -> Result<Tracked> {
        if recording { self.tracked() } else { self.array().map(Tracked::from) }
    }

    /// Takes the result of a call. An unrecorded one leaves the history as it is.
    pub(crate) fn receive(&self, result: Tracked) {
        let mut state = self.0.lock();
        state.array.get_or_insert(result.array);
        let former = result.entry.and_then(|entry| state.entry.replace(entry));
        // Dropping a tape can call a frontend.
        drop(state);
        drop(former);
    }

    pub(crate) fn note_reader(&self, node: Weak<TapeNode>) {
        self.0.lock().reader = node;
    }

    /// Whether a backward pass that is still to come may depend on it.
    pub(crate) fn is_on_tape(&self) -> bool {
        let reader = self.0.lock().reader.clone();
        self.entry().is_some() || reader.upgrade().is_some_and(|node| node.is_live())
    }
}
