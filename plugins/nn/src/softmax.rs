//! Softmax and its variants.

use remx_sdk::prelude::*;

use crate::rules::{one_float_type, shaped_like_data};
use crate::sums::{sum_over, widened};

#[derive(Params)]
struct Softmax<const LOG: bool, const NEGATE: bool>(remx_nn_spec::Softmax);

impl<const LOG: bool, const NEGATE: bool> Softmax<LOG, NEGATE> {
    fn has_length(&self) -> bool {
        self.0.use_length == Some(true)
    }

    fn factor(&self) -> f64 {
        (if NEGATE { -1.0 } else { 1.0 }) / self.0.temperature.unwrap_or(1.0)
    }
}

/// For each element of an array of this shape, whether it is within its line's length.
fn within(lengths: Value, shape: &[usize], axis: usize) -> Value {
    let (mut along, mut across) = (vec![1; shape.len()], shape.to_vec());
    (along[axis], across[axis]) = (shape[axis], 1);
    let places = op("_arange").attr("start", 0).attr("stop", shape[axis]);
    let places = places.attr("dtype", DType::I32).call([]).reshape(&along);
    map([places, lengths.reshape(&across)], |[place, length]| place.lt(length)).cast(DType::U8)
}

#[operator]
impl<const LOG: bool, const NEGATE: bool> Operator for Softmax<LOG, NEGATE> {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        ensure!(!(self.has_length() && (LOG || NEGATE)), "use_length is for softmax alone");
        signature.keep_input_if("length", self.has_length());
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let dims = shaped_like_data(shapes, self.has_length().into())?;
        let Some(mut dims) = dims.filter(|dims| !dims.is_empty()) else { return Ok(()) };
        dims.remove(axis_index(self.0.axis, dims.len())?);
        if self.has_length() {
            shapes.set(In(1), if dims.is_empty() { vec![1] } else { dims })?;
        }
        Ok(())
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        if let Some(dtype) = self.0.dtype {
            types.set(Out(0), dtype)?;
            types.default_to(In(0), dtype);
        } else {
            types.same([In(0), Out(0)])?;
        }
        types.require_float(In(0))?;
        types.require_float(Out(0))
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (data, dtype) = (forward.input(0), forward.output_spec(0)?.dtype());
        if data.size() == 0 {
            return Ok(vec![data.cast(dtype)]);
        }
        if data.shape().is_empty() {
            return Ok(vec![
                map([data], |[x]| x.abs().lt(f64::INFINITY).select(i32::from(!LOG), f64::NAN))
                    .cast(dtype),
            ]);
        }
        let axis = axis_index(self.0.axis, data.shape().len())?;
        let mut scores = if dtype == DType::F64 { data.cast(dtype) } else { widened(data) };
        if self.factor() != 1.0 {
            scores = scores * self.factor();
        }
        let mask = self.has_length().then(|| within(forward.input(1), &data.shape(), axis));
        if let Some(mask) = mask {
            scores = map([scores, mask], |[x, used]| used.select(x, f64::NEG_INFINITY));
        }
        let top = op("max").attr("axis", axis).attr("keepdims", true).call([scores]);
        let powers = map([scores, top], |[x, top]| (x - top).exp());
        let total = sum_over(powers, [axis]);
        let out = match mask {
            Some(mask) => map([powers, total, mask], |[x, total, used]| used.select(x / total, 0)),
            None if LOG => {
                let log_total = map([total], |[total]| total.ln());
                map([scores, top, log_total], |[x, top, log_total]| x - top - log_total)
            }
            None => powers / total,
        };
        Ok(vec![out.cast(dtype)])
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let (head, out, factor) = (g.output_grad(0), g.output(0), self.factor());
        if out.shape().is_empty() {
            return Ok(Vec::new());
        }
        let axes = [axis_index(self.0.axis, out.shape().len())?];
        let gradient = if LOG {
            let total = sum_over(head, axes);
            map([head, out, total], |[g, y, total]| (g - y.exp().mul_no_nan(total)) * factor)
        } else {
            // A score that is masked, or past the length, has an output of 0 and takes no part.
            let total = sum_over(map([head, out], |[g, y]| g.mul_no_nan(y)), axes);
            map([head, out, total], |[g, y, total]| (g - total).mul_no_nan(y) * factor)
        };
        Ok(vec![gradient.cast(g.input(0).dtype())])
    }
}

register!(|offers| {
    offers.operator::<Softmax<false, false>>(
        Definition::new("softmax")
            .doc("`exp(x)` divided by its sum along an axis.")
            .aliases(["_npx_softmax"])
            .inputs(["data: The scores.", "length: How many elements of each line take part."]),
    );
    offers.operator::<Softmax<true, false>>(
        Definition::new("log_softmax")
            .doc("The logarithm of `softmax`, computed without underflow.")
            .aliases(["_npx_log_softmax"]),
    );
    offers.operator::<Softmax<false, true>>(Definition::new("softmin").doc("`softmax` of `-x`."));
});

#[derive(Choice, Clone, Copy)]
enum Extent {
    Instance,
    Channel,
}

#[derive(Params)]
struct SoftmaxActivation {
    /// Over the last axis, or over the channels at each position.
    #[param(default = "instance")]
    mode: Extent,
}

/// An older form of `softmax`.
#[operator(
    name = "SoftmaxActivation",
    shapes = |shapes| shaped_like_data(shapes, 1).map(drop),
    types = one_float_type,
)]
fn softmax_activation(params: &SoftmaxActivation, data: Value) -> Value {
    let axis = match params.mode {
        Extent::Instance => -1,
        Extent::Channel => 1,
    };
    op("softmax").attr("axis", axis).call([data])
}
