//! The loops over time of one layer in one direction.

use ndarray::ArrayView2;
use remx_rnn_spec::Mode;
use remx_sdk::prelude::*;

use crate::cell::{Cell, through_reset};
use crate::factor::{Factor, matrix};
use crate::rows::update;

/// A step with fewer hidden units than this in the whole batch does its cells on one thread.
const LEAST_SHARED: usize = 4096;

pub struct Steps<'a, T> {
    pub cell: Cell,
    pub reverse: bool,
    pub count: usize,
    /// Each sequence's number of steps. Later ones give zeros and leave its states alone.
    pub lengths: Vec<usize>,
    /// The number of hidden units.
    pub size: usize,
    /// The length of the state: `size`, unless it is projected.
    pub width: usize,
    pub weight: &'a [T],
    pub projection: Option<&'a [T]>,
}

/// What the gradient needs of each step, or room for one step if there will be no gradient.
pub struct History<S> {
    pub cells: S,
    /// The state before each step.
    pub states: S,
}

/// What is carried from step to step, for the whole batch. Only an LSTM uses its `memory`.
pub struct Carried<'a, T> {
    pub state: &'a mut [T],
    pub memory: &'a mut [T],
}

/// The gradients at each step, from which those of the parameters are one product each.
pub struct StepGradients<T> {
    /// Of the state's share of the gates, where that differs from the input's.
    pub recurrent: Option<Vec<T>>,
    /// Of the projected state, if there is one.
    pub projected: Vec<T>,
}

impl<T: Float> Steps<'_, T> {
    pub fn gate_size(&self) -> usize {
        self.cell.mode.gates() * self.size
    }

    pub fn saved_size(&self) -> usize {
        self.cell.mode.saved() * self.size
    }

    fn times(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.count).map(|step| if self.reverse { self.count - 1 - step } else { step })
    }

    /// The place of one step in an array with `length` elements for each sequence.
    fn at(&self, time: usize, length: usize) -> std::ops::Range<usize> {
        time * self.lengths.len() * length..(time + 1) * self.lengths.len() * length
    }

    fn factor<'a>(&self, matrix: ArrayView2<'a, T>) -> Factor<'a, T> {
        Factor::new(matrix, self.count, self.lengths.len())
    }

    fn for_each_sequence<I: Send>(
        &self,
        rows: impl Iterator<Item = I>,
        body: impl Fn((usize, I)) + Sync,
    ) {
        if self.lengths.len() * self.size < LEAST_SHARED {
            rows.enumerate().for_each(body);
        } else {
            parallel::each(rows.enumerate(), body);
        }
    }

    /// `inputs` is the input's share of the gates at every step.
    pub fn forward(
        &self,
        [inputs, bias]: [&[T]; 2],
        Carried { state, memory }: Carried<T>,
        history: History<&mut [T]>,
        out: &mut [T],
    ) -> Result<()> {
        let (size, width, gates) = (self.size, self.width, self.gate_size());
        let mut recurrent = scratch::filled(T::zero(), self.lengths.len() * gates);
        let mut unprojected = scratch::filled(T::zero(), self.lengths.len() * size);
        let weight = self.factor(matrix(self.weight, width).reversed_axes());
        let projection = self.projection.map(|by| self.factor(matrix(by, size).reversed_axes()));
        let keeps_history = history.states.len() == out.len();
        for time in self.times() {
            let slot = if keeps_history { time } else { 0 };
            history.states[self.at(slot, width)].copy_from_slice(state);
            weight.apply(state, T::zero(), &mut recurrent)?;

            let (inputs, out) = (&inputs[self.at(time, gates)], &mut out[self.at(time, width)]);
            let hidden = if self.projection.is_some() { &mut unprojected } else { &mut *state };
            let cells = &mut history.cells[self.at(slot, self.saved_size())];
            let rows = hidden.chunks_mut(size).zip(memory.chunks_mut(size));
            let rows = rows.zip(cells.chunks_mut(self.saved_size()));
            self.for_each_sequence(rows, |(index, ((hidden, memory), saved))| {
                if time >= self.lengths[index] {
                    return saved.fill(T::zero());
                }
                let terms = [&inputs[index * gates..], &recurrent[index * gates..], bias];
                self.cell.forward(terms, saved, hidden, memory);
            });

            match &projection {
                Some(projection) => projection.apply(&unprojected, T::zero(), out)?,
                None => out.copy_from_slice(state),
            }
            let rows = out.chunks_mut(width).zip(state.chunks_mut(width));
            for ((out, state), &length) in rows.zip(&self.lengths) {
                if time >= length {
                    out.fill(T::zero());
                } else if self.projection.is_some() {
                    state.copy_from_slice(out);
                }
            }
        }
        Ok(())
    }

    /// Carries the gradients of the last states back to the first, and fills those of the inputs.
    pub fn backward(
        &self,
        head: &[T],
        Carried { state, memory }: Carried<T>,
        history: History<&[T]>,
        inputs: &mut [T],
    ) -> Result<StepGradients<T>> {
        let (size, width, gates) = (self.size, self.width, self.gate_size());
        let mut recurrent =
            (self.cell.mode == Mode::Gru).then(|| scratch::filled(T::zero(), inputs.len()));
        let mut projected = scratch::filled(T::zero(), self.projection.map_or(0, |_| head.len()));
        let mut unprojected = scratch::filled(T::zero(), self.lengths.len() * size);
        let weight = self.factor(matrix(self.weight, width));
        let projection = self.projection.map(|by| self.factor(matrix(by, size)));
        for time in self.times().rev() {
            let rows = state.chunks_mut(width).zip(head[self.at(time, width)].chunks(width));
            for (index, (state, head)) in rows.enumerate().filter(|&(i, _)| time < self.lengths[i])
            {
                update(state, [head], |sum, [head]| sum + head);
                if self.projection.is_some() {
                    projected[self.at(time, width)][index * width..][..width]
                        .swap_with_slice(state);
                }
            }
            if let Some(projection) = &projection {
                projection.apply(&projected[self.at(time, width)], T::zero(), &mut unprojected)?;
            }

            let hidden = if self.projection.is_some() { &mut unprojected } else { &mut *state };
            let cells = history.cells[self.at(time, self.saved_size())].chunks(self.saved_size());
            let previous = &history.states[self.at(time, width)];
            let mut shares = &mut inputs[self.at(time, gates)];
            let rows = hidden.chunks_mut(size).zip(memory.chunks_mut(size));
            let rows = rows.zip(shares.chunks_mut(gates).zip(cells.clone()));
            self.for_each_sequence(rows, |(index, ((hidden, memory), (gates, saved)))| {
                if time >= self.lengths[index] {
                    return gates.fill(T::zero());
                }
                self.cell.backward(saved, &previous[index * width..], gates, hidden, memory);
            });

            if let Some(recurrent) = &mut recurrent {
                let own = &mut recurrent[self.at(time, gates)];
                own.copy_from_slice(shares);
                own.chunks_mut(gates).zip(cells).for_each(|(row, saved)| through_reset(row, saved));
                shares = own;
            }
            weight.apply(shares, T::one(), state)?;
        }
        Ok(StepGradients { recurrent, projected })
    }

    /// An LSTM's state at every step before it was projected.
    pub fn unprojected(&self, cells: &[T]) -> Vec<T> {
        let mut all = scratch::filled(T::zero(), cells.len() / self.cell.mode.saved());
        for (out, saved) in all.chunks_mut(self.size).zip(cells.chunks(self.saved_size())) {
            update(out, [&saved[3 * self.size..], &saved[5 * self.size..]], |_, [o, c]| o * c);
        }
        all
    }
}
