//! The kernel inside `RNN`: the part of a layer that must go step by step.

use remx_sdk::prelude::*;

use crate::cell::Cell;
use crate::factor::{matrix, multiply};
use crate::rnn::input_shares;
use crate::rows::update;
use crate::steps::{Carried, History, Steps};
use crate::unrolled;

pub const INPUTS: usize = 0;
pub const WEIGHT: usize = 1;
pub const BIAS: usize = 2;
pub const STATE: usize = 3;
pub const MEMORY: usize = 4;
pub const LENGTHS: usize = 5;
pub const PROJECTION: usize = 6;
/// How many inputs follow those that the kernels read.
const SOURCES: usize = 3;

/// The backward kernel takes the three heads and the two hidden outputs, and then the inputs but
/// for the first, whose place a hidden output takes.
const BACKWARD_SHIFT: usize = 4;

#[derive(Params)]
struct Sweep(remx_rnn_spec::Sweep);

impl Sweep {
    /// The operator's input `i` is the call's input `shift + i`.
    fn steps<'a, T: Float>(&self, call: &'a Call, shift: usize) -> Result<Steps<'a, T>> {
        let count = call.shape(In(0))[0];
        let check = |&length: &f64| {
            let is_valid = (0.0..=count as f64).contains(&length);
            ensure!(is_valid, "sequence_length has {length}, but the data has {count} steps");
            Ok(length as usize)
        };
        Ok(Steps {
            cell: Cell { mode: self.0.mode, clip: self.0.clip },
            reverse: self.0.reverse,
            count,
            lengths: scratch::try_collect(call.input_slice(shift + LENGTHS).iter().map(check))?,
            size: call.shape(In(shift + MEMORY))[2],
            width: call.shape(In(shift + STATE))[2],
            weight: call.input_slice(shift + WEIGHT),
            projection: self.0.projected.then(|| call.input_slice(shift + PROJECTION)),
        })
    }
}

/// Runs one direction of a layer, given the input's share of the gates at every step.
///
/// The last three inputs are what that share is made from. No kernel reads them: a second derivative
/// makes the share again, so that it need not be saved.
#[operator(
    name = "_rnn_sweep",
    inputs = ["inputs", "weight", "bias", "state", "memory", 
"lengths", "projection", "data", "data_weight", "data_bias"],
    outputs = ["output", "last_state", "last_memory"],
    internal,
)]
impl Operator for Sweep {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.keep_input_if("projection", self.0.projected);
        signature.add_output("cells", true);
        signature.add_output("states", true);
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.same([In(STATE), Out(1)])?;
        shapes.same([In(MEMORY), Out(2)])?;
        let inputs = shapes.rank(In(INPUTS), 3)?;
        let (width, size) = (shapes.rank(In(STATE), 3)?[2], shapes.rank(In(MEMORY), 3)?[2]);
        let saved = size.saturating_mul(self.0.mode.saved() as i64).max(UNKNOWN);
        shapes.set(Out(0), [inputs[0], inputs[1], width])?;
        shapes.set(Out(3), [inputs[0], inputs[1], saved])?;
        shapes.same([Out(0), Out(4)])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        let inputs = (0..types.input_count()).filter(|&index| index != LENGTHS);
        types.same(inputs.map(In).chain((0..5).map(Out)))
    }

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        let steps = self.steps::<T>(call, 0)?;
        let (state, memory) = (call.output_slice(1), call.output_slice(2));
        state.copy_from_slice(call.input_slice(STATE));
        memory.copy_from_slice(call.input_slice(MEMORY));
        let mut one_step;
        let history = if call.wants(3) || call.wants(4) {
            History { cells: call.output_slice(3), states: call.output_slice(4) }
        } else {
            one_step =
                scratch::filled(T::zero(), state.len() + steps.lengths.len() * steps.saved_size());
            let (states, cells) = one_step.split_at_mut(state.len());
            History { cells, states }
        };
        let operands = [call.input_slice(INPUTS), call.input_slice(BIAS)];
        steps.forward(operands, Carried { state, memory }, history, call.output_slice(0))
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let mut gradients =
            g.kernel([g.output_grads(), &g.outputs()[3..], &g.inputs()[1..]].concat());
        gradients.truncate(gradients.len() - SOURCES);
        gradients[LENGTHS] = Value::ZERO;
        Ok(gradients)
    }

    fn backward<T: Float>(&self, call: &Call) -> Result<()> {
        let steps = self.steps::<T>(call, BACKWARD_SHIFT)?;
        let [head, last_state, last_memory, cells, states] =
            std::array::from_fn(|index| call.input_slice::<T>(index));
        let (state, memory) = (call.output_slice(STATE), call.output_slice(MEMORY));
        state.copy_from_slice(last_state);
        memory.copy_from_slice(last_memory);
        let inputs = call.output_slice(INPUTS);
        let each =
            steps.backward(head, Carried { state, memory }, History { cells, states }, inputs)?;

        let recurrent = each.recurrent.as_deref().unwrap_or(inputs);
        if call.wants(WEIGHT) {
            let (gates, states) =
                (matrix(recurrent, steps.gate_size()), matrix(states, steps.width));
            multiply(gates.t(), states, T::zero(), call.output_slice(WEIGHT))?;
        }
        if call.wants(BIAS) {
            const COLUMNS: usize = 128;
            let (rows, cost) = (
                recurrent.chunks(steps.gate_size()),
                recurrent.len() / steps.gate_size() * COLUMNS / 4,
            );
            parallel::rows(call.output_slice(BIAS), COLUMNS, cost, |block, sums| {
                sums.fill(T::zero());
                rows.clone()
                    .for_each(|row| update(sums, [&row[block * COLUMNS..]], |sum, [x]| sum + x));
            });
        }
        if self.0.projected && call.wants(PROJECTION) {
            let (heads, hidden) = (matrix(&each.projected, steps.width), steps.unprojected(cells));
            let out = call.output_slice(PROJECTION);
            multiply(heads.t(), matrix(&hidden, steps.size), T::zero(), out)?;
        }
        Ok(())
    }

    fn backward_gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let (read, &sources) = g.inputs().split_last_chunk::<SOURCES>().expect("it has them");
        let inputs = [&[input_shares(sources)], &read[BACKWARD_SHIFT + 1..]].concat();
        let outputs = unrolled::sweep(&self.0, &inputs);
        Ok(g.derive(&differentiate(&outputs, &read[..outputs.len()], &inputs)))
    }
}
