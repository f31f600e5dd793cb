//! Softmax and its variants.

use remx_nn_spec::split_at_axis;
use remx_sdk::prelude::*;

use crate::rules::{one_float_type, shaped_like_data};
use crate::sums::{sum, sum_over};

/// Turns one line of scores, each first multiplied by `factor`, into probabilities or their logarithms.
fn normalise<T: Float>(line: &mut [T], factor: T, log: bool) {
    let top = line.iter().fold(T::neg_infinity(), |top, &x| top.max(x * factor));
    line.iter_mut().for_each(|x| *x = *x * factor - top);
    if log {
        let log_total = T::of(sum(line, T::exp).ln());
        line.iter_mut().for_each(|x| *x -= log_total);
    } else {
        line.iter_mut().for_each(|x| *x = x.exp());
        let total = T::of(sum(line, |x| x));
        line.iter_mut().for_each(|x| *x /= total);
    }
}

/// Copies data of the shape `[outer, classes, inner]` to `out`, and lets `change` rewrite each line
/// along the classes, which it gets with its index in `[outer, inner]`.
pub fn map_lines<T: Float>(
    data: &[T],
    [_, classes, inner]: [usize; 3],
    out: &mut [T],
    change: impl Fn(usize, &mut [T]) + Sync,
) {
    let size = classes * inner;
    parallel::rows(out, size, 8 * size, |outer, out| {
        out.copy_from_slice(&data[outer * size..][..size]);
        if inner == 1 {
            return change(outer, out);
        }
        let mut line = vec![T::zero(); classes];
        for lane in 0..inner {
            line.iter_mut().enumerate().for_each(|(class, x)| *x = out[class * inner + lane]);
            change(outer * inner + lane, &mut line);
            line.iter().enumerate().for_each(|(class, &x)| out[class * inner + lane] = x);
        }
    });
}

/// Output 0 becomes the softmax of input 0, seen as `[outer, classes, inner]`.
pub fn probabilities<T: Float>(call: &Call, dims: [usize; 3]) {
    let out = call.output_slice::<T>(0);
    map_lines(call.input_slice(0), dims, out, |_, line| normalise(line, T::one(), false));
}

#[derive(Params)]
struct Softmax<const LOG: bool, const NEGATE: bool> {
    /// The axis along which the results add up to 1.
    #[param(default = -1)]
    axis: i32,
    /// Divides the data first.
    temperature: Option<f64>,
    /// The result's type, if it is not the data's.
    #[param(type_info = "{None, 'float16', 'float32', 'float64'},optional, default='None'")]
    dtype: Option<DType>,
    /// For `softmax` alone: takes only the first `length` elements of each line, and zeroes the rest.
    #[param(default = false)]
    use_length: Option<bool>,
}

impl<const LOG: bool, const NEGATE: bool> Softmax<LOG, NEGATE> {
    fn has_length(&self) -> bool {
        self.use_length == Some(true)
    }

    fn factor(&self) -> f64 {
        (if NEGATE { -1.0 } else { 1.0 }) / self.temperature.unwrap_or(1.0)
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
        let Some(mut dims) = shaped_like_data(shapes, 1)? else { return Ok(()) };
        dims.remove(axis_index(self.axis, dims.len())?);
        if self.has_length() {
            shapes.set(In(1), if dims.is_empty() { vec![1] } else { dims })?;
        }
        Ok(())
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        let Some(dtype) = self.dtype else { return types.same([In(0), Out(0)]) };
        types.set(Out(0), dtype)?;
        types.default_to(In(0), dtype);
        types.require_float(Out(0))
    }

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        if T::DTYPE != DType::F64 && call.dtype(Out(0)) == DType::F64 {
            return self.compute_as::<f64>(call);
        }
        let shape = call.shape(In(0));
        let dims = split_at_axis(shape, axis_index(self.axis, shape.len())?);
        let lengths = if self.has_length() { call.input_slice::<i64>(1) } else { &[] };
        ensure!(lengths.iter().all(|&length| length >= 0), "length must not be negative");
        map_lines(call.input_slice(0), dims, call.output_slice(0), |index, line| {
            let length = lengths.get(index).map_or(dims[1], |&length| length as usize);
            let (used, rest) = line.split_at_mut(length.min(dims[1]));
            normalise(used, T::of(self.factor()), LOG);
            rest.fill(T::zero());
        });
        Ok(())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let (head, out, factor) = (g.output_grad(0), g.output(0), self.factor());
        let axes = [axis_index(self.axis, out.shape().len())?];
        let gradient = if LOG {
            map([head, out, sum_over(head, axes)], |[g, y, total]| (g - y.exp() * total) * factor)
        } else {
            map([head, out, sum_over(head * out, axes)], |[g, y, total]| (g - total) * y * factor)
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

#[cfg(test)]
mod tests {
    use remx_sdk::testing::Case;

    #[test]
    fn large_scores_neither_overflow_nor_underflow() {
        let run = |name| Case::new(name).input(&[3], &[1e4f32, 0.0, f32::NEG_INFINITY]).run();
        assert_eq!(run("softmax").unwrap()[0].as_slice().unwrap(), [1.0, 0.0, 0.0]);
        let logs = run("log_softmax").unwrap().remove(0);
        assert_eq!(logs.as_slice().unwrap(), [0.0, -1e4, f64::NEG_INFINITY]);
    }

    #[test]
    fn a_length_masks_the_rest_of_its_line() {
        let case = Case::new("softmax").attr("use_length", true).attr("axis", 0);
        let out = case.input(&[2, 3], &[7.0f32; 6]).input(&[3], &[0, 1, 9]).run().unwrap();
        assert_eq!(out[0].as_slice().unwrap(), [0.0, 1.0, 0.5, 0.0, 0.0, 0.5]);
    }
}
