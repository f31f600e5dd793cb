//! How integers stand for real numbers: zero is zero, and a range's larger end is the last step.

pub use remx_nn_spec::integer::{largest, saturate};
use remx_sdk::Port;
use remx_sdk::prelude::*;

/// The steps of int32 on each side of zero, as float32 counts them.
pub const INT32_STEPS: f64 = 2_147_483_648.0;

pub const RANGED_OUTPUTS: [&str; 3] = ["output", "min_output", "max_output"];

/// The steps that most operators count. `quantize`, `requantize` and the ranges of products take
/// [`largest`] instead (`src/operator/quantization/quantization_utils.h`).
pub fn steps(dtype: DType) -> f64 {
    largest(dtype) + 0.5
}

/// As the first operand of [`map`], it gives the result this type and is never computed.
pub fn typed(dtype: DType) -> Value {
    Value::full(&[1], dtype, 0.0)
}

pub fn number(value: f32) -> Value {
    Value::full(&[1], DType::F32, value.into())
}

/// `data * factor`, saturated.
pub fn rescale(data: Value, factor: Value, dtype: DType) -> Value {
    map([typed(dtype), data, factor], |[_, data, factor]| saturate(data * factor, dtype))
        .reshape(&data.shape())
}

/// The steps for one real unit, if `reach` is `steps` steps. It is finite for a reach of zero.
pub fn per_unit(steps: f64, reach: Value) -> Value {
    map([reach], |[reach]| reach.select(steps / reach, INT32_STEPS))
}

/// The real numbers that a tensor's integers can stand for.
#[derive(Clone, Copy)]
pub struct Range {
    pub min: Value,
    pub max: Value,
}

impl Range {
    /// The inputs `first` and `first + 1`.
    pub fn at(forward: &Forward, first: usize) -> Self {
        Self { min: forward.input(first), max: forward.input(first + 1) }
    }

    /// The least and the greatest element.
    pub fn of(data: Value) -> Self {
        let end = |name| match data.size() {
            0 => number(0.0),
            _ => op(name).call([data]).reshape(&[1]),
        };
        Self { min: end("min"), max: end("max") }
    }

    /// The least and the greatest element of each row, as columns.
    pub fn of_rows(matrix: Value) -> Self {
        let end = |name| op(name).attr("axis", 1).attr("keepdims", true).call([matrix]);
        Self { min: end("min"), max: end("max") }
    }

    pub fn symmetric(reach: Value) -> Self {
        Self { min: -reach, max: reach }
    }

    /// Of int32 sums of products of two kinds of 8-bit numbers.
    pub fn of_products(factors: [(Self, DType); 2]) -> Self {
        let [left, right] = factors.map(|(range, dtype)| range.reach() / largest(dtype));
        Self::symmetric(map([left, right], |[left, right]| left * right * INT32_STEPS))
    }

    /// The distance from zero to the farther end.
    pub fn reach(self) -> Value {
        map([self.min, self.max], |[min, max]| min.abs().max(max.abs()))
    }

    /// The [`steps`] of this type for one real unit.
    pub fn scale(self, dtype: DType) -> Value {
        per_unit(steps(dtype), self.reach())
    }

    /// The three outputs of an operator. No gradient passes through a range.
    pub fn with(self, data: Value) -> Vec<Value> {
        let [min, max] = [self.min, self.max].map(|end| map([end], |[end]| end.detach()));
        vec![data, min, max]
    }
}

#[derive(Params, Clone, Copy)]
pub struct Calibration {
    /// The least real number that calibration found. It goes with `max_calib_range`.
    min_calib_range: Option<f32>,
    /// The greatest real number that calibration found.
    max_calib_range: Option<f32>,
}

impl Calibration {
    pub fn of(min_calib_range: Option<f32>, max_calib_range: Option<f32>) -> Self {
        Self { min_calib_range, max_calib_range }
    }

    pub fn ends(self) -> Option<(f32, f32)> {
        self.min_calib_range.zip(self.max_calib_range)
    }

    pub fn is_given(self) -> bool {
        self.ends().is_some()
    }

    pub fn range(self) -> Option<Range> {
        self.ends().map(|(min, max)| Range { min: number(min), max: number(max) })
    }

    pub fn check(self) -> Result<()> {
        let Some((min, max)) = self.ends() else { return Ok(()) };
        ensure!(
            min.is_finite() && max.is_finite(),
            "min_calib_range and max_calib_range must be finite, not {min} and {max}"
        );
        Ok(())
    }
}

/// Refuses any type but int8 and uint8.
pub fn byte_type(types: &Types, port: Port) -> Result<Option<DType>> {
    match types.get(port) {
        Some(other) if other != DType::I8 && other != DType::U8 => {
            bail!("{} must have type int8 or uint8, not {other}", types.name(port))
        }
        dtype => Ok(dtype),
    }
}

/// The inputs from `first` on, and all outputs but the first.
fn trailing_ports(first: usize, inputs: usize, outputs: usize) -> impl Iterator<Item = Port> {
    (first..inputs).map(In).chain((1..outputs).map(Out))
}

/// The inputs from `first` on and all outputs but the first are float32.
pub fn range_types(types: &mut Types, first: usize) -> Result<()> {
    trailing_ports(first, types.input_count(), types.output_count())
        .try_for_each(|port| types.set(port, DType::F32))
}

/// The first `operands` inputs have the shape of the result, and the other ports are single numbers.
pub fn elementwise_shapes(shapes: &mut Shapes, operands: usize) -> Result<()> {
    trailing_ports(operands, shapes.input_count(), shapes.output_count())
        .try_for_each(|port| shapes.set(port, [1]))?;
    shapes.same((0..operands).map(In).chain([Out(0)]))
}
