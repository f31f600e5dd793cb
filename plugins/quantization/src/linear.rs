//! The convolution and the dense layer, from 8-bit operands to int32 sums.

use remx_nn_spec::{Convolution, FullyConnected, Layout};
use remx_sdk::prelude::*;

use crate::float_layer::{FloatLayer, Quantized};
use crate::products::{convolve, dense};
use crate::range::{RANGED_OUTPUTS, Range, byte_type, range_types, saturate, steps};

const INPUTS: [&str; 9] = [
    "data: The examples, as int8 or uint8.",
    "weight: The weights, as int8.",
    "bias: One int8 for each output channel.",
    "min_data: The lower end of the data's range.",
    "max_data: The upper end of the data's range.",
    "min_weight: The lower end of the weight's range.",
    "max_weight: The upper end of the weight's range.",
    "min_bias: The lower end of the bias's range.",
    "max_bias: The upper end of the bias's range.",
];

fn keep_bias_if(signature: &mut Signature, present: bool) {
    for name in ["bias", "min_bias", "max_bias"] {
        signature.keep_input_if(name, present);
    }
}

fn linear_types(types: &mut Types) -> Result<()> {
    let operands = types.input_count() / 3;
    byte_type(types, In(0))?;
    (1..operands).try_for_each(|index| types.set(In(index), DType::I8))?;
    range_types(types, operands)?;
    types.set(Out(0), DType::I32)
}

/// The shape in which one number for each index along `axis` broadcasts to `shape`.
pub fn along(shape: &[usize], axis: usize) -> Vec<usize> {
    [&shape[axis..=axis], &vec![1; shape.len() - axis - 1]].concat()
}

/// Adds the bias along an axis, in the steps of the sums, and gives them their range.
fn epilogue(forward: &Forward, sums: Value, channel_axis: usize) -> Vec<Value> {
    let (operands, dtype) = (forward.inputs().len() / 3, forward.input(0).dtype());
    let range = |operand: usize| Range::at(forward, operands + 2 * operand);
    let with_bias = || {
        let factor = range(0).scale(dtype) * range(1).scale(DType::I8) * range(2).reach();
        let bias = forward.input(2).reshape(&along(&sums.shape(), channel_axis));
        let bias = map([factor / steps(DType::I8), bias], |[factor, bias]| (bias * factor).trunc());
        map([sums, bias], |[sum, bias]| saturate(sum + bias, DType::I32))
    };
    Range::of_products([(range(0), dtype), (range(1), DType::I8)]).with(if operands == 3 {
        with_bias()
    } else {
        sums
    })
}

impl FloatLayer for Convolution {
    const NAME: &'static str = "Convolution";

    fn operands(&self) -> usize {
        3 - usize::from(self.no_bias)
    }
}

/// `Convolution` of 8-bit integers. It returns the exact int32 sums, and their range.
#[operator(
    name = "_contrib_quantized_conv",
    inputs = INPUTS,
    outputs = RANGED_OUTPUTS,
    zero_gradient,
)]
impl Operator for Quantized<Convolution> {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        let is_last = Layout::has_channels_last(self.params.layout);
        ensure!(!is_last, "layout must have the channels second");
        keep_bias_if(signature, !self.params.no_bias);
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.infer_shapes(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        linear_types(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (operands, out) = ([forward.input(0), forward.input(1)], forward.output_spec(0)?);
        Ok(epilogue(forward, convolve(&self.attrs, operands, out.shape(), DType::I32), 1))
    }
}

impl FloatLayer for FullyConnected {
    const NAME: &'static str = "FullyConnected";

    fn operands(&self) -> usize {
        3 - usize::from(self.no_bias)
    }
}

/// `FullyConnected` of 8-bit integers. It returns the exact int32 sums, and their range.
#[operator(
    name = "_contrib_quantized_fully_connected",
    inputs = INPUTS,
    outputs = RANGED_OUTPUTS,
    zero_gradient,
)]
impl Operator for Quantized<FullyConnected> {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        keep_bias_if(signature, !self.params.no_bias);
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.infer_shapes(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        linear_types(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (operands, shape) =
            ([forward.input(0), forward.input(1)], forward.output_spec(0)?.shape());
        Ok(epilogue(forward, dense(operands, shape, DType::I32)?, shape.len() - 1))
    }
}
