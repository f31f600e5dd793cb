//! The layers that take 8-bit integers and give them.

use remx_nn_spec::{BatchNorm, PoolType, Pooling};
use remx_sdk::params::ToAttr;
use remx_sdk::prelude::*;

use crate::float_layer::{FloatLayer, Quantized};
use crate::linear::along;
use crate::range::{
    Calibration, RANGED_OUTPUTS, Range, byte_type, elementwise_shapes, number, range_types,
    rescale, saturate, steps, typed,
};

const INPUTS: [&str; 3] = [
    "data: The input, as int8 or uint8.",
    "min_data: The lower end of its range.",
    "max_data: The upper end of its range.",
];

fn keeps_type(types: &mut Types) -> Result<()> {
    byte_type(types, In(0))?;
    types.same([In(0), Out(0)])?;
    range_types(types, 1)
}

#[derive(Choice, Clone, Copy, PartialEq)]
enum Function {
    Relu,
    Sigmoid,
    Softrelu,
    Softsign,
    Tanh,
}

#[derive(Params)]
struct Activation {
    /// The function. It must be `relu`.
    act_type: Function,
}

/// ReLU of 8-bit integers. The type and the range stay as they are.
#[operator(name = "_contrib_quantized_act", inputs = INPUTS, outputs = RANGED_OUTPUTS, zero_gradient)]
impl Operator for Activation {
    fn signature(&self, _: &mut Signature) -> Result<()> {
        let name = self.act_type.to_attr();
        ensure!(self.act_type == Function::Relu, "act_type must be relu, not {name}");
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        elementwise_shapes(shapes, 1)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        keeps_type(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        // A float operand takes the formula off the slower path of wide integers.
        let (data, zero) = (forward.input(0), number(0.0));
        let positive = map([data, zero], |[data, zero]| data.max(zero));
        Ok(Range::at(forward, 1).with(positive.reshape(&data.shape())))
    }
}

impl FloatLayer for Pooling {
    const NAME: &'static str = "Pooling";

    fn operands(&self) -> usize {
        1
    }
}

/// `Pooling` of 8-bit integers, by `max` or a rounded `avg`. The type and the range stay as they are.
#[operator(
    name = "_contrib_quantized_pooling",
    inputs = INPUTS,
    outputs = RANGED_OUTPUTS,
    zero_gradient,
)]
impl Operator for Quantized<Pooling> {
    fn signature(&self, _: &mut Signature) -> Result<()> {
        let kind = self.params.pool_type;
        let stays_in_range = matches!(kind, PoolType::Max | PoolType::Avg);
        ensure!(stays_in_range, "pool_type must be max or avg, not {}", kind.to_attr());
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.infer_shapes(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        keeps_type(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (data, dtype) = (forward.input(0), forward.input(0).dtype());
        let pooled = self.float_result([data.cast(DType::F32)]);
        let rounded = map([typed(dtype), pooled], |[_, pooled]| saturate(pooled, dtype));
        Ok(Range::at(forward, 1).with(rounded))
    }
}

#[derive(Params)]
struct Flatten {}

impl FloatLayer for Flatten {
    const NAME: &'static str = "Flatten";

    fn operands(&self) -> usize {
        1
    }
}

/// `Flatten` of 8-bit integers, with their range.
#[operator(
    name = "_contrib_quantized_flatten",
    inputs = INPUTS,
    outputs = RANGED_OUTPUTS,
    zero_gradient,
)]
impl Operator for Quantized<Flatten> {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.infer_shapes(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        keeps_type(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        Ok(Range::at(forward, 1).with(forward.input(0).reshape(forward.output_spec(0)?.shape())))
    }
}

#[derive(Params)]
struct Embedding {
    /// The size of the vocabulary.
    #[param(name = "input_dim")]
    _input_dim: usize,
    /// The length of each vector.
    #[param(name = "output_dim")]
    _output_dim: usize,
    /// Has no effect.
    #[param(
        name = "dtype",
        default = "float32",
        type_info = "{'bfloat16', 'float16', 'float32', 'float64', 'int32', 'int64', 'int8', 'uint8'},optional, default='float32'"
    )]
    _dtype: DType,
    /// Has no effect.
    #[param(name = "sparse_grad", default = false)]
    _sparse_grad: bool,
}

impl FloatLayer for Embedding {
    const NAME: &'static str = "Embedding";

    fn operands(&self) -> usize {
        2
    }
}

/// `Embedding` with int8 vectors. The result has the weight's range.
#[operator(
    name = "_contrib_quantized_embedding",
    inputs = [
        "data: The indices.",
        "weight: One int8 vector for each index.",
        "min_weight: The lower end of the weight's range.",
        "max_weight: The upper end of the weight's range.",
    ],
    outputs = RANGED_OUTPUTS,
    zero_gradient,
)]
impl Operator for Quantized<Embedding> {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.infer_shapes(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.set(In(1), DType::I8)?;
        range_types(types, 2)?;
        types.set(Out(0), DType::I8)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        Ok(Range::at(forward, 2).with(self.float_result([forward.input(0), forward.input(1)])))
    }
}

/// The factor and the offset of each channel, from gamma, beta, the mean and the variance.
pub fn normalization(inputs: &[Value], eps: f64, fix_gamma: bool) -> [Value; 2] {
    let factor = map([inputs[0], inputs[3].cast(DType::F64)], |[gamma, variance]| {
        let deviation = (variance + eps).sqrt();
        if fix_gamma { deviation.recip() } else { gamma / deviation }
    });
    [factor, inputs[1] - inputs[2] * factor]
}

impl FloatLayer for BatchNorm {
    const NAME: &'static str = "BatchNorm";

    fn operands(&self) -> usize {
        5
    }
}

impl Quantized<BatchNorm> {
    fn calibration(&self) -> Calibration {
        Calibration::of(self.params.min_calib_range, self.params.max_calib_range)
    }
}

/// `BatchNorm` of 8-bit integers by the moving statistics.
///
/// The result is int8, in the calibrated range or else in its own.
#[operator(
    name = "_contrib_quantized_batch_norm",
    inputs = [
        INPUTS[0],
        "gamma: The factor of each channel.",
        "beta: The offset of each channel.",
        "moving_mean: The mean of each channel.",
        "moving_var: The variance of each channel.",
        INPUTS[1],
        INPUTS[2],
    ],
    outputs = RANGED_OUTPUTS,
    mutates = ["moving_mean", "moving_var"],
    zero_gradient,
)]
impl Operator for Quantized<BatchNorm> {
    fn signature(&self, _: &mut Signature) -> Result<()> {
        self.calibration().check()
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.infer_shapes(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        byte_type(types, In(0))?;
        range_types(types, 1)?;
        types.set(Out(0), DType::I8)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let BatchNorm { eps, fix_gamma, axis, .. } = self.params;
        let (mut data, shape) = (forward.input(0), forward.input(0).shape());
        if data.dtype() == DType::U8 {
            let halved = (steps(DType::I8) / steps(DType::U8)) as f32;
            data = rescale(data, number(halved), DType::I8);
        }
        let channels = along(&shape, axis_index(axis, shape.len())?);
        let [factor, offset] = normalization(&forward.inputs()[1..5], eps, fix_gamma)
            .map(|value| value.reshape(&channels));
        // MXNet then has oneDNN normalize with a variance of 1, to which that adds `eps` again
        // (`mkldnn_quantized_batch_norm.cc`).
        let factor =
            factor * Range::at(forward, 5).reach() / (steps(DType::I8) * (1.0 + eps).sqrt());
        let affine = |dtype, factor, offset| {
            map([typed(dtype), data, factor, offset], |[_, data, factor, offset]| {
                saturate(data * factor + offset, dtype)
            })
        };
        let calibrated = self.calibration().range();
        let range = calibrated.unwrap_or_else(|| Range::of(affine(DType::F32, factor, offset)));
        let scale = range.scale(DType::I8);
        Ok(range.with(affine(DType::I8, factor * scale, offset * scale)))
    }
}
