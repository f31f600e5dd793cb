//! Copies lines between an operand and a buffer of whole blocks in the compute type.

use std::ops::Range;
use std::slice::from_mut;

use remx_sdk::RawTensor;
use remx_sdk::expr::Primitive as P;
use remx_sdk::simd::Level;

use super::machine::BLOCK;
use crate::expression::execute::read_run;
use crate::expression::primitives::{Computed, Operand, Row};

/// Shorter lines lie side by side, one in each lane, whatever their axis is.
pub const SHORT_LINE: usize = 32;

/// Some lines of a tensor.
pub struct Group<'a> {
    pub level: Level,
    pub tensor: RawTensor<'a>,
    pub starts: &'a [usize],
    pub length: usize,
    /// Between the elements of a line.
    pub step: usize,
    /// Whether a block has one element of each line. If not, a line is some blocks in a row.
    pub is_across: bool,
}

impl Group<'_> {
    /// The lanes whose lines are neighbours in memory, or with `true` are one line.
    fn runs(&self) -> impl Iterator<Item = (Range<usize>, bool)> {
        let (starts, mut first) = (self.starts, 0);
        std::iter::from_fn(move || {
            let start = *starts.get(first)?;
            let repeats = starts.get(first + 1) == Some(&start);
            let follows =
                |&(lane, &own): &(usize, &usize)| own == start + lane * usize::from(!repeats);
            let count = starts[first..].iter().enumerate().take_while(follows).count();
            first += count;
            Some((first - count..first, repeats))
        })
    }

    fn has_short_runs(&self) -> bool {
        self.runs().count() * 4 > self.starts.len()
    }

    /// # Safety
    /// The lines must be inside the tensor.
    pub unsafe fn read<T: Computed>(&self, buffer: &mut [T]) {
        let Self { level, ref tensor, starts, length, step, .. } = *self;
        // SAFETY: the caller's promise.
        unsafe {
            if !self.is_across {
                for (&start, line) in
                    starts.iter().zip(buffer.chunks_mut(length.next_multiple_of(BLOCK)))
                {
                    let (line, rest) = line.split_at_mut(length);
                    read_run(level, tensor, start, false, line);
                    // What was left there might be subnormal, and slow.
                    rest.fill(T::zero());
                }
            } else if T::is_native(tensor.dtype) && self.has_short_runs() {
                for (index, block) in buffer.chunks_mut(BLOCK).take(length).enumerate() {
                    let data = tensor.data.cast::<T>().add(index * step);
                    block
                        .iter_mut()
                        .zip(starts)
                        .for_each(|(lane, &start)| *lane = *data.add(start));
                }
            } else if step == 1 && length <= SHORT_LINE {
                let line = &mut [T::zero(); SHORT_LINE][..length];
                for (lane, &start) in starts.iter().enumerate() {
                    read_run(level, tensor, start, false, line);
                    line.iter()
                        .enumerate()
                        .for_each(|(index, &x)| buffer[index * BLOCK + lane] = x);
                }
            } else {
                for (lanes, repeats) in self.runs() {
                    for (index, block) in buffer.chunks_mut(BLOCK).take(length).enumerate() {
                        let offset = starts[lanes.start] + index * step;
                        read_run(level, tensor, offset, repeats, &mut block[lanes.clone()]);
                    }
                }
            }
        }
    }

    /// If it `adds`, the tensor has the type `T`.
    ///
    /// # Safety
    /// The lines must be inside the tensor, and be the caller's to write.
    pub unsafe fn write<T: Computed>(&self, buffer: &[T], adds: bool) {
        let Self { level, tensor, starts, length, step, .. } = *self;
        // SAFETY: the caller's promise.
        let put = |values: &[T], offset: usize| unsafe {
            let out = tensor.data.add(offset * tensor.dtype.size());
            match (T::is_native(tensor.dtype), adds) {
                (false, _) => T::narrow(level, values, tensor.dtype, out),
                (true, false) => {
                    out.cast::<T>().copy_from_nonoverlapping(values.as_ptr(), values.len())
                }
                (true, true) => add(level, values, out.cast()),
            }
        };
        if !self.is_across {
            let lines = buffer.chunks(length.next_multiple_of(BLOCK));
            starts.iter().zip(lines).for_each(|(&start, line)| put(&line[..length], start));
        } else if T::is_native(tensor.dtype) && self.has_short_runs() {
            for (index, block) in buffer.chunks(BLOCK).take(length).enumerate() {
                for (&value, &start) in block.iter().zip(starts) {
                    // SAFETY: the caller's promise.
                    let out = unsafe { &mut *tensor.data.cast::<T>().add(start + index * step) };
                    *out = if adds { sum(*out, value) } else { value };
                }
            }
        } else if step == 1 && length <= SHORT_LINE && !adds {
            let line = &mut [T::zero(); SHORT_LINE][..length];
            for (lane, &start) in starts.iter().enumerate() {
                line.iter_mut()
                    .enumerate()
                    .for_each(|(index, x)| *x = buffer[index * BLOCK + lane]);
                put(line, start);
            }
        } else {
            for (lanes, repeats) in self.runs() {
                for (index, block) in buffer.chunks(BLOCK).take(length).enumerate() {
                    let (values, offset) =
                        (&block[lanes.clone()], starts[lanes.start] + index * step);
                    match repeats {
                        true => put(from_mut(&mut total(values)), offset),
                        false => put(values, offset),
                    }
                }
            }
        }
    }
}

pub fn sum<T: Computed>(a: T, b: T) -> T {
    T::apply(P::ADD, a, b, b)
}

fn total<T: Computed>(values: &[T]) -> T {
    let (blocks, rest) = values.as_chunks::<8>();
    let add =
        |sums: [T; 8], block: &[T; 8]| std::array::from_fn(|lane| sum(sums[lane], block[lane]));
    blocks
        .iter()
        .fold([T::zero(); 8], add)
        .into_iter()
        .chain(rest.iter().copied())
        .fold(T::zero(), sum)
}

/// # Safety
/// As many values must be writable at `out`, apart from `values`.
pub unsafe fn add<T: Computed>(level: Level, values: &[T], out: *mut T) {
    let [own, other] =
        [out.cast_const(), values.as_ptr()].map(|values| Operand { values, is_uniform: false });
    let (primitive, operands, len) = (P::ADD, [own, other, own], values.len());
    // SAFETY: the caller's promise.
    unsafe {
        T::row_function(P::ADD)(&Row {
            level,
            primitive,
            operands,
            out,
            len,
            ahead: out,
            streams: false,
        })
    }
}
