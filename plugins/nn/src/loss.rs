//! Losses. Most pass a prediction on, and stand for their loss in the gradient alone.
//!
//! Such a gradient reads the data and not the output, through which a second derivative would get the
//! loss's gradient again.

use remx_sdk::prelude::*;

use crate::rules::{one_float_type, shaped_like_data, typed_by_data};
use crate::sums::{mean_over, sum, sum_over, widened};

#[derive(Choice, Clone, Copy)]
pub enum Normalization {
    Null,
    Batch,
    Valid,
}

const LINEAR: u8 = 0;
const LOGISTIC: u8 = 1;
const ABSOLUTE: u8 = 2;

#[derive(Params)]
struct Regression<const KIND: u8> {
    /// Multiplies the gradient, which is also divided by the number of outputs for each example.
    #[param(default = 1)]
    grad_scale: f32,
}

#[operator]
impl<const KIND: u8> Operator for Regression<KIND> {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shaped_like_data(shapes, 1)?;
        let Some(data) = shapes.known(In(0)) else { return Ok(()) };
        if let Some(label) = shapes.known(In(1)) {
            let size = |shape: &[usize]| shape.iter().product::<usize>();
            let fits = label.first() == data.first() && size(&label) == size(&data);
            ensure!(fits, "label {} does not fit data {}", Tuple(&label), Tuple(&data));
            return Ok(());
        }
        let is_column = data[1..] == [1] && shapes.dims(In(1)).is_none_or(|dims| dims.len() == 1);
        shapes.set(In(1), if is_column { vec![data[0]] } else { data })
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        typed_by_data(types)?;
        types.require_float(In(0))
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let data = forward.input(0);
        Ok(vec![if KIND == LOGISTIC { map([data], |[x]| x.sigmoid()) } else { data }])
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let shape = g.output(0).shape();
        let scale = f64::from(self.grad_scale) / shape[1..].iter().product::<usize>() as f64;
        Ok(vec![map([g.input(0), g.input(1).reshape(&shape)], |[x, label]| {
            let y = if KIND == LOGISTIC { x.sigmoid() } else { x };
            (if KIND == ABSOLUTE { (y - label).sign() } else { y - label }) * scale
        })])
    }
}

register!(|offers| {
    let define = |name, alias, doc| {
        let inputs = ["data: The predictions.", "label: The right answers."];
        Definition::new(name).aliases([alias]).doc(doc).inputs(inputs)
    };
    offers.operator::<Regression<LINEAR>>(define(
        "LinearRegressionOutput",
        "_sparse_LinearRegressionOutput",
        "The data, with the gradient of half its squared distance from `label`.",
    ));
    offers.operator::<Regression<LOGISTIC>>(define(
        "LogisticRegressionOutput",
        "_sparse_LogisticRegressionOutput",
        "The sigmoid of the data, with the gradient of its cross-entropy with `label`.",
    ));
    offers.operator::<Regression<ABSOLUTE>>(define(
        "MAERegressionOutput",
        "_sparse_MAERegressionOutput",
        "The data, with the gradient of its absolute distance from `label`.",
    ));
});

#[derive(Params)]
struct MakeLoss {
    /// The gradient of each element, before normalisation.
    #[param(default = 1)]
    grad_scale: f32,
    /// `valid` counts the elements above this.
    #[param(default = 0)]
    valid_thresh: f32,
    /// Divides the gradient by nothing, by the number of rows, or by the number of valid elements.
    #[param(default = "null")]
    normalization: Normalization,
}

/// Marks the data as a loss: it passes through, and its gradient is a constant.
#[operator(name = "MakeLoss")]
impl Operator for MakeLoss {
    fn expression(&self, inputs: &[Expr]) -> Vec<Expr> {
        inputs.to_vec()
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let (data, scale) = (g.input(0), f64::from(self.grad_scale));
        let (shape, dtype) = (data.shape(), data.dtype());
        Ok(vec![match self.normalization {
            Normalization::Null => Value::full(&shape, dtype, scale),
            // As in make_loss-inl.h, the batch is all axes but the last.
            Normalization::Batch => {
                let rows: usize = shape.iter().rev().skip(1).product();
                Value::full(&shape, dtype, scale / rows as f64)
            }
            Normalization::Valid => {
                let valid = map([widened(data)], |[x]| x.gt(self.valid_thresh));
                let each = map([sum_over(valid, 0..shape.len())], |[count]| scale / count.max(1));
                each.cast(dtype).broadcast_to(&shape)
            }
        }])
    }
}

/// 1 at each label's class along the last axis of `data`, and 0 elsewhere.
fn one_hot(label: Value, data: Value) -> Value {
    let shape = data.shape();
    let call = op("one_hot").attr("depth", shape[shape.len() - 1]).attr("dtype", data.dtype());
    call.call([label]).reshape(&shape)
}

#[derive(Params)]
struct SvmOutput {
    /// The score from which a right answer has no loss.
    #[param(default = 1)]
    margin: f32,
    /// Multiplies the gradient.
    #[param(default = 1)]
    regularization_coefficient: f32,
    /// Uses the hinge loss, and not its square.
    #[param(default = false)]
    use_linear: bool,
}

/// The data, with the gradient of a hinge loss of each class against the rest.
///
/// A label that is out of range matches no class.
#[operator(name = "SVMOutput", inputs = ["data: The scores.", "label: The class numbers."])]
impl Operator for SvmOutput {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let Some(data) = shaped_like_data(shapes, 2)? else { return Ok(()) };
        shapes.set(In(1), data[..data.len() - 1].to_vec())
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        typed_by_data(types)?;
        types.require_float(In(0))
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        Ok(vec![forward.input(0)])
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(vec![map([g.input(0), one_hot(g.input(1), g.input(0))], |[score, is_label]| {
            let direction = is_label.select(-1, 1);
            let excess = (score * direction + self.margin).max(0);
            let derivative = if self.use_linear { excess.sign() } else { excess * 2 };
            direction * derivative * self.regularization_coefficient
        })])
    }
}

#[derive(Params)]
struct CrossEntropy;

/// The sum over the examples of `-log(softmax(data)[label])`.
#[operator(
    name = "softmax_cross_entropy",
    inputs = ["data: One row of scores for each example.", "label: The class numbers."],
)]
impl Operator for CrossEntropy {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.rank(In(0), 2)?;
        shapes.rank(In(1), 1)?;
        shapes.same_dim([(In(0), 0), (In(1), 0)])?;
        shapes.set(Out(0), [1])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        typed_by_data(types)
    }

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        let (data, classes) = (call.input_slice::<T>(0), call.shape(In(0))[1]);
        let mut total = 0.0;
        for (index, &label) in call.input_slice::<f64>(1).iter().enumerate() {
            let is_class = (0.0..classes as f64).contains(&label);
            ensure!(is_class, "label {label} is not one of the {classes} classes");
            let row = &data[index * classes..][..classes];
            let top = row.iter().copied().fold(T::neg_infinity(), T::max);
            total += sum(row, |x| (x - top).exp()).ln() + (top - row[label as usize]).as_f64();
        }
        call.output_slice(0)[0] = total;
        Ok(())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let (data, head) = (g.input(0), g.output_grad(0));
        let operands = [op("softmax").call([data]), one_hot(g.input(1), data), head];
        Ok(vec![map(operands, |[y, target, g]| (y - target) * g)])
    }
}

#[derive(Params)]
struct SparsenessPenalty {
    /// The mean activation to aim for.
    #[param(default = 0.1, min = 0, max = 1)]
    sparseness_target: f32,
    /// Multiplies the penalty.
    #[param(default = 0.001)]
    penalty: f32,
    /// How much of the moving average carries over at each step.
    #[param(default = 0.9, min = 0, max = 1)]
    momentum: f32,
}

/// The data, whose gradient gains a Kullback-Leibler penalty on each unit's mean activation.
#[operator(name = "IdentityAttachKLSparseReg", inputs = ["data: Activations between 0 and 1."])]
impl Operator for SparsenessPenalty {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.add_mutated_input("moving_avg");
        signature.variable_attr("moving_avg", "__init__", r#"["zero", {}]"#);
        signature.add_output("average", true);
        signature.keeps_statistics();
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let data = shapes.rank(In(0), 2)?;
        shapes.set(In(1), [data[1]])?;
        shapes.same([In(1), Out(1)])?;
        shapes.same([In(0), Out(0)])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        one_float_type(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (data, moving) = (forward.input(0), forward.input(1));
        let mean = mean_over(data, [0]).reshape(&moving.shape());
        let blend = |[old, new]: [Expr; 2]| old * self.momentum + new * (1.0 - self.momentum);
        Ok(vec![data, map([moving, mean], blend)])
    }

    fn update_statistics(&self, inputs: &[Value], outputs: &[Value]) -> Result<()> {
        op("_replace_average").call_all([outputs[1], inputs[1]]);
        Ok(())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let target = f64::from(self.sparseness_target);
        let operands = [g.output_grad(0), g.output(1), mean_over(g.input(0), [0])];
        Ok(vec![map(operands, |[g, average, mean]| {
            let rate = average.with_derivatives([(mean, (1.0 - self.momentum).into())]);
            g + ((1.0 - target) / (1.0 - rate) - target / rate) * self.penalty
        })])
    }
}

#[operator(name = "_replace_average", outputs = [], internal)]
fn replace_average(new: Expr, average: &mut Expr) {
    *average = new;
}

#[cfg(test)]
mod tests {
    use remx_sdk::testing::Case;

    #[test]
    fn cross_entropy_has_no_ceiling_and_checks_its_labels() {
        let run = |label: f32| {
            let case = Case::new("softmax_cross_entropy").input(&[1, 2], &[0.0f32, 500.0]);
            case.input(&[1], &[label]).run()
        };
        assert_eq!(run(0.0).unwrap()[0][0], 500.0);
        assert!(run(2.0).unwrap_err().to_string().contains("label 2"));
    }
}
