//! Connectionist temporal classification (Graves et al., 2006).

mod unrolled;

use ndarray::{Array2, ArrayView2, ArrayView3, ArrayViewMut2, ArrayViewMut3, Axis, s};
use remx_sdk::prelude::*;

use crate::columns::filled_matrix;

#[derive(Params)]
struct CtcLoss(remx_nn_spec::CtcLoss);

fn log_add(a: f64, b: f64) -> f64 {
    let (high, low) = if a > b { (a, b) } else { (b, a) };
    if low == f64::NEG_INFINITY { high } else { high + (low - high).exp().ln_1p() }
}

/// For each step and state, the log-probability of all paths that arrive there, not counting that
/// step's own output. The states are the label's classes with a blank around each.
fn arrivals(log_probs: ArrayView2<f64>, states: &[usize]) -> Array2<f64> {
    let mut table = filled_matrix((log_probs.nrows(), states.len()), f64::NEG_INFINITY);
    table.row_mut(0).iter_mut().take(2).for_each(|start| *start = 0.0);
    for step in 1..log_probs.nrows() {
        for state in 0..states.len() {
            let skips_blank = state >= 2 && states[state] != states[state - 2];
            let sources = state.saturating_sub(1 + usize::from(skips_blank))..=state;
            let paths =
                sources.map(|from| table[[step - 1, from]] + log_probs[[step - 1, states[from]]]);
            table[[step, state]] = paths.fold(f64::NEG_INFINITY, log_add);
        }
    }
    table
}

/// One sequence's loss. Its gradient goes into `gradient`, which starts as zeros.
fn loss<T: Float>(
    scores: ArrayView2<T>,
    states: &[usize],
    gradient: Option<ArrayViewMut2<T>>,
) -> f64 {
    let (steps, count) = (scores.nrows(), states.len());
    if steps == 0 {
        return if count == 1 { 0.0 } else { f64::INFINITY };
    }
    let mut log_probs = filled_matrix(scores.dim(), 0.0);
    log_probs.zip_mut_with(&scores, |log_prob, score| *log_prob = score.as_f64());
    for mut row in log_probs.rows_mut() {
        let top = row.fold(f64::NEG_INFINITY, |top, &x| top.max(x));
        row -= top + row.fold(0.0, |total, x| total + (x - top).exp()).ln();
    }
    let before = arrivals(log_probs.view(), states);
    let through = |step, state: usize| before[[step, state]] + log_probs[[step, states[state]]];
    let ends = (count.saturating_sub(2)..count).map(|state| through(steps - 1, state));
    let total = ends.fold(f64::NEG_INFINITY, log_add);
    if let Some(mut gradient) = gradient.filter(|_| total != f64::NEG_INFINITY) {
        let reversed: Vec<usize> = scratch::collect(states.iter().rev().copied());
        let after = arrivals(log_probs.slice(s![..;-1, ..]), &reversed);
        for (step, mut row) in gradient.rows_mut().into_iter().enumerate() {
            row.zip_mut_with(&log_probs.row(step), |derivative, log_prob| {
                *derivative = T::of(log_prob.exp())
            });
            for (state, &class) in states.iter().enumerate() {
                let paths = through(step, state) + after[[steps - 1 - step, count - 1 - state]];
                row[class] -= T::of((paths - total).exp());
            }
        }
    }
    -total
}

/// One sequence's entry in an input of lengths.
fn length(name: &str, lengths: &[i64], sequence: usize, limit: usize) -> Result<usize> {
    let length = lengths[sequence];
    ensure!((0..=limit as i64).contains(&length), "{name} has {length}, outside 0 to {limit}");
    Ok(length as usize)
}

impl CtcLoss {
    fn keep_lengths(&self, signature: &mut Signature) {
        signature.keep_input_if("data_lengths", self.0.use_data_lengths);
        signature.keep_input_if("label_lengths", self.0.use_label_lengths);
    }

    /// Each sequence's number of steps, and its states.
    fn sequences(&self, call: &Call) -> Result<Vec<(usize, Vec<usize>)>> {
        let [steps, batch, classes] = [0, 1, 2].map(|axis| call.shape(In(0))[axis]);
        ensure!(classes > 0, "data must have at least one class");
        let (blank, padding) = self.0.blank_and_padding(classes);
        let (labels, width) = (call.input_slice::<i64>(1), call.shape(In(1))[1]);
        let data_lengths = self.0.use_data_lengths.then(|| call.input_slice(2));
        let label_lengths =
            self.0.use_label_lengths.then(|| call.input_slice(call.input_count() - 1));
        let sequence = |index: usize| {
            let label = &labels[index * width..][..width];
            let count = match label_lengths {
                Some(lengths) => length("label_lengths", lengths, index, width)?,
                None => label.iter().position(|&class| class == padding).unwrap_or(width),
            };
            let mut states = scratch::reserve(2 * count + 1);
            states.push(blank);
            for &class in &label[..count] {
                let is_class = (0..classes as i64).contains(&class);
                ensure!(is_class, "label {class} is not one of the {classes} classes");
                states.extend([class as usize, blank]);
            }
            let given = data_lengths.map(|lengths| length("data_lengths", lengths, index, steps));
            Ok((given.unwrap_or(Ok(steps))?, states))
        };
        scratch::try_collect((0..batch).map(sequence))
    }
}

/// For each sequence, minus the log-probability that it spells its label once repeats are merged
/// and blanks removed. A label that does not fit has an infinite loss and no gradient.
#[operator(
    name = "CTCLoss",
    aliases = ["_contrib_CTCLoss", "_contrib_ctc_loss", "ctc_loss"],
    inputs = [
        "data: The scores before softmax, as (time, batch, classes).",
        "label: The class numbers, as (batch, longest label).",
        "data_lengths: The steps of each sequence, if `use_data_lengths`.",
        "label_lengths: The length of each label, if `use_label_lengths`.",
    ],
    outputs = ["output0"],
)]
impl Operator for CtcLoss {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        self.keep_lengths(signature);
        signature.add_output("output1", true);
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.rank(In(0), 3)?;
        shapes.rank(In(1), 2)?;
        let batch = shapes.same_dim([(In(0), 1), (In(1), 0), (Out(0), 0)])?;
        let mut vectors = (2..shapes.input_count()).map(In).chain([Out(0)]);
        vectors.try_for_each(|port| shapes.set(port, [batch]))?;
        shapes.same([In(0), Out(1)])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.same([In(0), Out(0), Out(1)])
    }

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        let data: ArrayView3<T> = call.input(0).into_dimensionality()?;
        let mut derivatives: Option<ArrayViewMut3<T>> =
            call.wants(1).then(|| call.output(1).into_dimensionality()).transpose()?;
        derivatives.iter_mut().for_each(|derivatives| derivatives.fill(T::zero()));
        let mut derivatives =
            derivatives.iter_mut().flat_map(|derivatives| derivatives.axis_iter_mut(Axis(1)));
        let tasks = self.sequences(call)?.into_iter().zip(call.output_slice::<T>(0)).enumerate();
        let tasks = tasks.map(|task| (task, derivatives.next()));
        parallel::each(tasks, |((index, ((steps, states), out)), derivatives)| {
            let derivatives =
                derivatives.map(|derivatives| derivatives.slice_move(s![..steps, ..]));
            *out = T::of(loss(data.slice(s![..steps, index, ..]), &states, derivatives));
        });
        Ok(())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let head = g.output_grad(0);
        let derivative = g.op("_ctc_derivative").call([&[g.output(1)], g.inputs()].concat());
        let operands = [derivative, head.reshape(&[1, head.size(), 1])];
        Ok(vec![map(operands, |[derivative, head]| derivative.mul_no_nan(head))])
    }
}

#[derive(Params)]
struct KnownDerivative(CtcLoss);

/// The derivative that the kernel of `CTCLoss` has saved, as a function of the operator's inputs.
#[operator(
    name = "_ctc_derivative",
    inputs = ["saved", "data", "label", "data_lengths", "label_lengths"],
    internal,
    same_bytes,
)]
impl Operator for KnownDerivative {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        self.0.keep_lengths(signature);
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.same([In(0), Out(0)])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.same([In(0), Out(0)])
    }

    fn compute<T: Bits>(&self, call: &Call) -> Result<()> {
        call.output_slice::<T>(0).copy_from_slice(call.input_slice(0));
        Ok(())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let data = g.input(1);
        if data.size() == 0 {
            return Ok(Vec::new());
        }
        let losses = self.0.unrolled(&g.inputs()[1..]);
        let ones = Value::full(&losses.shape(), losses.dtype(), 1.0);
        Ok(g.derive(&differentiate(&[losses], &[ones], &[data])))
    }
}

#[cfg(test)]
mod tests {
    use remx_sdk::testing::Case;

    /// With equal scores the loss only counts the alignments among the 8 paths of 3 steps.
    #[test]
    fn the_loss_counts_alignments() {
        let case = Case::new("CTCLoss").input(&[3, 4, 2], &[0.0f64; 24]);
        let labels = [0, 0, 0, 1, 0, 0, 1, 1, 0, 1, 1, 1];
        let out = case.input(&[4, 3], &labels).run().unwrap().remove(0);
        let paths: Vec<f64> = out.iter().map(|loss| (8e6 * (-loss).exp()).round() / 1e6).collect();
        assert_eq!(paths, [1.0, 6.0, 1.0, 0.0]);
    }
}
