//! A sweep as calls of ordinary operators for each step, from which higher derivatives follow.

use std::iter::repeat_n;

use remx_rnn_spec::{Mode, Sweep};
use remx_sdk::prelude::*;

use crate::rnn::{join, split};
use crate::sweep::{BIAS, INPUTS, LENGTHS, MEMORY, PROJECTION, STATE, WEIGHT};

/// The visible outputs of `_rnn_sweep`.
pub fn sweep(params: &Sweep, inputs: &[Value]) -> [Value; 3] {
    let [count, batch, gates] = [0, 1, 2].map(|axis| inputs[INPUTS].shape()[axis]);
    let (mut state, mut memory) = (inputs[STATE], inputs[MEMORY]);
    if count == 0 {
        return [Value::ZERO, state, memory];
    }
    let linear =
        |units: usize| op("FullyConnected").attr("num_hidden", units).attr("flatten", false);
    let lengths = inputs[LENGTHS].reshape(&[batch, 1]);
    // Each step's share is replaced by its output.
    let mut steps = split(inputs[INPUTS], repeat_n(1, count));
    for time in (0..count).map(|step| if params.reverse { count - 1 - step } else { step }) {
        let recurrent = linear(gates).call([state, inputs[WEIGHT], inputs[BIAS]]);
        let [mut new_state, new_memory] = step(params, [steps[time], recurrent], state, memory);
        if let Some(&projection) = inputs.get(PROJECTION) {
            new_state =
                linear(state.shape()[2]).attr("no_bias", true).call([new_state, projection]);
        }
        let is_within = |length: Expr| length.ge(time as f64 + 1.0);
        steps[time] = map([new_state, lengths], |[new, length]| is_within(length).select(new, 0));
        [state, memory] = [[new_state, state], [new_memory, memory]].map(|[new, old]| {
            map([new, old, lengths], |[new, old, length]| is_within(length).select(new, old))
        });
    }
    [join(steps, 0), state, memory]
}

fn gates<const N: usize>(all: Value) -> [Value; N] {
    let parts = op("SliceChannel").attr("num_outputs", N).attr("axis", 2).call_all([all]);
    std::array::from_fn(|index| parts[index])
}

/// The new state and memory, from the input's and the state's shares of the gates.
fn step(params: &Sweep, [x, h]: [Value; 2], state: Value, memory: Value) -> [Value; 2] {
    match params.mode {
        Mode::RnnRelu => [op("relu").call([x + h]), memory],
        Mode::RnnTanh => [op("tanh").call([x + h]), memory],
        Mode::Lstm => {
            let [input, forget, candidate, output] = gates(x + h);
            let memory = map([memory, input, forget, candidate], |[c, i, f, g]| {
                let c = f.sigmoid() * c + i.sigmoid() * g.tanh();
                match params.clip.min.zip(params.clip.max) {
                    Some((min, max)) if params.clip.nan => c.eq(c).select(c.clamp(min, max), min),
                    Some((min, max)) => c.clamp(min, max),
                    None => c,
                }
            });
            [map([output, memory], |[o, c]| o.sigmoid() * c.tanh()), memory]
        }
        Mode::Gru => {
            let ([x_reset, x_kept, x_new], [h_reset, h_kept, h_new]) = (gates(x), gates(h));
            let operands = [state, x_reset + h_reset, x_kept + h_kept, x_new, h_new];
            let state = map(operands, |[old, r, z, x, h]| {
                (1.0 - z.sigmoid()) * (x + r.sigmoid() * h).tanh() + z.sigmoid() * old
            });
            [state, memory]
        }
    }
}
