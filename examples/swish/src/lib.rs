//! After `mx.library.load("/path/to/libswish.so")` this is `mx.nd.swish` and `mx.sym.swish`.

use remx_sdk::prelude::*;

plugin!();

/// The sigmoid-weighted linear unit, `x * sigmoid(x)`.
#[operator]
fn swish(data: Expr) -> Expr {
    data * data.sigmoid()
}
