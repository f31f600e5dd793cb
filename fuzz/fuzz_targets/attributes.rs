//! The input is an operator's name, and then a line of `key=value` for each attribute.

#![no_main]

use remx_fuzz::{accepted, load_plugins};
use remx_runtime::symbol::{Known, Symbol};
use remx_sdk::params::ParamValue;
use remx_sdk::{DType, Device};

/// What is parsed can be written for another operator, and means the same there.
fn round_trip<T: ParamValue>(text: &str) {
    if let Some(written) = T::parse(text).map(|value| value.to_attr()) {
        assert_eq!(T::parse(&written).map(|value| value.to_attr()), Some(written));
    }
}

libfuzzer_sys::fuzz_target!(init: load_plugins(), |text: &str| {
    let (name, lines) = text.split_once('\n').unwrap_or((text, ""));
    let attrs: Vec<_> = lines.lines().filter_map(|line| line.split_once('=')).collect();
    for (_, value) in &attrs {
        round_trip::<bool>(value);
        round_trip::<Option<f32>>(value);
        round_trip::<DType>(value);
        round_trip::<Device>(value);
        round_trip::<Vec<usize>>(value);
        round_trip::<Vec<Option<i64>>>(value);
        round_trip::<Option<Vec<f64>>>(value);
    }
    let Some(slot) = accepted(remx_runtime::operator::by_name(name)) else { return };
    let composed = Symbol::atomic(slot, &attrs).and_then(|op| op.compose(Some("op"), None, &[]));
    if let Some(listing) = accepted(composed.and_then(|symbol| symbol.listing().complete())) {
        accepted(listing.infer_shapes(Known::ByPosition(vec![])));
        accepted(listing.infer_types(Known::ByPosition(vec![])));
    }
});
