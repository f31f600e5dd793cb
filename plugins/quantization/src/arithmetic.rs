//! Operators that combine 8-bit tensors of different ranges.

use remx_sdk::params::{Attrs, ParamInfo};
use remx_sdk::prelude::*;

use crate::float_layer::{AttrMap, FloatLayer, Quantized};
use crate::range::{
    Calibration, INT32_STEPS, RANGED_OUTPUTS, Range, byte_type, elementwise_shapes, number,
    range_types, rescale, saturate, steps, typed,
};

const INPUTS: [&str; 6] = [
    "lhs: The first operand, as int8 or uint8.",
    "rhs: The second operand, as int8 or uint8.",
    "lhs_min: The lower end of the first operand's range.",
    "lhs_max: The upper end of the first operand's range.",
    "rhs_min: The lower end of the second operand's range.",
    "rhs_max: The upper end of the second operand's range.",
];

/// int8 if any of the first `count` inputs is, else uint8. Those of unknown type become `default`.
fn joint_type(types: &mut Types, count: usize, default: DType) -> Result<DType> {
    range_types(types, count)?;
    let mut joint = DType::U8;
    for port in (0..count).map(In) {
        types.default_to(port, default);
        if byte_type(types, port)? == Some(DType::I8) {
            joint = DType::I8;
        }
    }
    Ok(joint)
}

/// Each of the first `count` inputs, with its range.
fn operands(forward: &Forward, count: usize) -> Vec<(Value, Range)> {
    (0..count).map(|i| (forward.input(i), Range::at(forward, count + 2 * i))).collect()
}

/// The outputs of an operator whose result is float32, calibrated bytes or int32.
#[derive(Clone, Copy)]
pub struct Results {
    pub is_float: bool,
    pub calibration: Calibration,
}

impl Results {
    pub fn declare(self, signature: &mut Signature) -> Result<()> {
        signature.set_outputs(RANGED_OUTPUTS.into_iter().take(if self.is_float { 1 } else { 3 }));
        self.calibration.check()
    }

    /// `bytes` is the type of a calibrated result.
    pub fn dtype(self, bytes: DType) -> DType {
        match (self.is_float, self.calibration.is_given()) {
            (true, _) => DType::F32,
            (false, true) => bytes,
            (false, false) => DType::I32,
        }
    }

    /// The steps of the result for one real unit. None leaves the products as they are.
    pub fn scale(self, dtype: DType) -> Option<Value> {
        let calibrated = || Some(self.calibration.range()?.scale(dtype));
        if self.is_float { Some(number(1.0)) } else { calibrated() }
    }

    /// `factors` are what was multiplied to make `result`.
    pub fn of(self, result: Value, factors: [(Range, DType); 2]) -> Vec<Value> {
        if self.is_float {
            return vec![result];
        }
        self.calibration.range().unwrap_or_else(|| Range::of_products(factors)).with(result)
    }
}

struct Add(Calibration);

fn named_inputs() -> impl Iterator<Item = (&'static str, &'static str)> {
    INPUTS.into_iter().filter_map(|input| input.split_once(": "))
}

impl Params for Add {
    fn parse(attrs: &mut Attrs) -> Result<Self> {
        Calibration::parse(attrs).map(Self)
    }

    /// MXNet lists this operator's inputs after its parameters, and C++ callers have that order.
    fn describe(params: &mut Vec<ParamInfo>) {
        Calibration::describe(params);
        let input = |(name, doc)| ParamInfo { name, type_info: "NDArray-or-Symbol".into(), doc };
        params.extend(named_inputs().map(input));
    }
}

/// Adds 8-bit tensors. The sum has 8 bits if it is calibrated, and is int32 otherwise.
#[operator(
    name = "_contrib_quantized_elemwise_add",
    inputs = [],
    outputs = RANGED_OUTPUTS,
    zero_gradient,
)]
impl Operator for Add {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.set_inputs(named_inputs().map(|(name, _)| name));
        self.0.check()
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        elementwise_shapes(shapes, 2)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        let joint = joint_type(types, 2, DType::U8)?;
        types.set(Out(0), if self.0.is_given() { joint } else { DType::I32 })
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (operands, out) = (operands(forward, 2), forward.output_spec(0)?);
        let (calibrated, dtype) = (self.0.range(), out.dtype());
        let range = calibrated
            .unwrap_or_else(|| Range::symmetric(operands[0].1.reach() + operands[1].1.reach()));
        let term = |(data, own): (Value, Range)| {
            if calibrated.is_none() {
                let steps = steps(data.dtype());
                let share =
                    |[own, all]: [Expr; 2]| all.select(own * INT32_STEPS / (all * steps), 0);
                return [data, map([own.reach(), range.max], share)];
            }
            let factor = range.scale(dtype) / own.scale(data.dtype());
            // oneDNN adds only like types, so MXNet first rounds uint8 to the result's steps.
            let rounded = || [rescale(data, factor, dtype), number(1.0)];
            if data.dtype() == dtype { [data, factor] } else { rounded() }
        };
        let ([left, by_left], [right, by_right]) = (term(operands[0]), term(operands[1]));
        let sum = map([by_left, left, by_right, right], |[a, x, b, y]| a * x + b * y);
        let sum = map([typed(dtype), sum], |[_, sum]| saturate(sum, dtype));
        Ok(range.with(sum.reshape(out.shape())))
    }
}

#[derive(Params)]
struct Multiply {
    #[param(flatten)]
    calibration: Calibration,
    /// Returns only the product, as float32.
    #[param(default = false)]
    enable_float_output: bool,
}

impl Multiply {
    fn results(&self) -> Results {
        Results { is_float: self.enable_float_output, calibration: self.calibration }
    }
}

/// Multiplies 8-bit tensors. The product is int8, cut towards zero, if it is calibrated, and int32
/// otherwise.
#[operator(name = "_contrib_quantized_elemwise_mul", inputs = INPUTS, zero_gradient)]
impl Operator for Multiply {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        self.results().declare(signature)
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        elementwise_shapes(shapes, 2)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        joint_type(types, 2, DType::I8)?;
        types.set(Out(0), self.results().dtype(DType::I8))
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (operands, out) = (operands(forward, 2), forward.output_spec(0)?);
        let factors = [0, 1].map(|index| (operands[index].1, operands[index].0.dtype()));
        let [left, right] = factors.map(|(range, dtype)| range.scale(dtype));
        let dtype = out.dtype();
        let factor = self.results().scale(dtype).map_or(number(1.0), |scale| scale / left / right);
        let product = map([typed(dtype), operands[0].0, operands[1].0, factor], |[_, x, y, by]| {
            if dtype.is_float() { x * y * by } else { saturate((x * y * by).trunc(), dtype) }
        });
        Ok(self.results().of(product.reshape(out.shape()), factors))
    }
}

#[derive(Params)]
struct Concat {
    /// The number of tensors, without their ranges.
    #[param(min = 1, max = 1 << 18)]
    num_args: usize,
    /// The axis to join along.
    #[param(name = "dim", default = 1)]
    _dim: i32,
}

impl FloatLayer for Concat {
    const NAME: &'static str = "Concat";

    fn operands(&self) -> usize {
        self.num_args
    }

    fn adjust(&self, attrs: &mut AttrMap) {
        attrs.insert("num_args".into(), self.num_args.to_string());
    }
}

/// Joins 8-bit tensors in a range that holds them all. The result is int8 if any of them is.
#[operator(
    name = "_contrib_quantized_concat",
    inputs = ["data[]: The tensors, and then the two ends of each one's range."],
    outputs = RANGED_OUTPUTS,
    count = "num_args",
    zero_gradient,
)]
impl Operator for Quantized<Concat> {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        for index in 0..self.params.num_args {
            signature.add_input(format!("arg{index}_min"));
            signature.add_input(format!("arg{index}_max"));
        }
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.infer_shapes(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        let joint = joint_type(types, self.params.num_args, DType::U8)?;
        types.set(Out(0), joint)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let parts = operands(forward, self.params.num_args);
        let widen = |all: Range, &(_, own): &(Value, Range)| Range {
            min: map([all.min, own.min], |[all, own]| all.min(own)),
            max: map([all.max, own.max], |[all, own]| all.max(own)),
        };
        let range = parts.iter().fold(Range { min: number(0.0), max: number(0.0) }, widen);
        let dtype = forward.output_spec(0)?.dtype();
        let scale = range.scale(dtype);
        let fit =
            |(part, own): (Value, Range)| rescale(part, scale / own.scale(part.dtype()), dtype);
        Ok(range.with(self.float_result(parts.into_iter().map(fit))))
    }
}
