//! A convolution or a dense layer, with the steps that follow it.

use remx_nn_spec::integer::requantize;
use remx_sdk::params::Attrs;
use remx_sdk::prelude::*;
use remx_sdk::subgraph::{SUBGRAPHS, Subgraph};

use super::chain::{Chain, attr};
use crate::arithmetic::Results;
use crate::float_layer::{call_with, shapes_of};
use crate::layers::normalization;
use crate::linear::along;
use crate::products::{convolve, dense, sum_type};
use crate::range::{
    Calibration, INT32_STEPS, Range, byte_type, number, range_types, rescale, saturate, typed,
};

register!(|offers| {
    const CONVOLUTION: &str = "A `Convolution`, and perhaps a `BatchNorm`, a sum and an \
        activation, as one node. The graph passes `MKLDNN` and `MKLDNN_QUANTIZE` make it.";
    const DENSE: &str = "A `FullyConnected`, and perhaps an activation, as one node. The graph \
        passes `MKLDNN` and `MKLDNN_QUANTIZE` make it.";
    for (name, doc, layer) in [
        ("_sg_mkldnn_conv", CONVOLUTION, "Convolution"),
        ("_sg_mkldnn_fully_connected", DENSE, "FullyConnected"),
    ] {
        let definition = Definition::new(name).doc(doc).inputs([]).count("num_args");
        offers.operator_with(definition, move |attrs| Fused::parse(attrs, layer));
    }
});

#[derive(Params)]
struct Options {
    #[param(default = false)]
    quantized: bool,
    #[param(default = false)]
    enable_float_output: bool,
    #[param(flatten)]
    calibration: Calibration,
    channel_wise_quantize: Option<bool>,
    /// `with_bn` and the like repeat what the subgraph shows.
    #[param(rest)]
    _steps: Vec<(String, String)>,
}

struct Fused {
    options: Options,
    chain: Chain,
    float: Subgraph,
}

/// A layer's weights as int8, and its bias in the steps of the sums.
struct Weights {
    bytes: Value,
    range: Range,
    /// The steps for one real unit: of all weights, or of each output channel's.
    scale: Value,
    bias: Option<Value>,
}

impl Fused {
    fn parse(attrs: &mut Attrs, layer: &str) -> Result<Self> {
        let graphs = remx_passes::subgraphs(&attrs.parse::<String>(SUBGRAPHS, Some("[]"))?)?;
        let [graph] = &graphs[..] else { bail!("it needs a subgraph, so only a pass can make it") };
        let float = Subgraph::open(&graph.to_json())?;
        Ok(Self { options: Options::parse(attrs)?, chain: Chain::read(graph, layer)?, float })
    }

    fn results(&self) -> Results {
        let Options { quantized, enable_float_output, calibration, .. } = self.options;
        Results { is_float: !quantized || enable_float_output, calibration }
    }

    /// Otherwise the weight and the bias are int8, and have ranges.
    fn has_float_weights(&self) -> bool {
        self.chain.is_convolution() || self.options.channel_wise_quantize == Some(true)
    }

    /// The position of the first range among the inputs.
    fn operands(&self) -> usize {
        self.float.inputs().len()
    }

    fn given_weights(&self, forward: &Forward, data_scale: Value) -> Weights {
        let range = Range::at(forward, self.operands() + 2);
        let scale = range.scale(DType::I8);
        let bias = self.chain.has_bias().then(|| {
            let own_scale = Range::at(forward, self.operands() + 4).scale(DType::I8);
            map([data_scale * scale / own_scale, forward.input(2)], |[by, bias]| {
                (bias * by).round()
            })
        });
        Weights { bytes: forward.input(1), range, scale, bias }
    }

    /// Folds the normalization into float weights, and rounds them.
    fn rounded_weights(&self, forward: &Forward, data_scale: Value, per_channel: bool) -> Weights {
        let (shape, has_bias) = (forward.input(1).shape(), self.chain.has_bias());
        let column = |value: Value| value.reshape(&[shape[0], 1]);
        let matrix = forward.input(1).reshape(&[shape[0], shape[1..].iter().product()]);
        let (mut factor, mut bias) = (number(1.0), has_bias.then(|| column(forward.input(2))));
        if let Some(node) = &self.chain.normalization {
            let eps = attr(node, "eps").unwrap_or(f64::from(1e-3_f32));
            let inputs = &forward.inputs()[2 + usize::from(has_bias)..];
            let [by, offset] =
                normalization(inputs, eps, attr(node, "fix_gamma").unwrap_or(true)).map(column);
            (factor, bias) = (by, Some(bias.map_or(offset, |bias| bias * by + offset)));
        }

        let reaches = map([Range::of_rows(matrix).reach(), factor], |[reach, by]| reach * by.abs());
        let range = Range::symmetric(if per_channel { reaches } else { Range::of(reaches).max });
        let mut scale = range.scale(DType::I8);
        if let Some(bias) = bias.filter(|_| per_channel) {
            // Tiny weights get fewer steps, so that the bias fills at most half of int32.
            scale = map([scale, bias, data_scale], |[scale, bias, data_scale]| {
                scale.min(INT32_STEPS / 2.0 / bias.abs() / data_scale)
            });
        }
        let bytes = map([typed(DType::I8), matrix, factor, scale], |[_, weight, factor, scale]| {
            saturate(weight * factor * scale, DType::I8)
        });
        let in_steps =
            |bias| map([bias, scale * data_scale], |[bias, by]| (bias * by).round_even());
        Weights { bytes: bytes.reshape(&shape), range, scale, bias: bias.map(in_steps) }
    }

    fn quantized(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (data, out) = (forward.input(0), forward.output_spec(0)?);
        let (shape, dtype, operands) = (out.shape(), out.dtype(), self.operands());
        let data_range = Range::at(forward, operands);
        let data_scale = data_range.scale(data.dtype());
        // int32 results have one range, so they cannot have a scale for each channel.
        let result_scale = self.results().scale(dtype);
        let weights = match self.has_float_weights() {
            true => self.rounded_weights(forward, data_scale, result_scale.is_some()),
            false => self.given_weights(forward, data_scale),
        };

        let factors = [data, weights.bytes];
        let (sums, channel_axis) = match self.chain.is_convolution() {
            true => (convolve(&self.chain.layer.attrs, factors, shape, sum_type(dtype)), 1),
            false => (dense(factors, shape, sum_type(dtype))?, shape.len() - 1),
        };
        let spread = |value: Value| {
            value.reshape(&if value.size() == 1 { vec![1] } else { along(shape, channel_axis) })
        };
        let scale = result_scale.unwrap_or_else(|| data_scale * weights.scale);
        let addend = self.chain.has_sum.then(|| {
            let addend = forward.input(operands - 1);
            [addend, scale / Range::at(forward, operands + 2).scale(addend.dtype())]
        });
        let terms = Terms {
            sums,
            bias: weights.bias.map_or(number(0.0), spread),
            factor: result_scale.map_or(number(1.0), |to| spread(to / data_scale / weights.scale)),
            addend,
        };
        let result = match (&self.chain.activation, self.chain.limits()) {
            (Some(node), None) => {
                let real = terms.total(DType::F32, UNLIMITED.map(number)) / scale;
                rescale(call_with(&node.op, &node.attrs).call([real]), scale, dtype)
            }
            (_, limits) => {
                let in_steps = |limit: f32| match limit == 0.0 || limit.is_infinite() {
                    true => number(limit),
                    false => number(limit) * scale,
                };
                terms.total(dtype, limits.unwrap_or(UNLIMITED).map(in_steps))
            }
        };
        Ok(self.results().of(result, [(data_range, data.dtype()), (weights.range, DType::I8)]))
    }
}

const UNLIMITED: [f32; 2] = [f32::NEG_INFINITY, f32::INFINITY];

/// `(sums + bias) * factor`, plus the product of the `addend`.
struct Terms {
    sums: Value,
    bias: Value,
    factor: Value,
    addend: Option<[Value; 2]>,
}

impl Terms {
    fn total(&self, dtype: DType, [low, high]: [Value; 2]) -> Value {
        let [addend, by] = self.addend.unwrap_or([self.factor; 2]);
        let operands = [typed(dtype), self.sums, self.bias, self.factor, low, high, addend, by];
        let used = if self.addend.is_some() { 1..8 } else { 1..6 };
        map(operands, |operands| requantize(&operands[used.clone()], dtype))
    }
}

#[operator]
impl Operator for Fused {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        let operands = self.chain.inputs();
        signature.set_inputs(operands.iter().copied());
        if self.chain.normalization.is_some() {
            signature.mutate("mean");
            signature.mutate("var");
        }
        self.results().declare(signature)?;
        if !self.options.quantized {
            return Ok(());
        }
        let has_range = |name: &&str| !self.has_float_weights() || ["data", "sum"].contains(name);
        for name in operands.into_iter().filter(has_range) {
            for end in ["min", "max"] {
                signature.add_input(match self.chain.is_convolution() {
                    true => format!("{name}_{end}"),
                    false => format!("{end}_{name}"),
                });
            }
        }
        if self.chain.is_convolution() && !self.results().is_float {
            signature.set_outputs(["output", "output_min", "output_max"]);
        }
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes_of(&self.float, shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        if !self.options.quantized {
            return self.float.types(types);
        }
        let weight_type = if self.has_float_weights() { DType::F32 } else { DType::I8 };
        for (index, name) in self.chain.inputs().into_iter().enumerate() {
            match name {
                "data" | "sum" => drop(byte_type(types, In(index))?),
                _ => types.set(In(index), weight_type)?,
            }
        }
        range_types(types, self.operands())?;
        types.set(Out(0), self.results().dtype(self.chain.byte_type()))
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        match self.options.quantized {
            true => self.quantized(forward),
            false => Ok(self.float.call(forward.inputs().iter().copied())),
        }
    }
}
