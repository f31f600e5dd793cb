//! `polyval`.

use remx_sdk::prelude::*;

use crate::values::{arange, flat, narrowed};

#[derive(Params)]
struct Polyval;

/// The value of a polynomial at each element of `x`.
#[operator(name = "_npi_polyval", inputs = ["p: The coefficients, from the highest power down.", "x"], dispatch = Out(0))]
impl Operator for Polyval {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.rank(In(0), 1).map_err(|error| error.with_kind(remx_sdk::ErrorKind::VALUE))?;
        shapes.same([In(1), Out(0)])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        crate::types::joint(types)
    }

    fn compute<T: Number>(&self, call: &Call) -> Result<()> {
        const PIECE: usize = 1024;
        let [coefficients, points] = [0, 1].map(|index| call.input_slice::<T>(index));
        let (first, rest) =
            coefficients.split_first().map_or((T::zero(), &[][..]), |(a, b)| (*a, b));
        parallel::rows(call.output_slice(0), PIECE, PIECE * rest.len(), |piece, out: &mut [T]| {
            out.fill(first);
            for &coefficient in rest {
                for (out, &x) in out.iter_mut().zip(&points[piece * PIECE..]) {
                    *out = *out * x + coefficient;
                }
            }
        });
        Ok(())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let head = g.output_grad(0);
        let [p, x] = [0, 1].map(|index| g.input(index).cast(head.dtype()));
        let Some(degree) = p.size().checked_sub(1) else { return Ok(Vec::new()) };
        let powers = degree as f64 - arange(degree + 1, DType::F32);
        let operands = [flat(x), flat(head), powers.reshape(&[degree + 1, 1])];
        let terms = map(operands, |[x, head, power]| head * x.pow(power));
        let derivative = narrowed(p * powers, 0, 0, degree);
        Ok(vec![
            flat(terms.sum_to(&[degree + 1, 1])).cast(g.input(0).dtype()),
            (op("_npi_polyval").call([derivative, x]) * head).cast(g.input(1).dtype()),
        ])
    }
}
