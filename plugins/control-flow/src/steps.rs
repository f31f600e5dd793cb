//! Gathers what each step of a loop puts out.

use remx_sdk::prelude::*;

use crate::body::Dims;

/// The shape of `length` steps of this shape.
pub fn stacked(length: i64, step: &Dims) -> Dims {
    step.as_ref().map(|dims| [&[length], &dims[..]].concat())
}

/// For each output, its value at each step so far.
pub struct Steps(Vec<Vec<Value>>);

impl Steps {
    pub fn new(output_count: usize) -> Self {
        Self(vec![Vec::new(); output_count])
    }

    /// Takes the first results of a step, and returns the rest: the new states.
    pub fn push(&mut self, mut results: Vec<Value>) -> Result<Vec<Value>> {
        let states = results.split_off(self.0.len());
        for (index, (steps, result)) in self.0.iter_mut().zip(results).enumerate() {
            if let Some(first) = steps.first().map(|first| first.spec()) {
                let (step, now) = (steps.len(), result.spec());
                ensure!(
                    now == first,
                    "output {index} is {first} at first, but {now} at step {step}"
                );
            }
            steps.push(result);
        }
        Ok(states)
    }

    /// Each output with `length` rows, of which those that no step has filled are zeros.
    pub fn stack(self, length: usize, forward: &Forward) -> Vec<Value> {
        let stack = |(index, steps): (usize, Vec<Value>)| {
            let Some(step) = steps.first().map(|first| first.spec()) else {
                // If no step has run and the shape depends on data, MXNet makes one element.
                return match forward.output_spec(index) {
                    Ok(spec) => Value::full(spec.shape(), spec.dtype(), 0.0),
                    Err(_) => Value::full(&[1], DType::F32, 0.0),
                };
            };
            let missing = length - steps.len();
            let filled = op("stack").call(steps);
            if missing == 0 {
                return filled;
            }
            let rest = Value::full(&[&[missing], step.shape()].concat(), step.dtype(), 0.0);
            op("Concat").attr("dim", 0).call([filled, rest])
        };
        self.0.into_iter().enumerate().map(stack).collect()
    }
}
