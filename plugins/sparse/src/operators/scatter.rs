//! Arithmetic that leaves what is not stored at zero.

use remx_sdk::prelude::*;
use remx_tensor_spec::Scalar;

use crate::arrays::ROW_SPARSE;
use crate::kernels::valuewise::{self, Pattern};
use crate::kernels::{Kernel, shared_kind};

/// Adds `scalar` to each stored element.
#[operator]
fn _scatter_plus_scalar(operand: &Scalar, data: Expr) -> Expr {
    data + operand.scalar
}

/// Subtracts `scalar` from each stored element.
#[operator]
fn _scatter_minus_scalar(operand: &Scalar, data: Expr) -> Expr {
    data - operand.scalar
}

/// `lhs / rhs`. If `lhs` is row-sparse, only the rows that it stores are divided.
#[operator(shapes = Shapes::all_same)]
fn _scatter_elemwise_div(lhs: Expr, rhs: Expr) -> Expr {
    lhs / rhs
}

register!(|offers| {
    valuewise::kernel(|_, inputs, _| shared_kind(inputs))
        .offer(offers, &["_scatter_plus_scalar", "_scatter_minus_scalar"]);
    let division = Kernel {
        rule: |_, inputs, _| (inputs[0] == ROW_SPARSE).then_some(ROW_SPARSE),
        run: |case, call| Pattern::First.run(case, call),
        in_place: true,
    };
    division.offer(offers, &["_scatter_elemwise_div"]);
});
