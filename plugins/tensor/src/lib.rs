//! Arithmetic, reductions, products, indexing and changes of shape.
//!
//! Most operators are a set of parameters and a shape rule inside a generic body, which has the
//! kernel and the gradient: `Viewed`, `Reshaped`, `Gathered`, `Reduced`, `Broadcast` and so on.

/// Registers operators, each as `/// doc` and `"name" = Type, method(argument);` with the methods
/// of `Definition`.
macro_rules! define {
    ($($(#[doc = $doc:literal])+ $name:literal = $type:ty $(, $key:ident($($value:expr)?))*;)+) => {
        remx_sdk::register!(|offers| {$(
            let definition = remx_sdk::Definition::new($name).doc(concat!($($doc),+).trim());
            offers.operator::<$type>(definition$(.$key($($value)?))*);
        )+});
    };
}

mod creation;
mod dims;
mod dot;
mod dtypes;
mod elementwise;
mod in_place;
mod indexing;
mod internal;
mod layout;
mod ordering;
mod reduction;
mod storage;

remx_sdk::plugin!(priority = remx_sdk::priority::BUNDLED);
