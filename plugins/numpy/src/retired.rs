//! What MXNet 1.6's frontend calls, and the models that it saved hold.
//!
//! Later frontends have functions of these names, which a listed operator would replace.

use remx_sdk::prelude::*;
use remx_sdk::role::UNLISTED;

use crate::layout::reshape::{Target, stretch};

/// Zeros of the input's shape and type.
#[operator(name = "_np_zeros_like", role = UNLISTED)]
fn zeros_like(a: Value) -> Value {
    op("zeros_like").call([a])
}

/// Ones of the input's shape and type.
#[operator(name = "_np_ones_like", role = UNLISTED)]
fn ones_like(a: Value) -> Value {
    op("ones_like").call([a])
}

/// Stretches axes of length 1, and adds axes in front, to give `shape`.
#[operator(name = "_np_broadcast_to", role = UNLISTED)]
fn broadcast_to(target: &Target, array: Value) -> Result<Value> {
    stretch(target, array)
}

/// The data in a random order along its first axis.
#[operator(name = "_np__random_shuffle", role = UNLISTED)]
fn shuffle(data: Value) -> Value {
    op("_shuffle").call([data])
}
