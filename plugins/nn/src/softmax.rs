//! Softmax and its variants.

use remx_sdk::prelude::*;

use crate::rules::{one_float_type, shaped_like_data};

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
        let axis = axis_index(self.0.axis, data.shape().len())? as i32;
        let (scores, factor) = (
            if dtype.size() > data.dtype().size() { data.cast(dtype) } else { data },
            self.factor(),
        );
        let normalize = |scores: Expr| {
            let shifted = scores - scores.max_along(axis);
            let total = shifted.exp().sum(axis);
            if LOG { shifted - total.ln() } else { shifted.exp() * total.recip() }
        };
        let out = if self.has_length() {
            let mut across = data.shape();
            let length = std::mem::replace(&mut across[axis as usize], 1);
            let places = Value::positions(length, axis as usize, across.len());
            let lengths = forward.input(1).reshape(&across).cast(places.dtype());
            map([scores, places, lengths], |[x, place, length]| {
                let is_used = place.lt(length);
                is_used.select(normalize(is_used.select(scaled(x, factor), f64::NEG_INFINITY)), 0)
            })
        } else {
            map([scores], |[x]| normalize(scaled(x, factor)))
        };
        Ok(vec![out.cast(dtype)])
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let (head, out, factor) = (g.output_grad(0), g.output(0), self.factor());
        if out.shape().is_empty() {
            return Ok(Vec::new());
        }
        let axis = axis_index(self.0.axis, out.shape().len())? as i32;
        let gradient = match LOG {
            true => map([head, out], |[g, y]| scaled(g - y.exp().mul_no_nan(g.sum(axis)), factor)),
            false => {
                op("_softmax_gradient").attr("axis", axis).attr("factor", factor).call([head, out])
            }
        };
        Ok(vec![gradient.cast(g.input(0).dtype())])
    }
}

fn scaled(value: Expr, factor: f64) -> Expr {
    if factor == 1.0 { value } else { value * factor }
}

#[derive(Params)]
struct Gradient(remx_nn_spec::SoftmaxGradient);

/// A score that is masked, or past the length, has an output of 0 and takes no part.
#[operator(internal, shapes = Shapes::all_same, types = one_float_type)]
fn _softmax_gradient(Gradient(params): &Gradient, head: Value, output: Value) -> Value {
    map([head, output], |[g, y]| {
        scaled((g - g.mul_no_nan(y).sum(params.axis)).mul_no_nan(y), params.factor)
    })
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
