//! What the tensor operators share with backends and other plugins: shape rules, parameters,
//! and the calls of the tensor plugin's internal operators.

pub mod axes;
pub mod creation;
pub mod dims;
mod dot;
pub mod dtypes;
pub mod elements;
pub mod in_place;
mod literal;
mod lookup;
pub mod ordering;
pub mod pad;
pub mod parts;
pub mod permutation;
pub mod promotion;
pub mod rules;
mod scalar;
mod select;
mod slice;
mod storage;
mod strided;

pub use dot::Dot;
pub use literal::Literal;
pub use lookup::{Kind, Lookup, Mode};
pub use scalar::{Scalar, sort_key};
pub use select::select;
pub use slice::{AssignScalar, Slice, SliceAxis};
pub use storage::Storage;
pub use strided::{Strided, slice_range};

/// Registers operators, each as `/// doc` and `"name" = Type, method(argument);` with the methods
/// of `Definition`.
#[macro_export]
macro_rules! define {
    ($($(#[doc = $doc:literal])+ $name:literal = $type:ty $(, $key:ident($($value:expr)?))*;)+) => {
        remx_sdk::register!(|offers| {$(
            let definition = remx_sdk::Definition::new($name).doc(concat!($($doc),+).trim());
            offers.operator::<$type>(definition$(.$key($($value)?))*);
        )+});
    };
}
