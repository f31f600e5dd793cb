//! A sum of products, as a series of batched matrix products.

use std::mem::swap;

use remx_sdk::Spec;
use remx_sdk::prelude::*;
use remx_tensor_spec::Strided;

use super::subscripts::{Label, Subscripts};
use crate::types::{promoted, working_float};
use crate::values::permuted;

/// An operand whose labels are distinct. It has no axis of length 1, so nothing is left to broadcast.
struct Factor {
    value: Value,
    labels: Vec<Label>,
    dims: Vec<usize>,
}

impl Factor {
    /// Axes that share a label become their diagonal.
    fn new(value: Value, all_labels: &[Label]) -> Self {
        let whole = Strided::whole(&value.shape());
        let (mut labels, mut view) = (Vec::new(), Strided::whole(&[]));
        for (axis, label) in all_labels.iter().enumerate().filter(|(i, _)| whole.dims[*i] != 1) {
            if let Some(earlier) = labels.iter().position(|other| other == label) {
                view.strides[earlier] += whole.strides[axis];
            } else {
                labels.push(*label);
                view.dims.push(whole.dims[axis]);
                view.strides.push(whole.strides[axis]);
            }
        }
        let is_whole = view.size() == whole.size();
        let value = if is_whole { value.reshape(&view.dims) } else { view.of(value) };
        Self { value, labels, dims: view.dims }
    }

    fn axis(&self, label: Label) -> Option<usize> {
        self.labels.iter().position(|&other| other == label)
    }

    fn has(&self, label: Label) -> bool {
        self.labels.contains(&label)
    }

    fn labels_where(&self, condition: impl Fn(Label) -> bool) -> Vec<Label> {
        self.labels.iter().copied().filter(|&label| condition(label)).collect()
    }

    /// The length for each label, which is 1 for one that it lacks.
    fn dims_of(&self, labels: &[Label]) -> Vec<usize> {
        labels.iter().map(|&label| self.axis(label).map_or(1, |axis| self.dims[axis])).collect()
    }

    fn size_of(&self, labels: &[Label]) -> usize {
        self.dims_of(labels).iter().product()
    }

    /// With an axis for each of `labels`, among which are all its own.
    fn arranged(&self, labels: &[Label]) -> Value {
        let order: Vec<usize> = labels.iter().filter_map(|&label| self.axis(label)).collect();
        permuted(self.value, &order).reshape(&self.dims_of(labels))
    }

    /// Sums over the other labels.
    fn keeping(&self, kept: &[Label]) -> Self {
        let length = |(label, &dim)| if kept.contains(label) { dim } else { 1 };
        let shape: Vec<usize> = self.labels.iter().zip(&self.dims).map(length).collect();
        Self::new(self.value.sum_to(&shape), &self.labels)
    }

    /// As a batch of matrices, and whether their rows are what is summed over. Its last axis stays
    /// in the last place, so that it need not be copied, or is copied in runs.
    fn matrices(&self, batch: &[Label], own: &[Label], summed: &[Label]) -> (Value, bool) {
        let sums_rows = self.labels.last().is_some_and(|last| own.contains(last));
        let groups = if sums_rows { [batch, summed, own] } else { [batch, own, summed] };
        let shape = groups.map(|group| self.size_of(group));
        (self.arranged(&groups.concat()).reshape(&shape), sums_rows)
    }
}

/// Sums over the labels that are not `kept`, which both factors have. Where it costs nothing, the
/// result's axes are in the order of `kept`.
fn multiply(mut a: Factor, mut b: Factor, kept: &[Label]) -> Factor {
    if a.value.size() < b.value.size() {
        swap(&mut a, &mut b);
    }
    let batch = a.labels_where(|label| b.has(label) && kept.contains(&label));
    let summed = a.labels_where(|label| !kept.contains(&label));
    let mut rows = a.labels_where(|label| !b.has(label));
    let mut columns = b.labels_where(|label| !a.has(label));
    if summed.is_empty() || (rows.is_empty() && columns.is_empty() && !batch.is_empty()) {
        let labels = if summed.is_empty() { kept } else { &a.labels };
        return Factor::new(a.arranged(labels) * b.arranged(labels), labels).keeping(kept);
    }
    if kept.iter().find(|label| a.has(**label) != b.has(**label)).is_some_and(|&l| b.has(l)) {
        swap(&mut a, &mut b);
        swap(&mut rows, &mut columns);
    }
    let (left, left_sums_rows) = a.matrices(&batch, &rows, &summed);
    let (right, right_sums_rows) = b.matrices(&batch, &columns, &summed);
    let product = op(if left.dtype().is_float() { "batch_dot" } else { "_integer_batch_dot" });
    let product = product.attr("transpose_a", left_sums_rows).attr("transpose_b", !right_sums_rows);
    let dims = [a.dims_of(&batch), a.dims_of(&rows), b.dims_of(&columns)].concat();
    let value = product.call([left, right]).reshape(&dims);
    Factor { value, labels: [batch, rows, columns].concat(), dims }
}

/// The labels of the factors at `places` that the output or another factor has.
fn needed(factors: &[Factor], places: &[usize], output: &[Label]) -> Vec<Label> {
    let others = (0..factors.len()).filter(|place| !places.contains(place));
    let mut labels = Vec::new();
    for &label in output.iter().chain(others.flat_map(|place| &factors[place].labels)) {
        if places.iter().any(|&place| factors[place].has(label)) && !labels.contains(&label) {
            labels.push(label);
        }
    }
    labels
}

/// The pair to multiply next: one that shares a label, and leaves the fewest elements.
fn best_pair(factors: &[Factor], output: &[Label]) -> Option<[usize; 2]> {
    let cost = |places: &[usize; 2]| {
        let [a, b] = places.map(|place| &factors[place]);
        let length = |label| if a.has(label) { a } else { b }.size_of(&[label]) as f64;
        let size: f64 = needed(factors, places, output).into_iter().map(length).product();
        let growth = size - (a.size_of(&a.labels) + b.size_of(&b.labels)) as f64;
        (!a.labels.iter().any(|&label| b.has(label)), growth as i64)
    };
    (0..factors.len()).flat_map(|j| (0..j).map(move |i| [i, j])).min_by_key(cost)
}

/// The operands have shapes that fit the subscripts.
pub fn contract(operands: &[Value], subscripts: &Subscripts, result: &Spec) -> Value {
    let (shape, output) = (result.shape(), &subscripts.output);
    let dtype = operands.iter().map(|operand| operand.dtype()).fold(operands[0].dtype(), promoted);
    let working = if dtype.is_float() { working_float(dtype) } else { dtype };
    let pairs = operands.iter().zip(&subscripts.inputs);
    let mut factors: Vec<Factor> =
        pairs.map(|(operand, labels)| Factor::new(operand.cast(working), labels)).collect();
    for place in 0..factors.len() {
        factors[place] = factors[place].keeping(&needed(&factors, &[place], output));
    }
    while let Some(places) = best_pair(&factors, output) {
        let kept = needed(&factors, &places, output);
        let (b, a) = (factors.remove(places[1]), factors.remove(places[0]));
        factors.push(multiply(a, b, &kept));
    }
    factors[0].arranged(output).cast(result.dtype()).reshape(shape)
}
