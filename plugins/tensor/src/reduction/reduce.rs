//! Sums, products and extremes.

use std::marker::PhantomData;

use remx_sdk::prelude::*;
use remx_tensor_spec::promotion::promoted;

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
    /// As `sum`, in the type that the caller states.
    "_sum_as" = Reduced<Sum<false>, true>, internal();
    /// As `mean`, in the type that the caller states.
    "_mean_as" = Reduced<Mean, true>, internal();
    /// As `prod`, in the type that the caller states.
    "_prod_as" = Reduced<Product<false>, true>, internal();
}

/// A call, and for each axis of its input whether it is reduced.
type Over<'a> = (&'a Call<'a>, &'a [bool]);

pub trait Reduction: Send + Sync + 'static {
    const NAME: &str;
    const NEEDS_ELEMENTS: bool = false;

    fn compute<T: Number>(over: Over);

    /// `result` and `head`, its gradient, have kept the reduced axes.
    fn gradient(data: Value, result: Value, head: Value) -> Value;
}

#[derive(Params)]
pub struct Reduced<R, const CONVERTS: bool = false>(Axes, #[param(skip)] PhantomData<R>);

#[operator]
impl<R: Reduction, const CONVERTS: bool> Operator for Reduced<R, CONVERTS> {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        if let Some(dims) = shapes.dims(In(0)).filter(|dims| R::NEEDS_ELEMENTS && dims.contains(&0))
        {
            let is_empty =
                dims.iter().zip(self.0.reduced(dims.len())?).any(|(&dim, is)| is && dim == 0);
            ensure!(!is_empty, "an empty axis has no largest or smallest element");
        }
        self.0.shapes(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        if CONVERTS { Ok(()) } else { types.all_same() }
    }

    fn compute<T: Number>(&self, call: &Call) -> Result<()> {
        R::compute::<T>((call, &self.0.reduced(call.shape(In(0)).len())?));
        Ok(())
    }

    fn lower(&self, forward: &Forward) -> Result<Vec<Value>> {
        if !CONVERTS {
            return Ok(Vec::new());
        }
        let (data, dtype) = (forward.input(0), forward.output_spec(0)?.dtype());
        let working = if dtype.is_float() { promoted(data.dtype(), dtype) } else { dtype };
        let call = op(R::NAME).attr("axis", &self.0.axis).attr("keepdims", self.0.keepdims);
        Ok(vec![call.attr("exclude", self.0.exclude).call([data.cast(working)]).cast(dtype)])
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

/// The larger one or else the smaller one, and NaN if either is.
#[inline(always)]
pub fn better<T: Number, const MAX: bool>(a: T, b: T) -> T {
    let is_ahead = if MAX { a > b } else { a < b };
    let best = if is_ahead { a } else { b };
    // With plain `a` here, the compiler would join the two tests into a branch on the data.
    if is_nan(a) { a + b } else { best }
}

fn gives_floats((call, _): Over) -> bool {
    call.dtype(Out(0)).is_float()
}

/// Sums in float64 or int64, and divides.
fn sum<T: Number, const SKIP_NAN: bool>(over: Over, divisor: usize) {
    if gives_floats(over) {
        let lift = |x: T| if SKIP_NAN && is_nan(x) { 0.0 } else { x.as_f64() };
        fold(over, 0.0, lift, |a, b| a + b, |sum| sum / divisor as f64);
    } else {
        integer_sum::<T>(over, divisor);
    }
}

fn integer_sum<T: Number>(over: Over, divisor: usize) {
    fold(over, 0, T::as_i64, i64::wrapping_add, |sum| sum / divisor.max(1) as i64);
}

pub struct Sum<const SKIP_NAN: bool>;

impl<const SKIP_NAN: bool> Reduction for Sum<SKIP_NAN> {
    const NAME: &str = if SKIP_NAN { "nansum" } else { "sum" };

    fn compute<T: Number>(over: Over) {
        sum::<T, SKIP_NAN>(over, 1);
    }

    fn gradient(data: Value, _: Value, head: Value) -> Value {
        map([data, head], |[x, head]| if SKIP_NAN { x.eq(x).select(head, 0) } else { head })
    }
}

pub struct Mean;

impl Reduction for Mean {
    const NAME: &str = "mean";

    fn compute<T: Number>(over: Over) {
        sum::<T, false>(over, over.0.size(In(0)) / over.0.size(Out(0)).max(1));
    }

    fn gradient(data: Value, _: Value, head: Value) -> Value {
        let count = (data.size() / head.size().max(1)) as f64;
        map([data, head], |[_, head]| head / count)
    }
}

pub struct Product<const SKIP_NAN: bool>;

impl<const SKIP_NAN: bool> Reduction for Product<SKIP_NAN> {
    const NAME: &str = if SKIP_NAN { "nanprod" } else { "prod" };

    fn compute<T: Number>(over: Over) {
        if gives_floats(over) {
            let lift = |x: T| if SKIP_NAN && is_nan(x) { 1.0 } else { x.as_f64() };
            fold(over, 1.0, lift, |a, b| a * b, |product| product);
        } else {
            fold(over, 1, T::as_i64, i64::wrapping_mul, |product| product);
        }
    }

    fn gradient(data: Value, _: Value, head: Value) -> Value {
        op("_prod_gradient").attr("skip_nan", SKIP_NAN).call([data, head])
    }
}

pub struct Extreme<const MAX: bool>;

impl<const MAX: bool> Reduction for Extreme<MAX> {
    const NAME: &str = if MAX { "max" } else { "min" };
    const NEEDS_ELEMENTS: bool = true;

    fn compute<T: Number>(over: Over) {
        let worst = T::of(if MAX { f64::NEG_INFINITY } else { f64::INFINITY });
        fold(over, worst, |x| x, |best, x| better::<T, MAX>(x, best), |best| best);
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
