//! The loops over time of one layer in one direction.

use std::ops::Range;

use ndarray::ArrayView2;
use remx_rnn_spec::Mode;
use remx_sdk::prelude::*;

use crate::cell::{Cell, through_reset};
use crate::factor::{Factor, matrix};
use crate::rows::update;

/// A step with fewer hidden units than this in all its sequences does its cells on one thread.
const LEAST_SHARED: usize = 4096;
/// Weights of up to so many bytes stay in each core's cache. Then it pays to give each task all
/// steps of a group of sequences, since no task waits for another.
const CACHED_WEIGHTS: usize = 1 << 20;
/// So many rows fill a tile of a product, which then rounds as it does for the whole batch.
const LEAST_GROUP: usize = 6;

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

    /// The place of some sequences' step in an array with `length` elements for each.
    fn at(&self, time: usize, group: &Range<usize>, length: usize) -> Range<usize> {
        let first = time * self.lengths.len();
        (first + group.start) * length..(first + group.end) * length
    }

    /// Calls `body` with each group of sequences, and its part of each step of the `arrays`. Each
    /// comes with its number of elements for one sequence.
    fn for_each_group<const N: usize>(
        &self,
        arrays: [(&mut [T], usize); N],
        body: impl Fn(Range<usize>, [Vec<&mut [T]>; N]) -> Result<()> + Sync,
    ) -> Result<()> {
        let (batch, is_cached) = (self.lengths.len(), size_of_val(self.weight) <= CACHED_WEIGHTS);
        if batch == 0 {
            return Ok(());
        }
        let most = if is_cached { parallel::thread_count() } else { 1 };
        let count = (batch / LEAST_GROUP).clamp(1, most);
        let group =
            |i: usize| (i * batch / count..(i + 1) * batch / count, [const { Vec::new() }; N]);
        let mut groups = Vec::from_iter((0..count).map(group));
        for (index, (array, length)) in arrays.into_iter().enumerate() {
            for mut step in array.chunks_mut(batch * length) {
                for (sequences, parts) in &mut groups {
                    scratch::extend(
                        &mut parts[index],
                        step.split_off_mut(..sequences.len() * length),
                    );
                }
            }
        }
        parallel::try_each(groups, |(sequences, parts)| body(sequences, parts))
    }

    fn factor<'a>(&self, matrix: ArrayView2<'a, T>) -> Factor<'a, T> {
        Factor::new(matrix, self.count, self.lengths.len())
    }

    fn for_each_sequence<I: Send>(
        &self,
        rows: impl ExactSizeIterator<Item = I>,
        body: impl Fn((usize, I)) + Sync,
    ) {
        if rows.len() * self.size < LEAST_SHARED {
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
        let weight = self.factor(matrix(self.weight, width).reversed_axes());
        let projection = self.projection.map(|by| self.factor(matrix(by, size).reversed_axes()));
        let arrays = [
            (state, width),
            (memory, size),
            (history.cells, self.saved_size()),
            (history.states, width),
            (out, width),
        ];
        self.for_each_group(
            arrays,
            |group, [mut state, mut memory, mut cells, mut states, mut out]| {
                let (state, memory, lengths) =
                    (&mut *state[0], &mut *memory[0], &self.lengths[group.clone()]);
                let mut recurrent = scratch::filled(T::zero(), group.len() * gates);
                let mut unprojected = scratch::filled(T::zero(), group.len() * size);
                for time in self.times() {
                    let slot = if states.len() == self.count { time } else { 0 };
                    states[slot].copy_from_slice(state);
                    weight.apply(state, T::zero(), &mut recurrent)?;

                    let (inputs, out) = (&inputs[self.at(time, &group, gates)], &mut *out[time]);
                    let hidden =
                        if self.projection.is_some() { &mut unprojected } else { &mut *state };
                    let rows = hidden.chunks_mut(size).zip(memory.chunks_mut(size));
                    let rows = rows.zip(cells[slot].chunks_mut(self.saved_size()));
                    self.for_each_sequence(rows, |(index, ((hidden, memory), saved))| {
                        if time >= lengths[index] {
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
                    for ((out, state), &length) in rows.zip(lengths) {
                        if time >= length {
                            out.fill(T::zero());
                        } else if self.projection.is_some() {
                            state.copy_from_slice(out);
                        }
                    }
                }
                Ok(())
            },
        )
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
        let weight = self.factor(matrix(self.weight, width));
        let projection = self.projection.map(|by| self.factor(matrix(by, size)));
        let own_shares = recurrent.as_deref_mut().unwrap_or_default();
        let arrays = [
            (state, width),
            (memory, size),
            (inputs, gates),
            (own_shares, gates),
            (&mut projected[..], width),
        ];
        self.for_each_group(
            arrays,
            |group, [mut state, mut memory, mut inputs, mut recurrent, mut projected]| {
                let (state, memory, lengths) =
                    (&mut *state[0], &mut *memory[0], &self.lengths[group.clone()]);
                let mut unprojected = scratch::filled(T::zero(), group.len() * size);
                for time in self.times().rev() {
                    let rows = state
                        .chunks_mut(width)
                        .zip(head[self.at(time, &group, width)].chunks(width));
                    for (index, (state, head)) in
                        rows.enumerate().filter(|&(i, _)| time < lengths[i])
                    {
                        update(state, [head], |sum, [head]| sum + head);
                        if self.projection.is_some() {
                            projected[time][index * width..][..width].swap_with_slice(state);
                        }
                    }
                    if let Some(projection) = &projection {
                        projection.apply(projected[time], T::zero(), &mut unprojected)?;
                    }

                    let hidden =
                        if self.projection.is_some() { &mut unprojected } else { &mut *state };
                    let cells = history.cells[self.at(time, &group, self.saved_size())]
                        .chunks(self.saved_size());
                    let previous = &history.states[self.at(time, &group, width)];
                    let mut shares = &mut *inputs[time];
                    let rows = hidden.chunks_mut(size).zip(memory.chunks_mut(size));
                    let rows = rows.zip(shares.chunks_mut(gates).zip(cells.clone()));
                    self.for_each_sequence(rows, |(index, ((hidden, memory), (gates, saved)))| {
                        if time >= lengths[index] {
                            return gates.fill(T::zero());
                        }
                        self.cell.backward(
                            saved,
                            &previous[index * width..],
                            gates,
                            hidden,
                            memory,
                        );
                    });

                    if let Some(own) = recurrent.get_mut(time) {
                        own.copy_from_slice(shares);
                        own.chunks_mut(gates)
                            .zip(cells)
                            .for_each(|(row, saved)| through_reset(row, saved));
                        shares = own;
                    }
                    weight.apply(shares, T::one(), state)?;
                }
                Ok(())
            },
        )?;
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
