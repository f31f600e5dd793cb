//! Pooling with any windows, with vectors across the channels.

use std::ops::Range;

use remx_sdk::simd::{Level, MAX_LANES, Simd, Vector, hint, hint_write, vectorized};

use super::{Pooling, Reduction, Span};
use crate::tasks::unravel;
use crate::widening::Element;

const LANE_NUMBERS: [f32; MAX_LANES] =
    [0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.];

/// The windows of one row of the output.
#[derive(Clone, Copy)]
struct Row<'a> {
    /// The lines of the data that they cover, counted through all slices and images.
    lines: &'a [usize],
    /// The values of a line, and of a pixel.
    line_len: usize,
    channels: usize,
    divisor: f32,
    columns: &'a [Span],
}

/// What is done to each window of a row, for some of its channels.
trait Visitor {
    /// # Safety
    /// The operands must have the row's lines, and a pixel those lanes.
    unsafe fn visit<S: Simd, const MAX: bool, const VECTORS: usize>(
        &mut self,
        s: S,
        row: Row,
        window: Window,
    );
}

/// Some channels of a window.
#[derive(Clone, Copy)]
struct Window {
    /// Where they start in a line of the data, and in the row of the output.
    start: usize,
    output: usize,
    width: usize,
    /// The lanes of each vector.
    count: usize,
    /// So many of the first have been visited before.
    skipped: u8,
    divisor: f32,
}

impl Pooling {
    /// Row `index` of the output, counted through all slices and images.
    fn row<'a>(&'a self, index: usize, channels: usize, lines: &'a mut Vec<usize>) -> Row<'a> {
        let ([slices, rows, columns], [depth, height, width]) = (&self.spans, self.size);
        let [image, z, y] = unravel(index, [usize::MAX, slices.len(), rows.len()]);
        lines.clear();
        for slice in slices[z].covered.clone() {
            lines.extend(rows[y].covered.clone().map(|row| (image * depth + slice) * height + row));
        }
        let divisor = slices[z].divisor as f32 * rows[y].divisor as f32;
        Row { lines, line_len: width * channels, channels, divisor, columns }
    }

    /// Fills `out` with the rows of the output from `first` on.
    pub(super) fn pool_rows(
        &self,
        level: Level,
        (data, channels): (&[impl Element], usize),
        first: usize,
        out: &mut [f32],
    ) {
        let mut lines = Vec::new();
        for (index, out) in (first..).zip(out.chunks_exact_mut(self.spans[2].len() * channels)) {
            let row = self.row(index, channels, &mut lines);
            assert!(row.lines.last().is_none_or(|last| (last + 1) * row.line_len <= data.len()));
            // SAFETY: the lines rise, so the data has them all.
            vectorized!(level, s => unsafe {
                row.for_each_window(s, self.reduction, &mut Pool { data, out })
            });
        }
    }

    /// Fills `grad` with some `lines` of the gradient. Only a maximum reads `data`.
    pub(super) fn gradient_lines(
        &self,
        level: Level,
        [head, data]: [&[f32]; 2],
        channels: usize,
        own: Range<usize>,
        grad: &mut [f32],
    ) {
        let (rows, image_lines) =
            (self.spans[0].len() * self.spans[1].len(), self.size[0] * self.size[1]);
        let (mut lines, mut cleared, row_len) = (Vec::new(), 0, self.spans[2].len() * channels);
        for index in own.start / image_lines * rows..own.end.div_ceil(image_lines) * rows {
            let row = self.row(index, channels, &mut lines);
            let Some(last) = row.lines.iter().rfind(|line| own.contains(line)) else { continue };
            // Each line is cleared just before its first use, so that it is in the cache.
            let end = cleared.max((last + 1 - own.start) * row.line_len);
            let fresh = std::mem::replace(&mut cleared, end)..end;
            let adds = !self.is_partition;
            if adds {
                grad[fresh].fill(0.0);
            }
            let reach = (row.lines[row.lines.len() - 1] + 1) * row.line_len;
            assert!(self.reduction == Reduction::Mean || reach <= data.len());
            let head = &head[index * row_len..][..row_len];
            // SAFETY: the data has all lines if it is read, and `grad` those that are its own.
            vectorized!(level, s => unsafe {
                let visitor = &mut Distribute { data, head, own: own.clone(), grad, adds };
                row.for_each_window(s, self.reduction, visitor)
            });
        }
        grad[cleared..].fill(0.0);
    }
}

impl Row<'_> {
    /// # Safety
    /// The visitor's operands must have the row's lines.
    #[inline(always)]
    unsafe fn for_each_window<S: Simd>(
        self,
        s: S,
        reduction: Reduction,
        visitor: &mut impl Visitor,
    ) {
        let is_wide = self.channels.is_multiple_of(4 * S::LANES) || self.channels > 16 * S::LANES;
        // SAFETY: the caller's promise, and a pixel has that many lanes.
        unsafe {
            match (reduction, is_wide, self.channels >= S::LANES) {
                (Reduction::Max, true, _) => self.sweep::<S, true, 4>(s, S::LANES, visitor),
                (Reduction::Max, _, true) => self.sweep::<S, true, 1>(s, S::LANES, visitor),
                (Reduction::Max, ..) => self.sweep::<S, true, 1>(s, self.channels, visitor),
                (Reduction::Mean, true, _) => self.sweep::<S, false, 4>(s, S::LANES, visitor),
                (Reduction::Mean, _, true) => self.sweep::<S, false, 1>(s, S::LANES, visitor),
                (Reduction::Mean, ..) => self.sweep::<S, false, 1>(s, self.channels, visitor),
            }
        }
    }

    /// Visits the channels of each window, `VECTORS` vectors of `count` lanes at a time.
    ///
    /// # Safety
    /// As for [`Visitor::visit`].
    #[inline(always)]
    unsafe fn sweep<S: Simd, const MAX: bool, const VECTORS: usize>(
        self,
        s: S,
        count: usize,
        visitor: &mut impl Visitor,
    ) {
        for (x, Span { covered, divisor }) in self.columns.iter().enumerate() {
            let (width, divisor) =
                (covered.end - covered.start, (self.divisor * *divisor as f32).max(1.0));
            let mut done = 0;
            while done < self.channels {
                // Short vectors are slow, so the last ones overlap those before them.
                let lane = done.min(self.channels - VECTORS * count);
                let (start, output) =
                    (covered.start * self.channels + lane, x * self.channels + lane);
                let window =
                    Window { start, output, width, count, skipped: (done - lane) as u8, divisor };
                // SAFETY: the caller's promise.
                unsafe {
                    // With one vector, the loop along a narrow window is only fast if it is unrolled.
                    match if VECTORS == 1 { width } else { 0 } {
                        2 => visitor.visit::<S, MAX, 1>(s, self, Window { width: 2, ..window }),
                        3 => visitor.visit::<S, MAX, 1>(s, self, Window { width: 3, ..window }),
                        _ => visitor.visit::<S, MAX, VECTORS>(s, self, window),
                    }
                }
                done += VECTORS * count;
            }
        }
    }

    /// The maxima or the sums of a window.
    ///
    /// # Safety
    /// As for [`Visitor::visit`].
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn reduce<S: Simd, E: Element, const MAX: bool, const VECTORS: usize>(
        self,
        s: S,
        window: Window,
        data: &[E],
    ) -> [S::Vector; VECTORS] {
        let lowest =
            if self.lines.is_empty() || window.width == 0 { f32::MIN } else { f32::NEG_INFINITY };
        let mut totals = [s.splat(if MAX { lowest } else { 0.0 }); VECTORS];
        for line in self.lines {
            // A sum for each line keeps the rounding of a large window small.
            let mut parts = if MAX { totals } else { [s.splat(0.0); VECTORS] };
            if self.channels > S::LANES {
                hint(data.as_ptr().wrapping_add((line + 2) * self.line_len + window.start).cast());
            }
            for column in 0..window.width {
                let at = line * self.line_len + window.start + column * self.channels;
                for j in 0..VECTORS {
                    // SAFETY: the caller's promise, and windows lie within a line.
                    let value =
                        unsafe { E::read(s, data.as_ptr().add(at + j * S::LANES), window.count) };
                    parts[j] = match MAX {
                        true => Vector::select(value.ne(value), value, value.max_or(parts[j])),
                        false => parts[j] + value,
                    };
                }
            }
            for j in 0..VECTORS {
                totals[j] = if MAX { parts[j] } else { totals[j] + parts[j] };
            }
        }
        totals
    }
}

/// `out` is one row.
struct Pool<'a, E> {
    data: &'a [E],
    out: &'a mut [f32],
}

impl<E: Element> Visitor for Pool<'_, E> {
    #[inline(always)]
    unsafe fn visit<S: Simd, const MAX: bool, const VECTORS: usize>(
        &mut self,
        s: S,
        row: Row,
        window: Window,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            let totals = row.reduce::<S, E, MAX, VECTORS>(s, window, self.data);
            for (j, &total) in totals.iter().enumerate() {
                let result = if MAX { total } else { total / s.splat(window.divisor) };
                s.write_some(
                    result,
                    self.out.as_mut_ptr().add(window.output + j * S::LANES),
                    window.count,
                );
            }
        }
    }
}

/// Adds one row of `head` to the pixels of its windows. `grad` has only its `own` lines.
struct Distribute<'a> {
    data: &'a [f32],
    head: &'a [f32],
    own: Range<usize>,
    grad: &'a mut [f32],
    /// Otherwise it stores, since no other window has those pixels.
    adds: bool,
}

impl Visitor for Distribute<'_> {
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn visit<S: Simd, const MAX: bool, const VECTORS: usize>(
        &mut self,
        s: S,
        row: Row,
        window: Window,
    ) {
        let (zero, count, adds) = (s.splat(0.0), window.count, self.adds);
        let skipped = if adds { window.skipped.into() } else { 0.0 };
        let (data, grad) =
            (self.data, self.grad.as_mut_ptr().wrapping_sub(self.own.start * row.line_len));
        // SAFETY: the caller's promise, and windows lie within a line.
        unsafe {
            let tops = if MAX {
                row.reduce::<S, f32, MAX, VECTORS>(s, window, data)
            } else {
                [zero; VECTORS]
            };
            let mut shares = [zero; VECTORS];
            for j in 0..VECTORS {
                let head = s.read_some(self.head.as_ptr().add(window.output + j * S::LANES), count);
                let numbers = s.load(&LANE_NUMBERS) + s.splat((j * S::LANES) as f32);
                let head = Vector::select(s.splat(skipped).le(numbers), head, zero);
                shares[j] = if MAX { head } else { head / s.splat(window.divisor) };
            }
            for line in row.lines {
                let (is_own, first) = (self.own.contains(line), line * row.line_len + window.start);
                if row.channels > S::LANES {
                    hint_write(grad.wrapping_add(first + 2 * row.line_len));
                }
                for column in 0..window.width {
                    for j in 0..VECTORS {
                        let (at, mut share) =
                            (first + column * row.channels + j * S::LANES, shares[j]);
                        if MAX {
                            // The first winner takes the share, and leaves none for later ones.
                            let value = s.read_some(data.as_ptr().add(at), count);
                            share =
                                Vector::select(value.eq(tops[j]) | value.ne(value), share, zero);
                            shares[j] = shares[j] ^ share;
                        }
                        if is_own {
                            let to = grad.wrapping_add(at);
                            let old = if adds { s.read_some(to, count) } else { zero };
                            s.write_some(old + share, to, count);
                        }
                    }
                }
            }
        }
    }
}
