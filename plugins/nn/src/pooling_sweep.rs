//! The loops of `Pooling`, for any type and layout.
//!
//! The lines of the data under one row of windows are merged into one line, and then each window's
//! part of that. So the work for a window grows with its height plus its width.

use std::ops::Range;

use remx_nn_spec::{Axis, Pooling, PoolingGeometry};
use remx_sdk::prelude::*;
use remx_tensor_spec::sort_key;

/// One window along one axis.
struct Span {
    covered: Range<usize>,
    divisor: usize,
}

#[derive(Clone, Copy)]
pub struct Window {
    /// What an average divides by.
    pub divisor: usize,
    pub is_empty: bool,
}

/// The windows over one plane.
pub struct Sweep {
    geometry: PoolingGeometry,
    spans: [Vec<Span>; 3],
}

impl Sweep {
    pub fn new(params: &Pooling, data: &[usize]) -> Result<Self> {
        let geometry = params.geometry(data)?;
        let spans = geometry.axes.map(|axis| {
            let span = |i| Span { covered: axis.covered(i), divisor: params.divisor(&axis, i) };
            scratch::collect((0..axis.output).map(span))
        });
        Ok(Self { geometry, spans })
    }

    /// The elements of one plane of the data and of the output, and the work that it takes.
    pub fn plane_sizes(&self) -> [usize; 3] {
        let size = |of: fn(&Axis) -> usize| {
            self.geometry.axes.iter().map(of).fold(self.geometry.lanes, usize::saturating_mul)
        };
        [size(|axis| axis.input), size(|axis| axis.output), size(|axis| axis.output * axis.kernel)]
    }

    fn line_length(&self) -> usize {
        self.geometry.axes[2].input * self.geometry.lanes
    }

    /// Each row of windows, as its spans along the depth and the height.
    fn rows(&self) -> impl Iterator<Item = [&Span; 2]> {
        self.spans[0].iter().flat_map(|deep| self.spans[1].iter().map(move |down| [deep, down]))
    }

    /// Calls `visit` with the place in a plane of each line under a row of windows.
    #[inline(always)]
    fn lines(&self, [deep, down]: [&Span; 2], mut visit: impl FnMut(usize)) {
        for z in deep.covered.clone() {
            for y in down.covered.clone() {
                visit((z * self.geometry.axes[1].input + y) * self.line_length());
            }
        }
    }

    /// Calls `visit` with each window of a row, the columns that it covers, the number of lanes,
    /// and its own.
    #[inline(always)]
    fn windows(
        &self,
        [deep, down]: [&Span; 2],
        mut visit: impl FnMut(Window, Range<usize>, usize, usize),
    ) {
        let area = deep.divisor.saturating_mul(down.divisor);
        let has_no_line = deep.covered.is_empty() || down.covered.is_empty();
        let window = |across: &Span| Window {
            divisor: area.saturating_mul(across.divisor).max(1),
            is_empty: has_no_line || across.covered.is_empty(),
        };
        match self.geometry.lanes {
            1 => self.spans[2].iter().for_each(|it| visit(window(it), it.covered.clone(), 1, 0)),
            lanes => {
                for it in &self.spans[2] {
                    (0..lanes).for_each(|lane| visit(window(it), it.covered.clone(), lanes, lane));
                }
            }
        }
    }

    /// Calls `finish` with each place in a plane of the output, its window, and the `merge` of the
    /// elements under that. `lift` gets each with its place in `plane`.
    pub fn reduce<T: Copy, A: Copy>(
        &self,
        plane: &[T],
        identity: A,
        lift: impl Fn(usize, T) -> A,
        merge: impl Fn(A, A) -> A,
        mut finish: impl FnMut(usize, Window, A),
    ) {
        let (mut line, mut index) = (scratch::filled(identity, self.line_length()), 0);
        for row in self.rows() {
            let mut is_first = true;
            self.lines(row, |start| {
                let values = plane[start..][..line.len()].iter().enumerate();
                let pairs = line.iter_mut().zip(values.map(|(i, &x)| lift(start + i, x)));
                match std::mem::take(&mut is_first) {
                    true => pairs.for_each(|(total, x)| *total = x),
                    false => pairs.for_each(|(total, x)| *total = merge(*total, x)),
                }
            });
            self.windows(
                row,
                #[inline(always)]
                |window, columns, lanes, lane| {
                    let terms = columns.map(|x| line[x * lanes + lane]);
                    let total = if window.is_empty { None } else { terms.reduce(&merge) };
                    finish(index, window, total.unwrap_or(identity));
                    index += 1;
                },
            );
        }
    }

    /// Calls `found` with each place in a plane of the output, and that in `plane` of the window's
    /// first NaN, or else of its first maximum.
    pub fn winners<T: Float>(&self, plane: &[T], mut found: impl FnMut(usize, Option<usize>)) {
        let rank = |place: usize, x: T| i128::from(sort_key(x)) << 64 | i128::from(!(place as u64));
        self.reduce(plane, i128::MIN, rank, i128::max, |index, window, best| {
            found(index, (!window.is_empty).then_some(!(best as u64) as usize));
        });
    }

    /// Gives each element of `plane` the sum of the `share`s of the windows over it, times its `factor`.
    pub fn spread<T: Float>(
        &self,
        share: impl Fn(usize, Window) -> f64,
        factor: impl Fn(usize) -> f64,
        plane: &mut [T],
    ) {
        let (mut line, mut index) = (scratch::filled(0.0, self.line_length()), 0);
        plane.fill(T::zero());
        for row in self.rows() {
            line.fill(0.0);
            self.windows(
                row,
                #[inline(always)]
                |window, columns, lanes, lane| {
                    let share = share(index, window);
                    columns.for_each(|x| line[x * lanes + lane] += share);
                    index += 1;
                },
            );
            self.lines(row, |start| {
                for (i, (total, &sum)) in plane[start..].iter_mut().zip(&line).enumerate() {
                    *total += T::of(if sum == 0.0 { sum } else { sum * factor(start + i) });
                }
            });
        }
    }
}
