//! The gradient of `prod` and `nanprod`.

use remx_sdk::prelude::*;

#[derive(Params)]
struct ProductGradient {
    skip_nan: bool,
}

impl ProductGradient {
    fn is_skipped(&self, x: Expr) -> Expr {
        if self.skip_nan { x.ne(x) } else { 0.into() }
    }
}

fn reduced_axes(data: Value, head: Value) -> Vec<usize> {
    let (shape, kept) = (data.shape(), head.shape());
    (0..shape.len()).filter(|&axis| shape[axis] != kept[axis]).collect()
}

/// The product along an axis, by multiplying its halves until one element is left.
fn halved(factors: Value, axis: usize) -> Value {
    let length = factors.shape()[axis];
    if length == 1 {
        return factors;
    }
    let part = |begin: usize, end: usize| {
        op("slice_axis").attr("axis", axis).attr("begin", begin).attr("end", end).call([factors])
    };
    let half = length / 2;
    let product = halved(part(0, half) * part(half, 2 * half), axis);
    if length == 2 * half { product } else { product * part(2 * half, length) }
}

/// The product of the other elements, times `head`, which has kept the reduced axes.
#[operator(name = "_prod_gradient", inputs = ["data", "head"], internal)]
impl Operator for ProductGradient {
    fn types(&self, types: &mut Types) -> Result<()> {
        types.same([In(0), Out(0)])
    }

    /// Zeros are counted apart, so that none is a divisor.
    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (data, head) = (forward.input(0), forward.input(1));
        let factors = map([data], |[x]| x.eq(0).max(self.is_skipped(x)).select(1, x));
        let nonzero_product = match reduced_axes(data, head) {
            axes if axes.is_empty() => factors,
            axes => op("prod").attr("axis", axes).attr("keepdims", true).call([factors]),
        };
        let zeros = map([data], |[x]| x.eq(0)).sum_to(&head.shape());
        let operands = [data, factors, nonzero_product, zeros, head];
        Ok(vec![map(operands, |[x, factor, product, zeros, head]| {
            zeros.gt(x.eq(0)).max(self.is_skipped(x)).select(0, head.mul_no_nan(product / factor))
        })])
    }

    /// The body's own derivative would be wrong where an element is zero.
    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let (data, head) = (g.input(0), g.input(1));
        if data.size() == 0 {
            return Ok(Vec::new());
        }
        let factors = map([data], |[x]| self.is_skipped(x).select(1, x)).cast(head.dtype());
        let product = reduced_axes(data, head).into_iter().fold(factors, halved);
        Ok(g.derive(&differentiate(&[product], &[head], &[data])))
    }
}
