//! One step of one sequence, once the matrix products are made.

use remx_rnn_spec::{Clip, Mode};
use remx_sdk::prelude::*;

use crate::rows::{sigmoid, tanh, update};

#[derive(Clone, Copy)]
pub struct Cell {
    pub mode: Mode,
    pub clip: Clip,
}

fn parts<T, const N: usize>(row: &[T]) -> [&[T]; N] {
    std::array::from_fn(|index| &row[index * (row.len() / N)..][..row.len() / N])
}

fn parts_mut<T, const N: usize>(row: &mut [T]) -> [&mut [T]; N] {
    let mut parts = row.chunks_exact_mut(row.len() / N);
    std::array::from_fn(|_| parts.next().expect("there are that many"))
}

fn apply_sigmoid<T: Float>(row: &mut [T]) {
    update(row, [], |x, []| sigmoid(x));
}

fn apply_tanh<T: Float>(row: &mut [T]) {
    update(row, [], |x, []| tanh(x));
}

/// The gradient before a sigmoid with the result `gate`, where `head * factor` is that after it.
fn through_sigmoid<T: Float>(out: &mut [T], head: &[T], factor: &[T], gate: &[T]) {
    update(out, [head, factor, gate], |_, [g, factor, y]| g * factor * y * (T::one() - y));
}

fn multiply<T: Float>(row: &mut [T], factor: &[T]) {
    update(row, [factor], |x, [factor]| x * factor);
}

impl Cell {
    /// `terms` are the input's and the state's shares of the gates, and the bias of the second.
    /// `hidden` and `memory`, the cell state, are replaced by their new values.
    pub fn forward<T: Float>(
        &self,
        terms: [&[T]; 3],
        saved: &mut [T],
        hidden: &mut [T],
        memory: &mut [T],
    ) {
        let size = hidden.len();
        let summed = if self.mode == Mode::Gru { 2 } else { self.mode.gates() };
        update(&mut saved[..summed * size], terms, |_, [x, h, bias]| x + h + bias);
        match self.mode {
            Mode::RnnRelu => {
                update(saved, [], |x, []| if x < T::zero() { T::zero() } else { x });
                hidden.copy_from_slice(saved);
            }
            Mode::RnnTanh => {
                apply_tanh(saved);
                hidden.copy_from_slice(saved);
            }
            Mode::Lstm => {
                apply_sigmoid(&mut saved[..2 * size]);
                let [input, forget, candidate, output, old, squashed] = parts_mut(saved);
                apply_tanh(candidate);
                apply_sigmoid(output);
                old.copy_from_slice(memory);
                update(memory, [forget, input, candidate], |c, [f, i, g]| f * c + i * g);
                if let Some((min, max)) = self.clip.limits() {
                    let clipped = memory.iter_mut().filter(|c| self.clip.nan || !c.is_nan());
                    clipped.for_each(|c| *c = c.max(min).min(max));
                }
                squashed.copy_from_slice(memory);
                apply_tanh(squashed);
                update(hidden, [output, squashed], |_, [o, c]| o * c);
            }
            Mode::Gru => {
                apply_sigmoid(&mut saved[..2 * size]);
                let [reset, kept, candidate, recurrent] = parts_mut(saved);
                let [x, h, bias] = terms.map(|term| &term[2 * size..]);
                update(recurrent, [h, bias], |_, [h, bias]| h + bias);
                update(candidate, [x, reset, recurrent], |_, [x, r, h]| x + r * h);
                apply_tanh(candidate);
                update(hidden, [kept, candidate], |h, [z, n]| (T::one() - z) * n + z * h);
            }
        }
    }

    /// Writes the gradient of the input's share of the gates. `hidden` and `memory` come as the
    /// gradients of the new states, and leave as those of the old, but for the part that passes
    /// through the recurrent weights.
    pub fn backward<T: Float>(
        &self,
        saved: &[T],
        previous: &[T],
        gates: &mut [T],
        hidden: &mut [T],
        memory: &mut [T],
    ) {
        let (zero, one) = (T::zero(), T::one());
        match self.mode {
            Mode::RnnRelu => {
                update(gates, [hidden, saved], |_, [g, y]| if y > zero { g } else { zero });
            }
            Mode::RnnTanh => update(gates, [hidden, saved], |_, [g, y]| g * (one - y * y)),
            Mode::Lstm => {
                let [input, forget, candidate, output, old, squashed] = parts(saved);
                let [to_input, to_forget, to_candidate, to_output] = parts_mut(gates);
                through_sigmoid(to_output, hidden, squashed, output);
                update(memory, [hidden, output, squashed], |sum, [g, o, c]| {
                    sum + g * o * (one - c * c)
                });
                if let Some((min, max)) = self.clip.limits::<T>() {
                    update(memory, [forget, old, input, candidate], |head, [f, c, i, g]| {
                        if (min..=max).contains(&(f * c + i * g)) { head } else { zero }
                    });
                }
                through_sigmoid(to_input, memory, candidate, input);
                through_sigmoid(to_forget, memory, old, forget);
                update(to_candidate, [memory, input, candidate], |_, [g, i, y]| {
                    g * i * (one - y * y)
                });
                multiply(memory, forget);
            }
            Mode::Gru => {
                let [reset, kept, candidate, recurrent] = parts(saved);
                let [to_reset, to_kept, to_candidate] = parts_mut(gates);
                update(to_candidate, [hidden, kept, candidate], |_, [g, z, n]| {
                    g * (one - z) * (one - n * n)
                });
                update(to_kept, [hidden, previous, candidate, kept], |_, [g, h, n, z]| {
                    g * (h - n) * z * (one - z)
                });
                through_sigmoid(to_reset, to_candidate, recurrent, reset);
                return multiply(hidden, kept);
            }
        }
        hidden.fill(zero);
    }
}

/// Turns the gradient of the input's share of a GRU's gates into that of the state's share.
pub fn through_reset<T: Float>(gates: &mut [T], saved: &[T]) {
    let [_, _, candidate] = parts_mut(gates);
    multiply(candidate, saved);
}
