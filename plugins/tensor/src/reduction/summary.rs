//! Facts about whole arrays.

use remx_sdk::prelude::*;
use remx_tensor_spec::elements::{Elements, pieces};

use super::reduce::is_nan;

define! {
    /// The input's shape, as a vector of int64.
    "shape_array" = Extent<false>, aliases(["_npx_shape_array"]);
    /// The input's number of elements, as one int64.
    "size_array" = Extent<true>;
}

#[derive(Params)]
struct Extent<const FLAT: bool>;

#[operator(zero_gradient)]
impl<const FLAT: bool> Operator for Extent<FLAT> {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let length = if FLAT { Some(1) } else { shapes.dims(In(0)).map(|dims| dims.len()) };
        length.map_or(Ok(()), |length| shapes.set(Out(0), [length]))
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.set(Out(0), DType::I64)
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let dims = if FLAT { &[call.size(In(0))] } else { call.shape(In(0)) };
        call.output_slice(0).iter_mut().zip(dims).for_each(|(out, &dim)| *out = dim as i64);
        Ok(())
    }
}

#[derive(Params)]
struct AllClose {
    /// The tolerance in proportion to `b`.
    #[param(default = 1e-5)]
    rtol: f32,
    /// The absolute tolerance.
    #[param(default = 1e-8)]
    atol: f32,
    /// Counts NaN as close to NaN.
    #[param(default = true)]
    equal_nan: bool,
}

/// 1 if `abs(a - b) <= atol + rtol * abs(b)` for all elements, else 0.
#[operator(name = "_contrib_allclose", inputs = ["a", "b"], zero_gradient)]
impl Operator for AllClose {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.same([In(0), In(1)])?;
        // As in MXNet (allclose_op-inl.h), the result is a scalar even outside NumPy mode.
        shapes.rank(Out(0), 0).map(drop)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.same([In(0), In(1)])?;
        types.set(Out(0), DType::U8)
    }

    fn compute<T: Number>(&self, call: &Call) -> Result<()> {
        let is_close = |(&a, &b): (&T, &T)| {
            let distance = (a.as_f64() - b.as_f64()).abs();
            let tolerance = f64::from(self.atol) + f64::from(self.rtol) * b.as_f64().abs();
            let both_nan = self.equal_nan && is_nan(a) && is_nan(b);
            a == b || both_nan || (distance.is_finite() && distance <= tolerance)
        };
        let [mut a, mut b] = [0, 1].map(|input| Elements::of(call, input).reader());
        let all = pieces(0..call.size(In(0)))
            .all(|piece| a.read(piece.clone()).iter().zip(b.read(piece)).all(is_close));
        call.output_slice(0)[0] = i32::from(all);
        Ok(())
    }
}
