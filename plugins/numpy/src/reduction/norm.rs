//! The norms of vectors and matrices.

use remx_sdk::prelude::*;

use super::axes::Over;
use crate::listing::Unlisted;
use crate::types;
use crate::values::{order_with_last, permuted};

// The values of `flag` that the frontend gives for norms that `ord` cannot name.
const ALL_ELEMENTS: i32 = -2;
const FROBENIUS: i32 = 1;
const NUCLEAR: i32 = 2;

#[derive(Params)]
struct Order {
    #[param(default = 2)]
    ord: f64,
    axis: Option<Vec<i64>>,
    #[param(default = false)]
    keepdims: bool,
    #[param(default = -1)]
    flag: i32,
}

/// The largest element for a positive order, and the smallest for a negative one.
fn extreme(ord: f64) -> &'static str {
    if ord > 0.0 { "max" } else { "min" }
}

fn vector_norm(data: Value, over: &Over, ord: f64) -> Value {
    let working = types::working_float(data.dtype());
    let magnitudes = || map([data.cast(working)], |[x]| x.abs());
    match ord {
        0.0 => over.reduce_as("sum", map([data], |[x]| x.ne(0)), working),
        _ if over.axes.is_empty() => magnitudes(),
        1.0 | 2.0 => {
            let norm = op("norm").attr("ord", ord).attr("out_dtype", working);
            norm.attr("axis", &over.axes).attr("keepdims", true).call([data])
        }
        _ if ord.is_infinite() => over.reduce(extreme(ord), magnitudes()),
        _ => {
            // High powers would leave the range of float32.
            let powers = map([data.cast(DType::F64)], |[x]| x.abs().pow(ord));
            map([over.reduce("sum", powers)], |[sum]| {
                let norm = sum.pow(ord.recip());
                norm.with_derivatives([(sum, norm.eq(0).select(0, norm / (sum * ord)))])
            })
        }
    }
}

impl Order {
    fn matrix_norm(&self, data: Value, over: &Over, axes: [usize; 2]) -> Result<Value> {
        let single = |axis| Over { shape: over.shape.clone(), axes: vec![axis] };
        let singular_values = |operator| {
            // The decomposition takes matrices that are at least as wide as they are high.
            let mut axes = axes;
            axes.sort_by_key(|&axis| over.shape[axis]);
            let data = data.cast(types::working_float(data.dtype()));
            let matrices = permuted(data, &order_with_last(&axes, over.shape.len()));
            let values = op("_npi_svd").call_all([matrices])[1];
            op(operator).attr("axis", -1).attr("keepdims", true).call([values])
        };
        let lines = |[summed, other]: [usize; 2]| {
            single(other).reduce(extreme(self.ord), vector_norm(data, &single(summed), 1.0))
        };
        Ok(match self.ord.abs() {
            _ if self.flag == NUCLEAR => singular_values("sum"),
            2.0 => singular_values(extreme(self.ord)),
            1.0 => lines(axes),
            f64::INFINITY => lines([axes[1], axes[0]]),
            _ => bail!("a matrix has no norm with ord {}", self.ord),
        })
    }
}

#[derive(Params)]
struct Norm(Unlisted<Order>);

/// The norm of order `ord` of the vectors along one `axis`, or of the matrices along two. A `flag`
/// of 1 chooses the Frobenius norm, 2 the nuclear norm, and -2 the length of the flattened array.
#[operator(name = "_npi_norm", outputs = ["output0"])]
impl Operator for Norm {
    fn types(&self, types: &mut Types) -> Result<()> {
        types::from_input(types, &types::as_float)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (order, data) = (&self.0.0, forward.input(0));
        let mut over = Over::new(data, order.axis.as_deref())?;
        if order.axis.is_none() && order.flag != ALL_ELEMENTS {
            over.axes.drain(..over.axes.len().saturating_sub(2));
        }
        let norm = match (order.flag, &over.axes[..]) {
            (ALL_ELEMENTS, _) | (FROBENIUS, [_, _]) => vector_norm(data, &over, 2.0),
            (_, &[rows, columns]) => order.matrix_norm(data, &over, [rows, columns])?,
            (NUCLEAR, _) => bail!("the nuclear norm needs two axes"),
            (_, [_]) => vector_norm(data, &over, order.ord),
            (_, axes) => bail!("axis must name one or two axes, not {}", axes.len()),
        };
        over.finish(norm, order.keepdims, types::as_float(data.dtype()))
    }
}
