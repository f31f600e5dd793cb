//! A packed function: one that a frontend calls by name, with arguments of any type.

use crate::Result;
use crate::arrays::Array;

/// An argument or a result. Python passes numbers, strings, `None`, arrays and tuples of integers,
/// and can receive numbers, `None` and arrays.
#[derive(Debug)]
#[non_exhaustive]
pub enum Packed {
    Null,
    Int(i64),
    UInt(u64),
    Float(f64),
    Text(String),
    Bytes(Vec<u8>),
    Array(Array),
    Tuple(Vec<Packed>),
    /// A pointer, type or context of C, with its `MXNetTypeCode`.
    Opaque(Opaque),
}

/// It can only be passed on, since the receiver may follow it as a pointer.
#[derive(Clone, Copy, Debug)]
pub struct Opaque {
    pub(crate) code: i32,
    pub(crate) bits: u64,
}

impl Opaque {
    pub fn code(self) -> i32 {
        self.code
    }

    pub fn bits(self) -> u64 {
        self.bits
    }
}

/// Offer one with [`Offers::function`](crate::Offers::function).
pub type Function = fn(arguments: &[Packed]) -> Result<Packed>;
