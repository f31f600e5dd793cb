//! A symbol's JSON is refused, or the symbol can be inferred, saved and read again.

#![no_main]

use remx_fuzz::{accepted, load_plugins};
use remx_runtime::symbol::{Known, Symbol};

libfuzzer_sys::fuzz_target!(init: load_plugins(), |bytes: &[u8]| {
    let Some(symbol) = accepted(Symbol::from_json(bytes)) else { return };
    let listing = symbol.listing();
    accepted(listing.infer_shapes(Known::ByPosition(vec![])));
    accepted(listing.infer_types(Known::ByPosition(vec![])));
    let again = Symbol::from_json(listing.to_json().as_bytes()).unwrap();
    assert_eq!(again.output_names(), symbol.output_names());
});
