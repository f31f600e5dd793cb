//! Inverses, linear systems and determinants, by Gaussian elimination.

use remx_sdk::prelude::*;

use crate::algebra::{as_column, per_matrix, permuted, product, t, transposed};
use crate::batch::each_matrix;
use crate::routines::{Lu, singular};
use crate::rules::{floats, floats_from_any, promoted, relate, square, square_to_numbers};

/// The lenient kind gives zeros for a singular matrix.
#[derive(Params)]
struct Inverse<const IS_LENIENT: bool>;

register!(|offers| {
    let doc = "The inverse of each square matrix. A singular one is an error.";
    let inverse = Definition::new("_linalg_inverse").aliases(["_npi_inv", "linalg_inverse"]);
    offers.operator::<Inverse<false>>(inverse.doc(doc).inputs(["A"]));
    offers.operator::<Inverse<true>>(Definition::new("_linalg_inverse_or_zero").internal());
});

#[operator]
impl<const IS_LENIENT: bool> Operator for Inverse<IS_LENIENT> {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        square(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        floats_from_any(types)
    }

    fn compute(&self, call: &Call) -> Result<()> {
        each_matrix(call, &|item| {
            match Lu::of(item.inputs[0], item.rows) {
                Some(lu) => lu.invert(item.outputs[0]),
                None if IS_LENIENT => item.outputs[0].fill(0.0),
                None => bail!("A is singular"),
            }
            Ok(())
        })
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(vec![-product(t(g.output(0)), product(g.output_grad(0), t(g.output(0))))])
    }
}

/// The sign of a determinant, and the logarithm of its magnitude.
fn log_determinant(a: &[f64], n: usize) -> (f64, f64) {
    if n == 0 {
        return (1.0, 0.0);
    }
    Lu::of(a, n).map_or((0.0, f64::NEG_INFINITY), |lu| lu.log_determinant())
}

/// The gradient of a matrix, from that of its determinant's logarithm.
fn log_determinant_gradient(a: Value, head: Value) -> Value {
    transposed(op("_linalg_inverse_or_zero").call([a])) * per_matrix(head, a)
}

#[derive(Params)]
struct Det;

/// The determinant of each square matrix.
#[operator(
    name = "_linalg_det",
    aliases = ["_npi_det", "linalg_det"],
    inputs = ["A"],
    outputs = ["output0"],
)]
impl Operator for Det {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        square_to_numbers(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        floats_from_any(types)
    }

    fn compute(&self, call: &Call) -> Result<()> {
        each_matrix(call, &|item| {
            let (sign, logarithm) = log_determinant(item.inputs[0], item.rows);
            item.outputs[0][0] = sign * logarithm.exp();
            Ok(())
        })
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let (a, head) = (g.input(0), g.output_grad(0));
        let regular = log_determinant_gradient(a, head * g.output(0));
        let operands = [regular, op("_linalg_singular_cofactors").call([a]), per_matrix(head, a)];
        Ok(vec![map(operands, |[regular, cofactor, head]| regular + cofactor * head)])
    }
}

#[derive(Params)]
struct SingularCofactors;

/// The derivative of a singular matrix's determinant, and zeros for any other matrix.
#[operator(name = "_linalg_singular_cofactors", internal)]
impl Operator for SingularCofactors {
    fn types(&self, types: &mut Types) -> Result<()> {
        floats(types)
    }

    /// In the bases of the singular vectors only the cofactor of the last, vanishing value is left.
    fn compute(&self, call: &Call) -> Result<()> {
        each_matrix(call, &|item| {
            let (a, n, out) = (item.inputs[0], item.rows, &mut *item.outputs[0]);
            if Lu::of(a, n).is_some() {
                out.fill(0.0);
                return Ok(());
            }
            let [mut left, mut values, mut right] =
                [n * n, n, n * n].map(|size| scratch::filled(0.0, size));
            singular(a, &mut left, &mut values, &mut right)?;
            let sign = log_determinant(&left, n).0 * log_determinant(&right, n).0;
            let cofactor = sign * values[..n - 1].iter().product::<f64>();
            for (index, out) in out.iter_mut().enumerate() {
                *out = cofactor * left[index / n * n + n - 1] * right[(n - 1) * n + index % n];
            }
            Ok(())
        })
    }

    fn backward(&self, call: &Call) -> Result<()> {
        each_matrix(call, &|item| {
            let is_regular = Lu::of(item.inputs[1], item.rows).is_some();
            ensure!(
                is_regular,
                "the second derivative of det is not implemented for a singular matrix"
            );
            item.outputs[0].fill(0.0);
            Ok(())
        })
    }

    fn backward_gradient(&self, _: &Backward) -> Result<Vec<Value>> {
        Ok(Vec::new())
    }
}

#[derive(Params)]
struct Slogdet;

/// The sign of each square matrix's determinant, and the logarithm of its magnitude. A singular
/// matrix gives 0 and minus infinity, and its gradient is zero.
#[operator(
    name = "_linalg_slogdet",
    aliases = ["_npi_slogdet", "linalg_slogdet"],
    inputs = ["A"],
    outputs = ["output0", "output1"],
)]
impl Operator for Slogdet {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        square_to_numbers(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        floats_from_any(types)
    }

    fn compute(&self, call: &Call) -> Result<()> {
        each_matrix(call, &|item| {
            (item.outputs[0][0], item.outputs[1][0]) = log_determinant(item.inputs[0], item.rows);
            Ok(())
        })
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(vec![log_determinant_gradient(g.input(0), g.output_grad(1))])
    }
}

#[derive(Params)]
struct Solve;

/// Solves `A * X = B` for each square matrix. `B` holds vectors if it has one dimension fewer.
#[operator(name = "_npi_solve", inputs = ["A", "B"])]
impl Operator for Solve {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.same([In(1), Out(0)])?;
        let (Some(a), Some(b)) = (shapes.dims(In(0)), shapes.dims(In(1))) else { return Ok(()) };
        let other = if b.len() < a.len() { "n" } else { "nk" };
        relate(shapes, &[(In(0), "nn"), (In(1), other), (Out(0), other)])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        promoted(types)
    }

    fn compute(&self, call: &Call) -> Result<()> {
        each_matrix(call, &|item| {
            let lu = Lu::of(item.inputs[0], item.rows).ok_or_else(|| error!("A is singular"))?;
            lu.solve(item.inputs[1], item.outputs[0]);
            Ok(())
        })
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let (a, b) = (g.input(0), g.input(1));
        let head = op("_npi_solve").call([transposed(a), g.output_grad(0)]);
        let holds_vectors = b.shape().len() < a.shape().len();
        let [left, x] = [head, g.output(0)].map(|v| if holds_vectors { as_column(v) } else { v });
        Ok(vec![(-product(left, t(x))).cast(a.dtype()), head.cast(b.dtype())])
    }
}

/// The side of the square matrix whose rows are the first `split` axes of `a`.
fn matrix_side(shape: &[usize], split: usize) -> Result<usize> {
    let size = |dims: &[usize]| dims.iter().try_fold(1, |size: usize, &dim| size.checked_mul(dim));
    let (rows, columns) = shape.split_at(split);
    size(rows).filter(|&side| Some(side) == size(columns)).ok_or_else(|| {
        error!(
            "a must be square, but its axes {} and {} differ in size",
            Tuple(rows),
            Tuple(columns)
        )
    })
}

#[derive(Params)]
struct Tensorinv {
    /// How many leading axes make up the rows.
    #[param(default = 2, min = 1)]
    ind: usize,
}

/// The inverse of a tensor that is read as one square matrix, with respect to `tensordot`.
#[operator(name = "_npi_tensorinv", inputs = ["a"])]
impl Operator for Tensorinv {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let Some(mut shape) = shapes.known(In(0)) else { return Ok(()) };
        ensure!(!shape.is_empty(), "a must have at least one dimension");
        let split = self.ind.min(shape.len());
        matrix_side(&shape, split)?;
        shape.rotate_left(split);
        shapes.set(Out(0), shape)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        promoted(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (a, out) = (forward.input(0), forward.output_spec(0)?);
        let matrix = a.cast(out.dtype()).reshape(&[a.size().isqrt(); 2]);
        Ok(vec![op("_linalg_inverse").call([matrix]).reshape(out.shape())])
    }
}

#[derive(Params)]
struct Tensorsolve {
    /// Axes of `a` that are first moved to its end.
    #[param(type_info = "Shape(tuple), optional, default=[]")]
    a_axes: Option<Vec<i64>>,
}

impl Tensorsolve {
    fn order(&self, rank: usize) -> Result<Vec<usize>> {
        let mut order: Vec<usize> = (0..rank).collect();
        for &axis in self.a_axes.iter().flatten() {
            let axis = axis_index(axis, rank).map_err(|error| error.within("a_axes"))?;
            order.retain(|&other| other != axis);
            order.push(axis);
        }
        Ok(order)
    }
}

/// Solves `tensordot(a, x, x.ndim) = b`.
#[operator(name = "_npi_tensorsolve", inputs = ["a", "b"])]
impl Operator for Tensorsolve {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let (Some(a), Some(b)) = (shapes.known(In(0)), shapes.known(In(1))) else { return Ok(()) };
        let a: Vec<usize> = self.order(a.len())?.into_iter().map(|axis| a[axis]).collect();
        // NumPy takes `a.shape[b.ndim - a.ndim:]` for x, whichever has more dimensions.
        let split = b.len().checked_sub(a.len()).map_or(b.len(), |extra| extra.min(a.len()));
        let side = matrix_side(&a, split)?;
        let size = b.iter().fold(1, |size: usize, &dim| size.saturating_mul(dim));
        ensure!(size == side, "b must have {side} elements, but has shape {}", Tuple(&b));
        shapes.set(Out(0), a[split..].to_vec())
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        promoted(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (a, b) = (forward.input(0), forward.input(1));
        let matrix = permuted(a, &self.order(a.shape().len())?).reshape(&[b.size(); 2]);
        let x = op("_npi_solve").call([matrix, b.reshape(&[b.size()])]);
        Ok(vec![x.reshape(forward.output_spec(0)?.shape())])
    }
}
