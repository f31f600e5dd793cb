//! The forward algorithm as calls of ordinary operators, from which higher derivatives follow.

use remx_sdk::prelude::*;

use super::CtcLoss;

/// Stands for the logarithm of 0, so that differences of logarithms are never NaN.
const IMPOSSIBLE: f64 = -1e30;

/// `values[:, i - by]` at each place `i` of a matrix, and `outside` where there is none.
fn shifted(values: Value, by: usize, outside: f64) -> Value {
    let sources = Value::positions(values.shape()[1], 0, 1) - by as f64;
    let taken = op("take").attr("axis", 1).call([values, sources]);
    map([taken, sources], |[value, source]| source.lt(0).select(outside, value))
}

impl CtcLoss {
    /// Each sequence's loss in float64, or 0 if its label does not fit.
    pub(super) fn unrolled(&self, inputs: &[Value]) -> Value {
        let [steps, batch, classes] = [0, 1, 2].map(|axis| inputs[0].shape()[axis]);
        let whole = |values: Value| map([values.cast(DType::F64)], |[x]| x.trunc());
        let column = |values| whole(values).reshape(&[batch, 1]);
        let (label, width) = (whole(inputs[1]), inputs[1].shape()[1]);
        let (blank, padding) = self.0.blank_and_padding(classes);
        let data_lengths = match self.0.use_data_lengths {
            true => column(inputs[2]),
            false => Value::full(&[batch, 1], DType::F64, steps as f64),
        };
        // A last column of padding ends the labels that fill their row.
        let end = Value::full(&[batch, 1], DType::F64, padding as f64);
        let label = op("Concat").attr("num_args", 2).attr("dim", 1).call([label, end]);
        let label_lengths = match self.0.use_label_lengths {
            true => column(inputs[inputs.len() - 1]),
            false => {
                let is_padding = map([label], |[class]| class.eq(padding as f64));
                column(op("argmax").attr("axis", 1).call([is_padding]))
            }
        };

        let places = Value::positions(2 * width + 1, 0, 1);
        let letters = op("take").attr("axis", 1).call([label, places / 2.0]);
        let states = map([letters, places], |[class, at]| at.modulo(2).select(class, blank as f64));
        let may_skip = map([states, shifted(states, 2, f64::NAN)], |[own, before]| own.ne(before));
        let operands = [inputs[0].cast(DType::F64), Value::positions(steps, 0, 3), data_lengths];
        let scores =
            map(operands, |[x, step, length]| step.lt(length).select(x.max(IMPOSSIBLE), 0));
        let log_probs = op("log_softmax").call([scores]).reshape(&[steps, batch * classes]);
        let offsets = Value::positions(batch, 0, 2).cast(DType::F64) * classes as f64;
        let emitted = op("take").attr("axis", 1).call([log_probs, states + offsets]);
        let emitted =
            op("SliceChannel").attr("num_outputs", steps).attr("axis", 0).call_all([emitted]);

        // Before the first step, all paths stand on the first blank.
        let mut paths = map([states, places], |[_, at]| at.select(IMPOSSIBLE, 0));
        for (step, emitted) in (0..).zip(emitted) {
            let [next, skipping] = [1, 2].map(|by| shifted(paths, by, IMPOSSIBLE));
            let operands =
                [paths, next, skipping, may_skip, emitted.reshape(&paths.shape()), data_lengths];
            paths = map(operands, |[stay, next, skip, may_skip, emitted, length]| {
                let skip = may_skip.select(skip, IMPOSSIBLE);
                let top = stay.max(next).max(skip).detach();
                let total = (stay - top).exp() + (next - top).exp() + (skip - top).exp();
                length.gt(step).select(top + total.ln() + emitted, stay)
            });
        }
        let ends = map([paths, places, label_lengths], |[paths, at, length]| {
            (at / 2).ceil().eq(length).select(paths, IMPOSSIBLE)
        });
        let top = op("max").attr("axis", 1).attr("keepdims", true).call([ends]).detach();
        let total = map([ends, top], |[end, top]| (end - top).exp()).sum_to(&[batch, 1]);
        map([total, top], |[total, top]| top.gt(IMPOSSIBLE / 2.0).select(-top - total.ln(), 0))
    }
}
