//! Variances and weighted means.

use remx_sdk::prelude::*;

use super::axes::Over;
use crate::listing::SIGNED_TYPES;
use crate::types;

define! {
    /// The variance along the given axes. For integers it is float32.
    "_npi_var" = Spread<false>, inputs(["a"]), outputs(["var"]);
    /// The standard deviation along the given axes. For integers it is float32.
    "_npi_std" = Spread<true>, inputs(["a"]), outputs(["std"]);
}

#[derive(Params)]
struct Spread<const ROOT: bool> {
    /// The axes to reduce. With None, all are.
    axis: Option<Vec<i64>>,
    /// The type of the result, if it is not to follow from that of the input.
    #[param(type_info = SIGNED_TYPES)]
    dtype: Option<DType>,
    /// The sum of squares is divided by the number of elements less this.
    #[param(default = 0)]
    ddof: i32,
    /// Keeps the reduced axes, with length 1.
    #[param(default = false)]
    keepdims: bool,
}

#[operator]
impl<const ROOT: bool> Operator for Spread<ROOT> {
    fn types(&self, types: &mut Types) -> Result<()> {
        match self.dtype {
            Some(dtype) => types.set(Out(0), dtype),
            None => types::from_input(types, &types::as_float),
        }
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let data = forward.input(0);
        let over = Over::new(data, self.axis.as_deref())?;
        let dtype = self.dtype.unwrap_or(types::as_float(data.dtype()));
        let working = types::promoted(types::working_float(data.dtype()), dtype);
        let sum = if data.dtype() == working || over.axes.is_empty() {
            let data = data.cast(working);
            over.reduce(
                "sum",
                map([data, over.reduce("mean", data)], |[x, mean]| (x - mean).square()),
            )
        } else {
            let call = op("_squared_deviations").attr("axis", &over.axes).attr("keepdims", true);
            call.output(&over.result_shape(true), working).call([data])
        };
        let divisor = (over.count() as f64 - f64::from(self.ddof)).max(0.0);
        let spread = map([sum], |[sum]| {
            let variance = sum / divisor;
            let root = variance.sqrt();
            // Where all elements are equal the gradient is 0, not 0 times infinity.
            let derivative = root.eq(0).select(0, 0.5 / root);
            if ROOT { root.with_derivatives([(variance, derivative)]) } else { variance }
        });
        over.finish(spread, self.keepdims, dtype)
    }
}

#[derive(Params)]
struct Average {
    /// The axes to reduce. With None, all are.
    axis: Option<Vec<i64>>,
    /// Adds a second result, the sum of the weights.
    #[param(default = false)]
    returned: bool,
    /// Whether `weights` is given. If not, each weight is 1.
    #[param(default = true)]
    weighted: bool,
}

/// `weights`, with the rank of the data.
fn aligned(weights: Value, over: &Over) -> Result<Value> {
    match (&weights.shape()[..], &over.axes[..]) {
        (shape, _) if shape == over.shape => Ok(weights),
        (&[length], &[axis]) if length == over.shape[axis] => {
            let mut shape = vec![1; over.shape.len()];
            shape[axis] = length;
            Ok(weights.reshape(&shape))
        }
        (shape, _) => bail!(
            "weights has shape {}, but must have shape {}, or be a vector along the only axis",
            Tuple(shape),
            Tuple(&over.shape)
        ),
    }
}

/// The weighted mean along the given axes. For integers it is float32.
#[operator(
    name = "_npi_average",
    inputs = ["a", "weights: In the shape of `a`, or one for each position on the only axis."],
    outputs = ["output0"],
)]
impl Operator for Average {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.keep_input_if("weights", self.weighted);
        if self.returned {
            signature.add_output("output1", false);
        }
        Ok(())
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        let Some(joint) = types::of_inputs(types) else { return Ok(()) };
        let dtype = types::promoted(types::as_float(types.get(In(0)).unwrap_or(joint)), joint);
        (0..types.output_count()).try_for_each(|i| types.set(Out(i), dtype))
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (inputs, data) = (forward.inputs(), forward.input(0));
        let over = Over::new(data, self.axis.as_deref())?;
        let joint = inputs.iter().map(|input| input.dtype()).fold(data.dtype(), types::promoted);
        let working = types::working_float(joint);
        let (mean, total) = if let Some(&weights) = inputs.get(1) {
            let weights = aligned(weights, &over)?.cast(working);
            let total = over.reduce("sum", weights);
            (over.reduce("sum", weights * data) / total, total)
        } else {
            (over.reduce_as("mean", data, working), Value::full(&[], working, over.count() as f64))
        };
        let dtype = types::promoted(types::as_float(data.dtype()), joint);
        let mut results = over.finish(mean, false, dtype)?;
        if self.returned {
            results.extend(over.finish(total.broadcast_to(&mean.shape()), false, dtype)?);
        }
        Ok(results)
    }
}
