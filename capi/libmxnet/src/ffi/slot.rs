//! Keeps returned strings and lists alive until the same function is next called on this thread.
//!
//! A frontend calls other functions while it still reads a result, so each has a slot of its own.

use std::any::Any;
use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::thread::LocalKey;

pub type Kept = RefCell<Vec<Box<dyn Any>>>;

/// Empties the slot of the place where it stands, and returns it. Do this after any work that can
/// call back into a frontend.
macro_rules! slot {
    () => {{
        thread_local!(static KEPT: std::cell::RefCell<Vec<Box<dyn std::any::Any>>> = Default::default());
        $crate::ffi::Slot::open(&KEPT)
    }};
}
pub(crate) use slot;

#[derive(Clone, Copy)]
pub struct Slot(&'static LocalKey<Kept>);

/// C would stop reading at a zero byte, so it is spelled out.
pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

impl Slot {
    pub fn open(kept: &'static LocalKey<Kept>) -> Self {
        kept.with_borrow_mut(Vec::clear);
        Self(kept)
    }

    pub fn list<T: 'static>(self, items: impl IntoIterator<Item = T>) -> *const T {
        let items: Vec<T> = items.into_iter().collect();
        let start = items.as_ptr();
        self.0.with_borrow_mut(|kept| kept.push(Box::new(items)));
        start
    }

    pub fn text(self, text: impl AsRef<str>) -> *const c_char {
        self.list(c_string(text.as_ref()).into_bytes_with_nul()).cast()
    }

    pub fn texts(self, texts: impl IntoIterator<Item: AsRef<str>>) -> *const *const c_char {
        self.list(texts.into_iter().map(|text| self.text(text)))
    }
}
