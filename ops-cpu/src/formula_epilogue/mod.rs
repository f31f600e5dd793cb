//! Any formula, applied to a block of a layer's results while that is in the cache.
//!
//! The results are `[image][pixel][channel]`, and are the formula's first input.

mod ramp;
#[cfg(test)]
mod tests;

use std::ops::Range;

use remx_sdk::expr::Formula;
use remx_sdk::simd::{Level, Simd, Vector, hint_write, vectorized};
use smallvec::SmallVec;

use self::ramp::Ramp;
use crate::expression::Contiguous;
use crate::scratch::{LINE, Scratch};
use crate::tasks::Blocks;

pub struct Compiled(Method);

enum Method {
    Ramp(Ramp),
    Program(Contiguous),
}

impl Compiled {
    pub fn new(level: Level, formula: &Formula) -> Self {
        let program = || Method::Program(Contiguous::new(level, formula));
        Self(Ramp::of(formula).map_or_else(program, Method::Ramp))
    }
}

/// The distances between the images, the pixels and the channels of an operand that is broadcast to
/// the results. None if it varies along only some of the pixels' axes.
pub fn steps(operand: &[usize], results: &[usize]) -> Option<[usize; 3]> {
    let shape = [&vec![1; results.len().checked_sub(operand.len())?], operand].concat();
    let ([images, pixels @ .., channels], [_, plane @ .., _]) = (&shape[..], results) else {
        return None;
    };
    let count: usize = pixels.iter().product();
    let step = |len: usize, step: usize| if len > 1 { step } else { 0 };
    (count == 1 || pixels == plane)
        .then(|| [step(*images, count * channels), step(count, *channels), step(*channels, 1)])
}

/// Rows of values, or of one repeated value.
#[derive(Clone, Copy)]
struct Rows {
    start: *mut f32,
    step: usize,
    repeats: bool,
}

impl Rows {
    fn new(start: *mut f32, step: usize) -> Self {
        Self { start, step, repeats: false }
    }

    fn at(self, row: usize, column: usize) -> Self {
        let offset = row * self.step + if self.repeats { 0 } else { column };
        Self { start: self.start.wrapping_add(offset), ..self }
    }

    fn is_contiguous(self, [rows, width]: [usize; 2]) -> bool {
        !self.repeats && (self.step == width || rows == 1)
    }

    /// Fetches rows that have not been touched yet, while their values are computed.
    fn expect_writes(self, [rows, width]: [usize; 2]) {
        for row in 0..rows {
            (0..width).step_by(LINE).for_each(|column| hint_write(self.at(row, column).start));
        }
    }

    /// Writes `function` of each vector to `to`.
    ///
    /// # Safety
    /// Both must have this shape, and be the same rows or apart.
    #[inline(always)]
    unsafe fn map<S: Simd>(
        self,
        s: S,
        to: Self,
        mut shape: [usize; 2],
        function: impl Fn(S::Vector) -> S::Vector,
    ) {
        if self.is_contiguous(shape) && to.is_contiguous(shape) {
            shape = [1, shape[0] * shape[1]];
        }
        let (whole, rest) = (shape[1] / S::LANES * S::LANES, shape[1] % S::LANES);
        for row in 0..shape[0] {
            let (from, to) = (self.at(row, 0).start, to.at(row, 0).start);
            // SAFETY: the caller's promise.
            unsafe {
                for at in (0..whole).step_by(S::LANES) {
                    let value = if self.repeats { s.splat(*from) } else { s.read(from.add(at)) };
                    function(value).write(to.add(at));
                }
                if rest > 0 {
                    let value = if self.repeats {
                        s.splat(*from)
                    } else {
                        s.read_first(from.add(whole), rest)
                    };
                    function(value).write_first(to.add(whole), rest);
                }
            }
        }
    }

    /// # Safety
    /// As for [`Rows::map`].
    unsafe fn copy_to(self, level: Level, to: Self, shape: [usize; 2]) {
        // SAFETY: the caller's promise.
        vectorized!(level, s => unsafe { self.map(s, to, shape, #[inline(always)] |value| value) })
    }
}

/// A formula with the operands of one call.
pub struct FormulaEpilogue<'a> {
    level: Level,
    compiled: &'a Compiled,
    /// Its other inputs, with their [`steps`].
    operands: Vec<(&'a [f32], [usize; 3])>,
    /// Where its results go. With None one takes the place of the layer's.
    targets: Vec<Option<*mut f32>>,
    /// The images, the pixels of each, and the channels.
    dims: [usize; 3],
}

// SAFETY: whoever applies it vouches for having that block of the targets to itself.
unsafe impl Sync for FormulaEpilogue<'_> {}

impl<'a> FormulaEpilogue<'a> {
    /// For results of this `shape`. There must be an operand, with its shape, for each further input
    /// of the formula, and a target for each result.
    pub fn new(
        level: Level,
        compiled: &'a Compiled,
        shape: &[usize],
        operands: impl IntoIterator<Item = (&'a [f32], &'a [usize])>,
        targets: impl IntoIterator<Item = Option<&'a mut [f32]>>,
    ) -> Self {
        let last = shape.len() - 1;
        let dims = [shape[0], shape[1..last].iter().product(), shape[last]];
        let operand = |(values, own): (&'a [f32], &[usize])| {
            let steps = steps(own, shape).expect("the optimizer has checked the operand's shape");
            let reach: usize = steps.iter().zip(dims).map(|(step, len)| step * (len - 1)).sum();
            assert!(reach < values.len());
            (values, steps)
        };
        let address = |target: &mut [f32]| {
            assert_eq!(target.len(), dims.iter().product::<usize>());
            target.as_mut_ptr()
        };
        let targets = targets.into_iter().map(|target| target.map(address)).collect();
        Self {
            level,
            compiled,
            operands: operands.into_iter().map(operand).collect(),
            targets,
            dims,
        }
    }

    /// Applies it to some `channels` of some `pixels`, which are counted through all images. The
    /// layer's results for those start at `values`, with pixels that are `step` apart.
    ///
    /// # Safety
    /// That block must be the caller's to write, at `values` and in the targets.
    pub unsafe fn apply(
        &self,
        (values, step): (*mut f32, usize),
        pixels: Range<usize>,
        channels: Range<usize>,
    ) {
        let [images, plane, all] = self.dims;
        assert!(pixels.end <= images * plane && channels.end <= all);
        let mut first = pixels.start;
        while first < pixels.end {
            // An operand's rows are evenly spaced within an image, or if each image is one row.
            let is_even = plane == 1 || self.operands.is_empty();
            let end = if is_even { pixels.end } else { (first + 1).next_multiple_of(plane) };
            let own = Rows::new(values, step).at(first - pixels.start, 0);
            let operand = |&(values, [image, pixel, channel]): &(&[f32], [usize; 3])| {
                let at = first / plane * image + first % plane * pixel + channels.start * channel;
                let step = if plane == 1 { image } else { pixel };
                Rows { start: values[at..].as_ptr().cast_mut(), step, repeats: channel == 0 }
            };
            let target = |target: &Option<*mut f32>| {
                target.map_or(own, |start| Rows::new(start, all).at(first, channels.start))
            };
            let inputs: SmallVec<[Rows; 4]> =
                [own].into_iter().chain(self.operands.iter().map(operand)).collect();
            let targets: SmallVec<[Rows; 4]> = self.targets.iter().map(target).collect();
            let shape = [end.min(pixels.end) - first, channels.len()];
            // SAFETY: the caller's promise, and `new` has checked the operands.
            unsafe {
                match &self.compiled.0 {
                    &Method::Ramp(ramp) => vectorized!(self.level, s => {
                        own.map(s, targets[0], shape, #[inline(always)] |x| ramp.apply(s, x))
                    }),
                    Method::Program(program) => {
                        run(self.level, program, [&inputs, &targets], shape)
                    }
                }
            }
            first = end;
        }
    }

    /// As [`FormulaEpilogue::apply`], where `out` is the start of all the layer's results.
    ///
    /// # Safety
    /// The same.
    pub unsafe fn apply_in(&self, out: *mut f32, pixels: Range<usize>, channels: Range<usize>) {
        let step = self.dims[2];
        let values = out.wrapping_add(pixels.start * step + channels.start);
        // SAFETY: the caller's promise.
        unsafe { self.apply((values, step), pixels, channels) }
    }
}

/// Takes a few rows at a time. Those that are not contiguous pass through buffers.
///
/// # Safety
/// All must have this shape, and the targets be writable.
unsafe fn run(
    level: Level,
    program: &Contiguous,
    [inputs, targets]: [&[Rows]; 2],
    [rows, width]: [usize; 2],
) {
    let mut buffers = Scratch::new((inputs.len() + targets.len()) * Contiguous::LONGEST);
    let buffers = buffers.as_mut_ptr();
    for columns in Blocks::up_to(width, Contiguous::LONGEST).iter() {
        for block in Blocks::of(rows, Contiguous::LONGEST / columns.len()).iter() {
            let shape = [block.len(), columns.len()];
            let mut places = SmallVec::<[*mut f32; 8]>::new();
            for (index, all) in inputs.iter().chain(targets).enumerate() {
                let own = all.at(block.start, columns.start);
                let buffer = buffers.wrapping_add(index * Contiguous::LONGEST);
                places.push(if own.is_contiguous(shape) { own.start } else { buffer });
                if index >= inputs.len() && all.start != inputs[0].start {
                    own.expect_writes(shape);
                }
                // Equal rows are still there from the first block, which is the largest.
                let is_there = own.step == 0 && block.start > 0;
                if places[index] == buffer && index < inputs.len() && !is_there {
                    // SAFETY: the caller's promise, and the buffer has room for the block.
                    unsafe { own.copy_to(level, Rows::new(buffer, shape[1]), shape) };
                }
            }
            let (read, written) = places.split_at(inputs.len());
            // SAFETY: each place has the block, and only the layer's results are both read and written.
            unsafe {
                program.run(read, written, shape[0] * shape[1]);
                for (&place, all) in written.iter().zip(targets) {
                    let own = all.at(block.start, columns.start);
                    if place != own.start {
                        Rows::new(place, shape[1]).copy_to(level, own, shape);
                    }
                }
            }
        }
    }
}
