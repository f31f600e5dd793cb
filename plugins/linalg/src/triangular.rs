//! Products with a triangular matrix, and with its inverse.

use remx_sdk::prelude::*;

use crate::algebra::{Factor, product, scaled, t, triangle};
use crate::batch::each_matrix;
use crate::routines::{Triangle, solve_triangular};
use crate::rules::{floats, relate};

#[derive(Params)]
struct Triangular {
    /// Uses the transpose of `A`.
    #[param(default = false)]
    transpose: bool,
    /// Puts `A` to the right of `B`.
    #[param(default = false)]
    rightside: bool,
    /// Reads the lower triangle of `A`, and not the upper.
    #[param(default = true)]
    lower: bool,
    /// Scales the result.
    #[param(default = 1)]
    alpha: f64,
}

impl Triangular {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let other = if self.rightside { "mn" } else { "nm" };
        relate(shapes, &[(In(0), "nn"), (In(1), other), (Out(0), other)])
    }

    fn triangle(&self) -> Triangle {
        Triangle { lower: self.lower, transpose: self.transpose, rightside: self.rightside }
    }
}

/// The product of `b` and the inverse of a triangle of `a`.
pub fn divided(b: Value, a: Value, triangle: Triangle) -> Value {
    let call = op("_linalg_trsm").attr("lower", triangle.lower);
    call.attr("transpose", triangle.transpose).attr("rightside", triangle.rightside).call([a, b])
}

#[derive(Params)]
struct Trmm(Triangular);

/// The matrix product `alpha * A * B`, where `A` is triangular.
#[operator(name = "_linalg_trmm", aliases = ["linalg_trmm"], inputs = ["A", "B"])]
impl Operator for Trmm {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.0.shapes(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        floats(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let Triangular { transpose, rightside, lower, alpha } = self.0;
        let (matrix, b) = (triangle(forward.input(0), lower), forward.input(1));
        let a = Factor { matrix, transpose };
        Ok(vec![scaled(if rightside { product(b, a) } else { product(a, b) }, alpha)])
    }
}

#[derive(Params)]
struct Trsm(Triangular);

/// Solves `A * X = alpha * B`, where `A` is triangular. A zero on its diagonal gives infinities.
#[operator(name = "_linalg_trsm", aliases = ["linalg_trsm"], inputs = ["A", "B"])]
impl Operator for Trsm {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.0.shapes(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        floats(types)
    }

    fn compute(&self, call: &Call) -> Result<()> {
        each_matrix(call, &|item| {
            let out = &mut *item.outputs[0];
            out.iter_mut().zip(item.inputs[1]).for_each(|(out, b)| *out = self.0.alpha * b);
            solve_triangular(item.inputs[0], item.rows, self.0.triangle(), out);
            Ok(())
        })
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let Triangular { transpose, rightside, lower, alpha } = self.0;
        let adjoint = Triangle { transpose: !transpose, ..self.0.triangle() };
        let (head, x) = (divided(g.output_grad(0), g.input(0), adjoint), g.output(0));
        let full = match (rightside, transpose) {
            (false, false) => product(head, t(x)),
            (false, true) => product(x, t(head)),
            (true, false) => product(t(x), head),
            (true, true) => product(t(head), x),
        };
        Ok(vec![triangle(-full, lower), scaled(head, alpha)])
    }
}
