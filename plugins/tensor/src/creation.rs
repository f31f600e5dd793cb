//! Operators without inputs.

use remx_sdk::prelude::*;
use remx_sdk::role;
use remx_tensor_spec::Literal;
use remx_tensor_spec::creation::{Constant, Placement, Range, state_shape};

use crate::dtypes;
use crate::layout::fill;

define! {
    /// An array of zeros.
    "_zeros" = Constant<0>, inputs([]);
    /// An array of ones.
    "_ones" = Constant<1>, inputs([]);
}

#[derive(Params)]
struct OpenShape {
    /// The shape of the result.
    #[param(min = -1, type_info = "Shape(tuple), optional, default=None")]
    shape: Option<Vec<i64>>,
    #[param(flatten)]
    _placement: Placement,
}

impl OpenShape {
    fn state(&self, shapes: &mut Shapes) -> Result<()> {
        self.shape.as_ref().map_or(Ok(()), |shape| state_shape(shapes, shape))
    }
}

#[derive(Params)]
struct Full {
    #[param(flatten)]
    shape: OpenShape,
    /// The type of the result.
    #[param(default = "float32")]
    dtype: DType,
    /// The value of each element.
    value: Literal,
}

/// An array in which all elements are equal.
#[operator(name = "_full", aliases = ["_npi_full"], inputs = [], role = role::FILL)]
impl Operator for Full {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.shape.state(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.set(Out(0), self.dtype)
    }

    fn expression(&self, _: &[Expr]) -> Vec<Expr> {
        vec![self.value.into()]
    }
}

#[derive(Params)]
struct OpenZeros {
    #[param(flatten)]
    shape: OpenShape,
    /// The code of the result's type, or -1.
    #[param(default = -1)]
    dtype: i32,
}

/// An array of zeros, whose type may follow from its use.
#[operator(name = "_zeros_without_dtype", inputs = [])]
impl Operator for OpenZeros {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.shape.state(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        match DType(self.dtype) {
            DType::UNKNOWN => Ok(()),
            dtype if dtype.is_known() => types.set(Out(0), dtype),
            _ => bail!("dtype {} is not the code of a type", self.dtype),
        }
    }

    fn expression(&self, _: &[Expr]) -> Vec<Expr> {
        vec![0.into()]
    }
}

#[derive(Params)]
struct SetValue {
    /// The value of each element.
    #[param(type_info = "real_t")]
    src: Literal,
}

/// Fills the array that is given as the output.
#[operator(name = "_set_value", inputs = [])]
impl Operator for SetValue {
    fn expression(&self, _: &[Expr]) -> Vec<Expr> {
        vec![self.src.into()]
    }
}

fn generate<T: Number>(call: &Call, element: impl Fn(usize) -> T + Sync) {
    parallel::rows(call.output_slice(0), 1, 1, |index, out| out[0] = element(index));
}

#[derive(Params)]
struct Arange(Range);

/// Evenly spaced numbers, by their distance.
#[operator(name = "_arange", inputs = [])]
impl Operator for Arange {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.0.shapes(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.set(Out(0), self.0.dtype)
    }

    fn compute<T: Number>(&self, call: &Call) -> Result<()> {
        let (start, step, repeat) = (self.0.bounds().0, self.0.step, self.0.repeat);
        generate(call, |index| match if repeat == 1 { index } else { index / repeat } {
            steps if T::DTYPE.is_float() => T::of(start + steps as f64 * step),
            steps => T::of_i64((step as i64).wrapping_mul(steps as i64).wrapping_add(start as i64)),
        });
        Ok(())
    }
}

#[derive(Params)]
struct Linspace {
    /// The first number.
    start: f64,
    /// The end of the interval.
    stop: f64,
    /// How many numbers there are.
    num: usize,
    /// Makes `stop` the last number.
    #[param(default = true)]
    endpoint: bool,
    #[param(flatten)]
    _placement: Placement,
    /// The type of the result.
    #[param(default = "float32", type_info = dtypes::NUMERIC_OR_FLOAT32)]
    dtype: DType,
}

/// Evenly spaced numbers, by their count.
#[operator(name = "_linspace", aliases = ["_npi_linspace"], inputs = [])]
impl Operator for Linspace {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.set(Out(0), [self.num])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.set(Out(0), self.dtype)
    }

    fn compute<T: Number>(&self, call: &Call) -> Result<()> {
        let steps = self.num.saturating_sub(self.endpoint.into()).max(1);
        let step = (self.stop - self.start) / steps as f64;
        // Integers are rounded down by NumPy, and towards zero by MXNet.
        let rounds_down = call.is_numpy() && !T::DTYPE.is_float();
        generate(call, |i| {
            let number = if i == steps { self.stop } else { self.start + i as f64 * step };
            T::of(if rounds_down { number.floor() } else { number })
        });
        Ok(())
    }
}

#[derive(Params)]
struct Eye {
    /// The number of rows.
    #[param(name = "N", min = 0)]
    rows: i64,
    /// The number of columns, or 0 for as many as rows.
    #[param(name = "M", default = 0, min = 0)]
    columns: i64,
    /// Which diagonal: 0 is the main one, and positive ones are above it.
    #[param(default = 0)]
    k: i64,
    #[param(flatten)]
    _placement: Placement,
    /// The type of the result.
    #[param(default = "float32", type_info = dtypes::EYE)]
    dtype: DType,
}

/// A matrix of zeros with ones on a diagonal.
#[operator(name = "_eye", inputs = [])]
impl Operator for Eye {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.set(Out(0), [self.rows, if self.columns > 0 { self.columns } else { self.rows }])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.set(Out(0), self.dtype)
    }

    fn compute<T: Bits>(&self, call: &Call) -> Result<()> {
        let (out, one) = (call.output_slice::<T>(0), T::encode(1.0, self.dtype));
        fill(out, T::default());
        for (index, row) in out.chunks_mut(call.shape(Out(0))[1].max(1)).enumerate() {
            let column = index.checked_add_signed(self.k as isize);
            column.and_then(|column| row.get_mut(column)).into_iter().for_each(|out| *out = one);
        }
        Ok(())
    }
}
