//! The Cholesky factor of a positive definite matrix, and the inverse from that factor.

use remx_sdk::params::{Attrs, ParamInfo};
use remx_sdk::prelude::*;

use crate::algebra::{mirrored, product, t, transposed, transposed_if, triangle};
use crate::batch::each_matrix;
use crate::routines::{Triangle, cholesky, cholesky_inverse};
use crate::rules::{floats, floats_from_any, square};
use crate::triangular::divided;

/// MXNet reads this parameter, but does not list it.
struct Side {
    lower: bool,
}

impl Params for Side {
    fn parse(attrs: &mut Attrs) -> Result<Self> {
        Ok(Self { lower: attrs.parse("lower", Some("true"))? })
    }

    fn describe(_: &mut Vec<ParamInfo>) {}
}

#[derive(Params)]
struct Potrf(Side);

register!(|offers| {
    let doc = "The lower triangular `L` for which `A` is `L` times its transpose. Only the lower \
               triangle of `A` is read, and a matrix that is not positive definite is an error.";
    let define = |name| Definition::new(name).doc(doc).inputs(["A"]);
    offers.operator::<Potrf>(define("_linalg_potrf").aliases(["linalg_potrf"]));
    offers.operator::<Potrf>(define("_npi_cholesky"));
});

#[operator]
impl Operator for Potrf {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        square(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        floats_from_any(types)
    }

    fn compute(&self, call: &Call) -> Result<()> {
        each_matrix(call, &|item| {
            cholesky(item.inputs[0], item.rows, self.0.lower, item.outputs[0])
        })
    }

    /// The symmetric form of the gradient, as in Seeger et al., arXiv:1710.08717.
    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let [factor, head] =
            [g.output(0), g.output_grad(0)].map(|x| transposed_if(!self.0.lower, x));
        let left = Triangle { lower: true, transpose: true, rightside: false };
        let right = Triangle { lower: true, transpose: false, rightside: true };
        let middle = mirrored(product(t(factor), head));
        Ok(vec![divided(divided(middle, factor, left), factor, right) * 0.5])
    }
}

#[derive(Params)]
struct Potri(Side);

/// The inverse of the matrix whose Cholesky factor is `A`.
#[operator(name = "_linalg_potri", aliases = ["linalg_potri"], inputs = ["A"])]
impl Operator for Potri {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        square(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        floats(types)
    }

    fn compute(&self, call: &Call) -> Result<()> {
        each_matrix(call, &|item| {
            cholesky_inverse(item.inputs[0], item.rows, self.0.lower, item.outputs[0])
        })
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let (lower, inverse) = (self.0.lower, g.output(0));
        let head = map([g.output_grad(0), transposed(g.output_grad(0))], |[a, b]| -(a + b));
        let both = if lower { product(inverse, head) } else { product(head, inverse) };
        let side = Triangle { lower, transpose: true, rightside: lower };
        Ok(vec![triangle(divided(both, g.input(0), side), lower)])
    }
}
