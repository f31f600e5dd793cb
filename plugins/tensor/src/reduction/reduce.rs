//! Sums, products and extremes.

use std::marker::PhantomData;

use remx_sdk::prelude::*;

use super::axes::Axes;
use super::fold::fold;

define! {
    /// The sum along the given axes.
    "sum" = Reduced<Sum<false>>, aliases(["sum_axis", "_sparse_sum"]);
    /// The sum along the given axes, in which NaN counts as 0.
    "nansum" = Reduced<Sum<true>>;
    /// The mean along the given axes.
    "mean" = Reduced<Mean>, aliases(["_sparse_mean"]);
    /// The product along the given axes.
    "prod" = Reduced<Product<false>>;
    /// The product along the given axes, in which NaN counts as 1.
    "nanprod" = Reduced<Product<true>>;
    /// The largest element along the given axes.
    "max" = Reduced<Extreme<true>>, aliases(["max_axis"]);
    /// The smallest element along the given axes.
    "min" = Reduced<Extreme<false>>, aliases(["min_axis"]);
}

/// A shape, and for each axis whether it is reduced.
type Over<'a> = (&'a [usize], &'a [bool]);

pub trait Reduction: Send + Sync + 'static {
    const NEEDS_ELEMENTS: bool = false;

    fn compute<T: Number>(data: &[T], over: Over, out: &mut [T]);

    /// `result` and `head`, its gradient, have kept the reduced axes.
    fn gradient(data: Value, result: Value, head: Value) -> Value;
}

#[derive(Params)]
pub struct Reduced<R>(Axes, #[param(skip)] PhantomData<R>);

#[operator]
impl<R: Reduction> Operator for Reduced<R> {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        if let Some(dims) = shapes.dims(In(0)).filter(|dims| R::NEEDS_ELEMENTS && dims.contains(&0))
        {
            let is_empty =
                dims.iter().zip(self.0.reduced(dims.len())?).any(|(&dim, is)| is && dim == 0);
            ensure!(!is_empty, "an empty axis has no largest or smallest element");
        }
        self.0.shapes(shapes)
    }

    fn compute<T: Number>(&self, call: &Call) -> Result<()> {
        let shape = call.shape(In(0));
        let reduced = self.0.reduced(shape.len())?;
        R::compute::<T>(call.input_slice(0), (shape, &reduced), call.output_slice(0));
        Ok(())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let kept = self.0.kept_shape(&g.input(0).shape())?;
        Ok(vec![R::gradient(
            g.input(0),
            g.output(0).reshape(&kept),
            g.output_grad(0).reshape(&kept),
        )])
    }
}

pub fn is_nan<T: Number>(x: T) -> bool {
    x.partial_cmp(&x).is_none()
}

fn store<A, T>(totals: Vec<A>, out: &mut [T], convert: impl Fn(A) -> T) {
    out.iter_mut().zip(totals).for_each(|(out, total)| *out = convert(total));
}

/// Sums in float64 or int64, and divides.
fn sum<T: Number, const SKIP_NAN: bool>(data: &[T], over: Over, out: &mut [T], divisor: usize) {
    if const { T::DTYPE.is_float() } {
        let lift = |x: T| if SKIP_NAN && is_nan(x) { 0.0 } else { x.as_f64() };
        store(fold(data, over, 0.0, lift, |a, b| a + b), out, |sum| T::of(sum / divisor as f64));
    } else {
        let sums = fold(data, over, 0, T::as_i64, i64::wrapping_add);
        store(sums, out, |sum| T::of_i64(sum / divisor.max(1) as i64));
    }
}

pub struct Sum<const SKIP_NAN: bool>;

impl<const SKIP_NAN: bool> Reduction for Sum<SKIP_NAN> {
    fn compute<T: Number>(data: &[T], over: Over, out: &mut [T]) {
        sum::<T, SKIP_NAN>(data, over, out, 1);
    }

    fn gradient(data: Value, _: Value, head: Value) -> Value {
        map([data, head], |[x, head]| if SKIP_NAN { x.eq(x).select(head, 0) } else { head })
    }
}

pub struct Mean;

impl Reduction for Mean {
    fn compute<T: Number>(data: &[T], over: Over, out: &mut [T]) {
        sum::<T, false>(data, over, out, data.len() / out.len().max(1));
    }

    fn gradient(data: Value, _: Value, head: Value) -> Value {
        let count = (data.size() / head.size().max(1)) as f64;
        map([data, head], |[_, head]| head / count)
    }
}

pub struct Product<const SKIP_NAN: bool>;

impl<const SKIP_NAN: bool> Reduction for Product<SKIP_NAN> {
    fn compute<T: Number>(data: &[T], over: Over, out: &mut [T]) {
        if const { T::DTYPE.is_float() } {
            let lift = |x: T| if SKIP_NAN && is_nan(x) { 1.0 } else { x.as_f64() };
            store(fold(data, over, 1.0, lift, |a, b| a * b), out, T::of);
        } else {
            store(fold(data, over, 1, T::as_i64, i64::wrapping_mul), out, T::of_i64);
        }
    }

    /// The product of the other elements. Zeros are counted apart, so that none is a divisor.
    fn gradient(data: Value, _: Value, head: Value) -> Value {
        let (shape, kept) = (data.shape(), head.shape());
        let is_skipped = |x: Expr| if SKIP_NAN { x.ne(x) } else { 0.into() };
        let factors = map([data], |[x]| x.eq(0).max(is_skipped(x)).select(1, x));
        let axes: Vec<usize> = (0..shape.len()).filter(|&axis| shape[axis] != kept[axis]).collect();
        let nonzero_product = match axes.is_empty() {
            true => factors,
            false => op("prod").attr("axis", axes).attr("keepdims", true).call([factors]),
        };
        let zeros = map([data], |[x]| x.eq(0)).sum_to(&kept);
        map([data, factors, nonzero_product, zeros, head], |[x, factor, product, zeros, head]| {
            zeros.gt(x.eq(0)).max(is_skipped(x)).select(0, product / factor * head)
        })
    }
}

pub struct Extreme<const MAX: bool>;

impl<const MAX: bool> Reduction for Extreme<MAX> {
    const NEEDS_ELEMENTS: bool = true;

    fn compute<T: Number>(data: &[T], over: Over, out: &mut [T]) {
        let worst = T::of(if MAX { f64::NEG_INFINITY } else { f64::INFINITY });
        let better = |a: T, b: T| if (if MAX { a > b } else { a < b }) | is_nan(a) { a } else { b };
        out.copy_from_slice(&fold(data, over, worst, |x| x, better));
    }

    /// As in MXNet (broadcast_reduce_op.h), each of several equal extremes gets the whole gradient.
    fn gradient(data: Value, result: Value, head: Value) -> Value {
        map([data, result, head], |[x, result, head]| x.eq(result).select(head, 0))
    }
}

#[cfg(test)]
mod tests {
    use remx_sdk::DType;
    use remx_sdk::testing::Case;

    #[test]
    fn totals_are_wider_than_the_elements() {
        let mean =
            |dtype| Case::new("mean").input_as(dtype, &[1024], &[96; 1024]).run().unwrap()[0][0];
        assert_eq!([DType::F16, DType::U8].map(mean), [96.0; 2]);
        let sum = Case::new("sum").input(&[3], &[1e9f32, 1.0, -1e9]).run().unwrap();
        assert_eq!(sum[0][0], 1.0);
    }

    #[test]
    fn nan_is_the_extreme_wherever_it_stands() {
        for (name, place) in
            ["max", "min"].into_iter().flat_map(|name| [(name, 0), (name, 17), (name, 39)])
        {
            let mut data = [1.0f32; 40];
            data[place] = f32::NAN;
            assert!(Case::new(name).input(&[40], &data).run().unwrap()[0][0].is_nan());
        }
    }
}
