use remx_nn_spec::split_at_axis;
use remx_sdk::prelude::*;

use crate::loss::Normalization;
use crate::rules::{product, shaped_like_data, typed_by_data};

#[derive(Params)]
struct SoftmaxOutput {
    /// Multiplies the gradient.
    #[param(default = 1)]
    grad_scale: f32,
    /// The label of examples that `use_ignore` leaves out, and that `valid` does not count.
    #[param(default = -1)]
    ignore_label: f32,
    /// The classes are axis 1, and each position of the later axes has a label.
    #[param(default = false)]
    multi_output: bool,
    /// Gives no gradient to examples that have `ignore_label`.
    #[param(default = false)]
    use_ignore: bool,
    /// The classes are the last axis. Otherwise they are all axes but the first.
    #[param(default = false)]
    preserve_shape: bool,
    /// Divides the gradient by nothing, by the batch size, or by the number of valid labels.
    #[param(default = "null")]
    normalization: Normalization,
    /// Multiplies the gradient by the head gradient.
    #[param(default = false)]
    out_grad: bool,
    /// The probability that the target takes from the label and spreads over the other classes.
    #[param(default = 0, min = 0, max = 1)]
    smooth_alpha: f32,
}

impl SoftmaxOutput {
    /// The data as `[examples, classes, positions]`.
    fn dims(&self, shape: &[usize]) -> [usize; 3] {
        match (self.multi_output, self.preserve_shape) {
            (true, _) => split_at_axis(shape, 1),
            (_, true) => split_at_axis(shape, shape.len() - 1),
            _ => [shape[0], shape[1..].iter().product(), 1],
        }
    }

    /// What the target gives to the label's class, and to each other one.
    fn targets(&self, classes: usize) -> [f64; 2] {
        // As in softmax_output-inl.h, there is no smoothing with `multi_output`.
        let alpha = if self.multi_output { 0.0 } else { f64::from(self.smooth_alpha) };
        [1.0 - alpha, alpha / (classes.max(2) - 1) as f64]
    }

    /// What the backward kernel gives, as calls that any device can run.
    fn gradient_by_calls(&self, out: Value, label: Value) -> Value {
        let dims @ [examples, classes, positions] = self.dims(&out.shape());
        let ([hit, miss], ignored) = (self.targets(classes), self.ignore_label.trunc());
        let places = Value::positions(classes, 1, 3);
        let labels = label.reshape(&[examples, 1, positions]).cast(places.dtype());
        let divisor = match self.normalization {
            Normalization::Null => Value::full(&[1], DType::F32, positions as f64),
            Normalization::Batch => Value::full(&[1], DType::F32, label.size() as f64),
            Normalization::Valid => map([labels], |[label]| label.trunc().ne(ignored)).sum_to(&[1]),
        };
        let gradient =
            map([out.reshape(&dims), places, labels, divisor], |[y, class, label, divisor]| {
                let error = (y - class.eq(label.trunc()).select(hit, miss)) * self.grad_scale
                    / divisor.max(1);
                if self.use_ignore { label.trunc().eq(ignored).select(0, error) } else { error }
            });
        gradient.reshape(&out.shape())
    }

    /// The shapes that labels may have if they are class numbers. The first is the one inferred.
    fn label_shapes(&self, data: &[i64]) -> Result<Vec<Vec<i64>>> {
        if !self.multi_output {
            return Ok(vec![data[..data.len() - 1].to_vec()]);
        }
        let (batch, positions) = (&data[..1], &data[2..]);
        let flat = vec![data[0], product(positions)?];
        Ok(vec![flat, [batch, positions].concat(), [batch, &[1], positions].concat()])
    }
}

/// Softmax, with the gradient of the cross-entropy between it and `label`.
///
/// Labels are class numbers, of which one out of range matches no class; or they are
/// probabilities in the data's shape.
#[operator(
    name = "SoftmaxOutput",
    aliases = ["Softmax"],
    inputs = ["data: The scores.", "label: The right answers."],
)]
impl Operator for SoftmaxOutput {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let least_rank = 1 + usize::from(self.multi_output);
        let Some(data) = shaped_like_data(shapes, least_rank)? else { return Ok(()) };
        let (mut allowed, label) = (self.label_shapes(&data)?, shapes.dims(In(1)));
        allowed.push(data);
        let agree = |(&a, &b): (&i64, &i64)| a == b || a == UNKNOWN || b == UNKNOWN;
        let fits = |dims: &&Vec<i64>| {
            label.as_ref().is_some_and(|l| l.len() == dims.len() && l.iter().zip(*dims).all(agree))
        };
        match allowed.iter().filter(fits).collect::<Vec<_>>()[..] {
            [] => shapes.set(In(1), allowed[0].clone()),
            [only] => shapes.set(In(1), only.clone()),
            _ => Ok(()),
        }
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        typed_by_data(types)?;
        types.require_float(In(0))
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (data, shape) = (forward.input(0), forward.input(0).shape());
        let lines = data.reshape(&self.dims(&shape));
        Ok(vec![op("softmax").attr("axis", 1).call([lines]).reshape(&shape)])
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let (shape, label) = (g.output(0).shape(), g.input(1));
        let dims @ [examples, _, positions] = self.dims(&shape);
        let lines = [g.output(0), g.input(0)].map(|all| all.reshape(&dims));
        let out = op("_known_softmax").call(lines).reshape(&shape);
        let gradient = match out.shape() == label.shape() {
            true => map([out, label], |[y, target]| (y - target) * self.grad_scale),
            false if g.is_on_gpu() && label.size() == examples * positions => {
                self.gradient_by_calls(out, label)
            }
            false => g.kernel([out, label])[0],
        };
        Ok(vec![if self.out_grad { gradient * g.output_grad(0) } else { gradient }])
    }

    fn backward<T: Float>(&self, call: &Call) -> Result<()> {
        let [examples, classes, positions] = self.dims(call.shape(In(0)));
        let (labels, ignored) = (call.input_slice::<i64>(1), self.ignore_label as i64);
        let count = examples * positions;
        ensure!(labels.len() >= count, "label has {} elements, not {count}", labels.len());
        let divisor = match self.normalization {
            Normalization::Null => positions,
            Normalization::Batch => labels.len(),
            Normalization::Valid => labels.iter().filter(|&&label| label != ignored).count(),
        };
        let scale = T::of(f64::from(self.grad_scale) / divisor.max(1) as f64);
        let [hit, miss] = self.targets(classes).map(T::of);
        let (out, size) = (call.input_slice::<T>(0), classes * positions);
        parallel::rows(call.output_slice::<T>(0), size, size, |example, grad| {
            let labels = &labels[example * positions..][..positions];
            let places = (0..).flat_map(|class| labels.iter().map(move |&label| (class, label)));
            for ((grad, &y), (class, label)) in
                grad.iter_mut().zip(&out[example * size..]).zip(places)
            {
                let is_ignored = self.use_ignore && label == ignored;
                let target = if class == label { hit } else { miss };
                *grad = if is_ignored { T::zero() } else { (y - target) * scale };
            }
        });
        Ok(())
    }

    fn backward_gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(g.derive(&[self.gradient_by_calls(g.input(0), g.input(1))]))
    }
}

#[derive(Params)]
struct KnownSoftmax;

/// `out`, which is the softmax of `data` along axis 1, with softmax's gradient. A second derivative
/// cannot go back through the loss layer itself, whose gradient is not the derivative of its output.
#[operator(name = "_known_softmax", inputs = ["out", "data"], internal, same_bytes)]
impl Operator for KnownSoftmax {
    fn expression(&self, inputs: &[Expr]) -> Vec<Expr> {
        vec![inputs[0]]
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let (data, head) = (g.input(1), g.output_grad(0));
        let softmax = op("softmax").attr("axis", 1).call([data]);
        Ok(vec![Value::ZERO, differentiate(&[softmax], &[head], &[data])[0]])
    }
}
