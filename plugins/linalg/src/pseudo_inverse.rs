//! The pseudo-inverse.

use remx_sdk::prelude::*;

use crate::algebra::{as_column, as_row, product, split_shape, t, transposed, transposed_if};
use crate::rules::{promoted_from, relate};

/// `u * diag(values) * v` is the matrix, or its transpose if that is wider.
struct Factors {
    u: Value,
    values: Value,
    v: Value,
    /// The reciprocals of the values that are above `rcond` times the largest, and 0 for the rest.
    inverses: Value,
    is_transposed: bool,
}

impl Factors {
    fn new(a: Value, rcond: Value) -> Self {
        let (_, rows, columns) = split_shape(a);
        let factors = op("_npi_svd").call_all([transposed_if(rows > columns, a)]);
        let [u, values, v] = [0, 1, 2].map(|index| factors[index]);
        let largest = op("max").attr("axis", -1).attr("keepdims", true).call([values]);
        let inverses = map([values, largest, as_column(rcond)], |[value, largest, rcond]| {
            let is_kept = value.gt(largest * rcond);
            is_kept / is_kept.select(value, 1)
        });
        Self {
            u,
            values,
            v,
            inverses: inverses.reshape(&values.shape()),
            is_transposed: rows > columns,
        }
    }
}

fn pseudo_inverse(forward: &Forward, rcond: Value) -> Result<Vec<Value>> {
    let out = forward.output_spec(0)?;
    if out.size() == 0 {
        return Ok(vec![Value::full(out.shape(), out.dtype(), 0.0)]);
    }
    let Factors { u, v, inverses, is_transposed, .. } =
        Factors::new(forward.input(0).cast(out.dtype()), rcond);
    let u = u * as_row(inverses);
    Ok(vec![if is_transposed { product(u, v) } else { product(t(v), t(u)) }])
}

/// By divided differences of the inverses, which unlike the gradient of the decomposition are
/// finite where singular values repeat.
fn gradient(g: &Backward, rcond: Value) -> Result<Vec<Value>> {
    let (a, head) = (g.input(0), g.output_grad(0));
    if a.size() == 0 {
        return Ok(Vec::new());
    }
    let Factors { u, values, v, inverses, is_transposed } =
        Factors::new(a.cast(head.dtype()), rcond);
    let rows = product(t(u), transposed_if(!is_transposed, head));
    let inside = product(rows, t(v));
    let operands = [
        inside,
        transposed(inside),
        as_column(values),
        as_row(values),
        as_column(inverses),
        as_row(inverses),
    ];
    let middle = map(operands, |[own, opposite, s, r, f, h]| {
        let is_mixed = f.ne(0).ne(h.ne(0));
        let difference = is_mixed.select((f - h) / is_mixed.select(s - r, 1), -f * h);
        let sum = is_mixed.select((f + h) / is_mixed.select(s + r, 1), f * h);
        (difference * (own + opposite) + sum * (own - opposite)) * 0.5
    });
    let mut total = product(middle, v);
    if split_shape(v).1 < split_shape(v).2 {
        let operands = [total, rows, product(inside, v), as_column(inverses)];
        total = map(operands, |[total, row, within, f]| total + (row - within) * f.square());
    }
    Ok(vec![transposed_if(is_transposed, product(u, total)).cast(a.dtype())])
}

#[derive(Params)]
struct Pinv {
    /// Says that `A` is symmetric, which does not change the result.
    #[param(default = false, name = "hermitian")]
    _hermitian: bool,
}

/// The Moore-Penrose pseudo-inverse of each matrix.
#[operator(
    name = "_npi_pinv",
    inputs = ["A", "rcond: For each matrix, the relative size up to which a singular value is 0."],
)]
impl Operator for Pinv {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        relate(shapes, &[(In(0), "mn"), (Out(0), "nm")])?;
        let (Some(a), Some(rcond)) = (shapes.known(In(0)), shapes.known(In(1))) else {
            return Ok(());
        };
        let batch = &a[..a.len() - 2];
        let mut pairs = rcond.iter().rev().zip(batch.iter().rev().chain(std::iter::repeat(&1)));
        let fits = pairs.all(|(&own, &length)| own == 1 || own == length);
        ensure!(fits, "rcond of shape {} does not fit the batch {}", Tuple(&rcond), Tuple(batch));
        Ok(())
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.require_float(In(1))?;
        promoted_from(types, 1)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        pseudo_inverse(forward, forward.input(1))
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        gradient(g, g.input(1))
    }
}

#[derive(Params)]
struct PinvScalar {
    /// Relative to the largest singular value, the size up to which one counts as 0.
    #[param(default = 1e-15)]
    rcond: f64,
    #[param(flatten)]
    _rest: Pinv,
}

/// The Moore-Penrose pseudo-inverse of each matrix.
#[operator(name = "_npi_pinv_scalar_rcond", inputs = ["A"])]
impl Operator for PinvScalar {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        relate(shapes, &[(In(0), "mn"), (Out(0), "nm")])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        promoted_from(types, 1)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        pseudo_inverse(forward, Value::full(&[1], forward.output_spec(0)?.dtype(), self.rcond))
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        gradient(g, Value::full(&[1], g.output(0).dtype(), self.rcond))
    }
}
