//! Between real numbers, 8-bit integers and int32 sums.

use remx_sdk::prelude::*;

use crate::range::{
    Calibration, INT32_STEPS, Range, byte_type, elementwise_shapes, largest, number, per_unit,
    range_types, rescale, saturate, steps, typed,
};

const NUMBERED_OUTPUTS: [&str; 3] = ["output0", "output1", "output2"];
const RANGED_INPUTS: [&str; 3] = [
    "data: The numbers to convert.",
    "min_range: The least real number that `data` can stand for.",
    "max_range: The greatest real number that `data` can stand for.",
];

/// Real numbers in `steps` steps up to the farther end of `range`.
fn quantize(data: Value, range: Range, steps: f64, dtype: DType) -> Vec<Value> {
    let reach = range.reach();
    let range = if dtype == DType::I8 { Range::symmetric(reach) } else { range };
    range.with(rescale(data, per_unit(steps, reach), dtype))
}

#[derive(Params)]
struct Quantize {
    /// The type of the result.
    #[param(default = "uint8", type_info = "{'int8', 'uint8'},optional, default='uint8'")]
    out_type: DType,
}

/// Converts float32 to 8-bit integers, and returns them with their range.
///
/// Zero stays zero, and the farther end of the range becomes 127, or 255 for uint8.
#[operator(
    name = "_contrib_quantize",
    inputs = RANGED_INPUTS,
    outputs = NUMBERED_OUTPUTS,
    zero_gradient,
)]
impl Operator for Quantize {
    fn signature(&self, _: &mut Signature) -> Result<()> {
        let is_byte = [DType::I8, DType::U8].contains(&self.out_type);
        ensure!(is_byte, "out_type must be int8 or uint8, not {}", self.out_type);
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        elementwise_shapes(shapes, 1)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        range_types(types, 0)?;
        types.set(Out(0), self.out_type)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let dtype = self.out_type;
        Ok(quantize(forward.input(0), Range::at(forward, 1), largest(dtype), dtype))
    }
}

#[derive(Choice, Clone, Copy)]
enum OutType {
    Auto,
    Int8,
    Uint8,
}

#[derive(Params)]
struct Target {
    /// The type of the result. `auto` is uint8 if calibration found no negative number, else int8.
    #[param(default = "int8")]
    out_type: OutType,
    #[param(flatten)]
    calibration: Calibration,
}

impl Target {
    fn dtype(&self) -> DType {
        match (self.out_type, self.calibration.ends()) {
            (OutType::Uint8, _) | (OutType::Auto, Some((0.0.., _))) => DType::U8,
            _ => DType::I8,
        }
    }
}

#[derive(Params)]
struct QuantizeV2(Target);

/// Converts float32 to 8-bit integers, and returns them with their range.
///
/// The range is the calibrated one, or else that of the data. Zero stays zero, and the farther end
/// of the range becomes 127.5, or 255.5 for uint8. Data that already has 8 bits stays as it is.
#[operator(
    name = "_contrib_quantize_v2",
    inputs = ["data: The numbers to convert."],
    outputs = NUMBERED_OUTPUTS,
    zero_gradient,
)]
impl Operator for QuantizeV2 {
    fn signature(&self, _: &mut Signature) -> Result<()> {
        self.0.calibration.check()
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        elementwise_shapes(shapes, 1)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        range_types(types, 1)?;
        types.default_to(In(0), DType::F32);
        match types.get(In(0)) {
            Some(DType::F32) | None => types.set(Out(0), self.0.dtype()),
            Some(dtype @ (DType::I8 | DType::U8)) => types.set(Out(0), dtype),
            Some(other) => bail!("data must have type float32, int8 or uint8, not {other}"),
        }
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (data, dtype) = (forward.input(0), forward.output_spec(0)?.dtype());
        let calibrated = self.0.calibration.range();
        if data.dtype() == DType::F32 {
            let range = calibrated.unwrap_or_else(|| Range::of(data));
            return Ok(quantize(data, range, steps(dtype), dtype));
        }
        let max = steps(dtype) as f32;
        let min = if dtype == DType::I8 { -max } else { 0.0 };
        Ok(calibrated.unwrap_or(Range { min: number(min), max: number(max) }).with(data))
    }
}

#[derive(Params)]
struct QuantizeShifted(Calibration);

/// Converts float32 to uint8 as `data * scale + shift`, so that the range fills 0 to 255.
///
/// The range is the calibrated one, or else that of the data.
#[operator(
    name = "_contrib_quantize_asym",
    inputs = ["data: The numbers to convert."],
    outputs = ["output", "scale", "shift"],
    zero_gradient,
)]
impl Operator for QuantizeShifted {
    fn signature(&self, _: &mut Signature) -> Result<()> {
        self.0.check()
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        elementwise_shapes(shapes, 1)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        range_types(types, 0)?;
        types.set(Out(0), DType::U8)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let data = forward.input(0);
        let Range { min, max } = self.0.range().unwrap_or_else(|| Range::of(data));
        let scale = map([min, max], |[min, max]| (max - min).select(255.0 / (max - min), 1));
        let shift = 255.0 - max * scale;
        let bytes = map([typed(DType::U8), data, scale, shift], |[_, data, scale, shift]| {
            saturate(data * scale + shift, DType::U8)
        });
        Ok(vec![bytes.reshape(&data.shape()), scale, shift])
    }
}

#[derive(Params)]
struct Dequantize {
    /// The type of the result.
    #[param(default = "float32", type_info = "{'float32'},optional, default='float32'")]
    out_type: DType,
}

/// Converts 8-bit integers to float32. The farther end of the range is 127.5, or 255.5 for uint8.
#[operator(name = "_contrib_dequantize", inputs = RANGED_INPUTS, zero_gradient)]
impl Operator for Dequantize {
    fn signature(&self, _: &mut Signature) -> Result<()> {
        ensure!(self.out_type == DType::F32, "out_type must be float32, not {}", self.out_type);
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        elementwise_shapes(shapes, 1)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        byte_type(types, In(0))?;
        range_types(types, 1)?;
        types.set(Out(0), DType::F32)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let data = forward.input(0);
        let step = Range::at(forward, 1).reach() / steps(data.dtype());
        Ok(vec![rescale(data, step, DType::F32)])
    }
}

#[derive(Params)]
struct Requantize(Target);

/// Converts int32 to 8-bit integers, and returns them with their range.
///
/// The new range is the calibrated one, or else that of the data. Its farther end becomes 127, or
/// 255 for uint8.
#[operator(
    name = "_contrib_requantize",
    inputs = RANGED_INPUTS,
    outputs = NUMBERED_OUTPUTS,
    zero_gradient,
)]
impl Operator for Requantize {
    fn signature(&self, _: &mut Signature) -> Result<()> {
        self.0.calibration.check()
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        elementwise_shapes(shapes, 1)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.set(In(0), DType::I32)?;
        range_types(types, 1)?;
        types.set(Out(0), self.0.dtype())
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (sums, dtype) = (forward.input(0).cast(DType::F32), self.0.dtype());
        let step = Range::at(forward, 1).reach() / INT32_STEPS;
        let calibrated = self.0.calibration.range().map(Range::reach);
        let max = calibrated.unwrap_or_else(|| Range::of(sums).reach() * step);
        let min = if dtype == DType::I8 { -max } else { number(0.0) };
        Ok(Range { min, max }.with(rescale(sums, step * per_unit(largest(dtype), max), dtype)))
    }
}
