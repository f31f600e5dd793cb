//! An operator's attributes, as the texts that Python's `str` gives.

use std::ffi::c_char;
use std::fmt::Write;

use pyo3_ffi as ffi;
use smallvec::SmallVec;

use crate::frontend::Frontend;
use crate::python::{Object, boolean, forget_error, none};

pub type Pointers = SmallVec<[*const c_char; 16]>;

#[derive(Default)]
pub struct Attributes {
    /// Keys and values in turn, each with a zero after it.
    bytes: SmallVec<[u8; 256]>,
    starts: SmallVec<[usize; 32]>,
}

impl Write for Attributes {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.bytes.extend_from_slice(text.as_bytes());
        Ok(())
    }
}

impl Attributes {
    /// Adds a key, or a value that is text already.
    pub fn push(&mut self, text: &[u8]) {
        self.starts.push(self.bytes.len());
        self.bytes.extend_from_slice(text);
        self.bytes.push(0);
    }

    pub fn push_string(&mut self, string: &Object) -> Option<()> {
        string.with_text(|text| self.push(text.to_bytes()))
    }

    pub fn push_value(&mut self, value: &Object, frontend: &Frontend) -> Option<()> {
        let start = self.bytes.len();
        if self.write_common(value).is_some() {
            self.starts.push(start);
            self.bytes.push(0);
            return Some(());
        }
        self.bytes.truncate(start);
        self.push_string(&*frontend.to_text.call(&[value])?)
    }

    /// The keys and the values, which point into `self`.
    pub fn pointers(&self) -> [Pointers; 2] {
        let text = |pair: &[usize], side: usize| self.bytes[pair[side]..].as_ptr().cast();
        [0, 1].map(|side| self.starts.chunks_exact(2).map(|pair| text(pair, side)).collect())
    }

    /// None, and no exception, for what is left to Python.
    fn write_common(&mut self, value: &Object) -> Option<()> {
        if value.is_exactly(&raw mut ffi::PyUnicode_Type) {
            // The text of a tuple may have NumPy's scalars, which `to_text` makes plain.
            let write = |text: &std::ffi::CStr| match text.to_bytes() {
                [b'(' | b'[', ..] => None,
                text => {
                    self.bytes.extend_from_slice(text);
                    Some(())
                }
            };
            return value.with_text(write).or_else(forget_error)?;
        }
        let is_tuple = value.is_exactly(&raw mut ffi::PyTuple_Type);
        if !(is_tuple || value.is_exactly(&raw mut ffi::PyList_Type)) {
            return self.write_scalar(value);
        }
        let items = value.to_tuple().or_else(forget_error)?;
        self.bytes.push(if is_tuple { b'(' } else { b'[' });
        for (position, item) in items.items().enumerate() {
            self.bytes.extend_from_slice(if position == 0 { b"" } else { b", " });
            self.write_scalar(item)?;
        }
        self.bytes.extend_from_slice(match (is_tuple, items.items().len()) {
            (true, 1) => b",)",
            (true, _) => b")",
            (false, _) => b"]",
        });
        Some(())
    }

    /// As [`Self::write_common`].
    fn write_scalar(&mut self, value: &Object) -> Option<()> {
        if value.is_exactly(&raw mut ffi::PyLong_Type) {
            let number: i64 = value.to_integer().or_else(forget_error)?;
            return write!(self, "{number}").ok();
        }
        if value.is_exactly(&raw mut ffi::PyFloat_Type) {
            // SAFETY: it is a float.
            return self.write_float(unsafe { ffi::PyFloat_AsDouble(value.raw()) });
        }
        let words = [(none(), "None"), (boolean(true), "True"), (boolean(false), "False")];
        self.write_str(words.into_iter().find(|(object, _)| value.is(object))?.1).ok()
    }

    fn write_float(&mut self, number: f64) -> Option<()> {
        let start = self.bytes.len();
        number.is_finite().then(|| write!(self, "{number:?}"))?.ok()?;
        // Both choose an exponent for the same numbers, but Python gives it a sign and two digits.
        let Some(mark) = self.bytes[start..].iter().position(|&byte| byte == b'e') else {
            return Some(());
        };
        let exponent: i32 = str::from_utf8(&self.bytes[start + mark + 1..]).ok()?.parse().ok()?;
        self.bytes.truncate(start + mark + 1);
        write!(self, "{exponent:+03}").ok()
    }
}
