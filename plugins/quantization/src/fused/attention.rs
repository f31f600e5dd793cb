//! The two products of self-attention.

use remx_sdk::prelude::*;

use crate::arithmetic::Results;
use crate::float_layer::{AttrMap, FloatLayer, Quantized};
use crate::products::{batch_dot, sum_type};
use crate::range::{Calibration, Range, byte_type, number, range_types, rescale};

register!(|offers| {
    const ALL: &str = "queries_keys_values: As (steps, batch, heads * 3 * size).";
    const WEIGHTS: &str = "attention: The weights, as (batch * heads, steps, steps).";
    let definition = Definition::new("_sg_mkldnn_selfatt_qk")
        .doc("`interleaved_matmul_selfatt_qk`, in float or on 8-bit integers.");
    offers.operator::<Quantized<Attention<1>>>(definition.inputs([ALL]));
    let definition = Definition::new("_sg_mkldnn_selfatt_valatt")
        .doc("`interleaved_matmul_selfatt_valatt`, in float or on 8-bit integers.");
    offers.operator::<Quantized<Attention<2>>>(definition.inputs([ALL, WEIGHTS]));
});

/// With one operand it makes the scores, and with two it mixes the values.
#[derive(Params)]
struct Attention<const OPERANDS: usize> {
    /// The number of attention heads.
    heads: usize,
    /// Takes 8-bit integers, and then the two ends of each one's range.
    #[param(default = false)]
    quantized: bool,
    /// Returns only the result, as float32.
    #[param(default = false)]
    enable_float_output: bool,
    #[param(flatten)]
    calibration: Calibration,
}

impl<const OPERANDS: usize> FloatLayer for Attention<OPERANDS> {
    const NAME: &'static str = match OPERANDS {
        1 => "_contrib_interleaved_matmul_selfatt_qk",
        _ => "_contrib_interleaved_matmul_selfatt_valatt",
    };

    fn operands(&self) -> usize {
        OPERANDS
    }

    fn adjust(&self, attrs: &mut AttrMap) {
        for key in ["quantized", "enable_float_output", "min_calib_range", "max_calib_range"] {
            attrs.remove(key);
        }
    }
}

impl<const OPERANDS: usize> Attention<OPERANDS> {
    fn outputs(&self) -> Results {
        let is_float = !self.quantized || self.enable_float_output;
        Results { is_float, calibration: self.calibration }
    }

    fn quantized(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (all, out) = (forward.input(0), forward.output_spec(0)?);
        let (dims, dtype) = (all.shape(), out.dtype());
        let (steps, heads, size) = (dims[0], dims[1] * self.heads, dims[2] / (3 * self.heads));
        // The queries, keys or values, from the axes (step, head, element).
        let slot = |index: usize, axes| {
            let slice =
                op("slice_axis").attr("axis", 2).attr("begin", index).attr("end", index + 1);
            let slice = slice.call([all.reshape(&[steps, heads, 3, size])]);
            transpose(slice.reshape(&[steps, heads, size]), axes)
        };
        let factors = [0, OPERANDS - 1]
            .map(|input| (Range::at(forward, OPERANDS + 2 * input), forward.input(input).dtype()));
        let [left, right] = factors.map(|(range, dtype)| range.scale(dtype));
        let factor = self.outputs().scale(dtype).map_or(number(1.0), |to| to / (left * right));

        let result = if OPERANDS == 1 {
            let sums = batch_dot(slot(0, [1, 0, 2]), slot(1, [1, 0, 2]), sum_type(dtype))?;
            rescale(sums, factor / (size as f64).sqrt(), dtype)
        } else {
            let sums = batch_dot(forward.input(1), slot(2, [1, 2, 0]), sum_type(dtype))?;
            transpose(rescale(sums, factor, dtype), [1, 0, 2])
        };
        Ok(self.outputs().of(result.reshape(out.shape()), factors))
    }
}

fn transpose(value: Value, axes: [usize; 3]) -> Value {
    op("transpose").attr("axes", axes).call([value])
}

#[operator]
impl<const OPERANDS: usize> Operator for Quantized<Attention<OPERANDS>> {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        if self.params.quantized {
            let ranges = ["min_qkv", "max_qkv", "min_attention", "max_attention"];
            ranges[..2 * OPERANDS].iter().for_each(|&name| signature.add_input(name));
        }
        self.params.outputs().declare(signature)
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.infer_shapes(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        if !self.params.quantized {
            return self.float.types(types);
        }
        for (index, usual) in [DType::I8, DType::U8].into_iter().take(OPERANDS).enumerate() {
            types.default_to(In(index), usual);
            byte_type(types, In(index))?;
        }
        range_types(types, OPERANDS)?;
        types.set(Out(0), self.params.outputs().dtype(DType::I8))
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        match self.params.quantized {
            true => self.params.quantized(forward),
            false => Ok(self.float.call(forward.inputs().iter().copied())),
        }
    }
}
