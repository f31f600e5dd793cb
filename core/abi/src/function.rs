use abi_stable::StableAbi;

use crate::table::named_table;
use crate::{Item, Outcome, RSlice, RVec};

/// The C API's `MXNetTypeCode`. A code that is not named here stands for eight opaque bytes.
#[repr(transparent)]
#[derive(StableAbi, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TypeCode(pub i32);

impl TypeCode {
    pub const INT: Self = Self(0);
    pub const UINT: Self = Self(1);
    pub const FLOAT: Self = Self(2);
    pub const NULL: Self = Self(4);
    /// In a [`Packed`] it is a tuple.
    pub const OBJECT: Self = Self(8);
    pub const TEXT: Self = Self(11);
    pub const BYTES: Self = Self(12);
    /// An `NDArrayHandle`: lent in an argument, owned in a result.
    pub const ARRAY: Self = Self(14);
}

/// An argument or the result of a packed function.
#[repr(C)]
#[derive(StableAbi, Clone, Debug, Default)]
pub struct Packed {
    pub code: TypeCode,
    /// A number or a handle.
    pub bits: u64,
    /// Text or bytes.
    pub bytes: RVec<u8>,
    /// The items of a tuple.
    pub items: RVec<Packed>,
}

/// A packed function. The offer's name is the one that `MXNetFuncGetGlobal` is given.
#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = FunctionRef)))]
pub struct FunctionTable {
    #[sabi(last_prefix_field)]
    pub call: unsafe extern "C" fn(item: Item, arguments: RSlice<'_, Packed>) -> Outcome<Packed>,
}
named_table!(FunctionRef, "function");
