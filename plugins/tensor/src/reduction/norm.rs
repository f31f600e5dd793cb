//! `norm`.

use std::sync::atomic::{AtomicBool, Ordering};

use remx_sdk::prelude::*;

use super::axes::Axes;
use super::fold::fold;
use crate::dtypes;

#[derive(Params)]
struct Norm {
    /// 1 for the sum of absolute values, 2 for the root of the sum of squares.
    #[param(default = 2, min = 1, max = 2)]
    ord: i32,
    /// The axes to reduce. Without any, all are.
    axis: Option<Vec<i64>>,
    /// The type of the result, if not that of the input.
    #[param(type_info = dtypes::NORM)]
    out_dtype: Option<DType>,
    /// Keeps the reduced axes, with length 1.
    #[param(default = false)]
    keepdims: bool,
}

impl Norm {
    fn axes(&self) -> Axes {
        Axes { axis: self.axis.clone(), keepdims: self.keepdims, exclude: false }
    }
}

/// The L1 or L2 norm of the elements along the given axes.
#[operator(name = "norm", aliases = ["_sparse_norm"])]
impl Operator for Norm {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.axes().shapes(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        match self.out_dtype {
            Some(dtype) => types.set(Out(0), dtype),
            None => types.all_same(),
        }
    }

    fn compute<T: Number>(&self, call: &Call) -> Result<()> {
        let over = (call, &self.axes().reduced(call.shape(In(0)).len())?[..]);
        let magnitude = |x: T| x.as_f64().abs();
        if self.ord == 1 {
            fold(over, 0.0, magnitude, |a, b| a + b, |sum| sum);
            return Ok(());
        }
        let left_range = AtomicBool::new(false);
        let root = |sum: f64| {
            // Only the squares of float64 can leave the range of float64.
            if T::DTYPE == DType::F64 && (sum < 1e-280 || sum == f64::INFINITY) {
                left_range.store(true, Ordering::Relaxed);
            }
            sum.sqrt()
        };
        fold(over, 0.0, |x: T| x.as_f64() * x.as_f64(), |a, b| a + b, root);
        if left_range.into_inner() {
            fold(over, 0.0, |x: f64| x.abs(), f64::hypot, |norm| norm);
        }
        Ok(())
    }

    fn lower(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (data, out) = (forward.input(0), forward.output_spec(0)?);
        let kept = self.axes().kept_shape(&data.shape())?;
        let wide = data.cast(if data.dtype() == DType::F64 { DType::F64 } else { DType::F32 });
        let norm = match self.ord {
            1 => map([wide], |[x]| x.abs()).sum_to(&kept),
            _ => map([(wide * wide).sum_to(&kept)], |[sum]| {
                sum.sqrt().with_derivatives([(sum, sum.select(0.5 / sum.sqrt(), 0))])
            }),
        };
        Ok(vec![norm.reshape(out.shape()).cast(out.dtype())])
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let kept = self.axes().kept_shape(&g.input(0).shape())?;
        let operands = [g.input(0), g.output(0).reshape(&kept), g.output_grad(0).reshape(&kept)];
        Ok(vec![map(operands, |[x, norm, head]| {
            let derivative = if self.ord == 1 { x.sign() } else { x / norm.eq(0).select(1, norm) };
            head.mul_no_nan(derivative)
        })])
    }
}

#[cfg(test)]
mod tests {
    use remx_sdk::testing::Case;

    #[test]
    fn squares_neither_overflow_nor_vanish() {
        for scale in [1e-200, 1.0, 1e200] {
            let norm =
                Case::new("norm").input(&[2], &[3.0 * scale, -4.0 * scale]).run().unwrap()[0][0];
            assert!((norm / scale - 5.0).abs() < 1e-12, "{norm}");
        }
    }
}
