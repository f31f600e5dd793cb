//! Dense arrays, and moving their rows. A row of a vector is one element.

use std::hint::select_unpredictable;

use bytemuck::Pod;
use remx_sdk::arrays::{Array, invoke};
use remx_sdk::prelude::*;
use remx_sdk::{Device, Spec};

/// An array that no other thread writes: a new one, an operand of the running kernel, or a part of one.
pub struct Dense {
    pub array: Array,
    spec: Spec,
    data: *const u8,
    bytes: usize,
}

// SAFETY: the memory is reached only through borrows of `self`.
unsafe impl Sync for Dense {}

/// Calls a function with the unsigned integer that is as wide as the elements.
macro_rules! by_width {
    ($dtype:expr, $function:ident($($argument:expr),*)) => {
        match $dtype.size() {
            1 => $function::<u8>($($argument),*),
            2 => $function::<u16>($($argument),*),
            4 => $function::<u32>($($argument),*),
            _ => $function::<u64>($($argument),*),
        }
    };
}

impl Dense {
    pub(super) fn new(array: Array) -> Result<Self> {
        let spec = array.spec()?;
        Ok(Self { data: array.address()?, bytes: spec.bytes(), spec, array })
    }

    /// The contents are arbitrary.
    pub fn allocate(shape: &[usize], dtype: DType) -> Result<Self> {
        Self::new(Array::allocate(&Spec::new(shape, dtype), Device::CPU)?)
    }

    pub fn zeros(shape: &[usize], dtype: DType) -> Result<Self> {
        let mut zeros = Self::allocate(shape, dtype)?;
        zeros.clear();
        Ok(zeros)
    }

    pub fn shape(&self) -> &[usize] {
        self.spec.shape()
    }

    pub fn dtype(&self) -> DType {
        self.spec.dtype()
    }

    pub fn size(&self) -> usize {
        self.spec.size()
    }

    pub fn row_length(&self) -> usize {
        self.shape()[1..].iter().product()
    }

    pub fn shares_memory(&self, other: &Self) -> bool {
        self.data == other.data
    }

    pub fn slice<T: Pod>(&self) -> &[T] {
        match self.bytes {
            0 => &[],
            // SAFETY: the array has that many bytes, and nothing else writes them.
            bytes => bytemuck::cast_slice(unsafe { std::slice::from_raw_parts(self.data, bytes) }),
        }
    }

    /// A kernel that works in place must hold no slice of an input across this.
    pub fn slice_mut<T: Pod>(&mut self) -> &mut [T] {
        let data = self.array.address_mut().unwrap_or_else(|error| error.unwind());
        match self.bytes {
            0 => &mut [],
            bytes => bytemuck::cast_slice_mut(
                // SAFETY: the array has that many bytes, and nothing else uses them.
                unsafe { std::slice::from_raw_parts_mut(data, bytes) },
            ),
        }
    }

    /// The same memory in another shape.
    pub fn view(&self, shape: &[usize]) -> Result<Self> {
        Self::new(self.array.view(0, shape)?)
    }

    pub fn alias(&self) -> Result<Self> {
        self.view(self.shape())
    }

    pub fn flat(&self) -> Result<Self> {
        self.view(&[self.size()])
    }

    pub fn clear(&mut self) {
        const BLOCK: usize = 1 << 16;
        parallel::rows(self.slice_mut::<u8>(), BLOCK, BLOCK / 16, |_, block| block.fill(0));
    }

    /// Converts the elements to the type of `out`, which has as many.
    pub fn copy_to(&self, out: &Self) -> Result<()> {
        if self.size() > 0 && !self.shares_memory(out) {
            invoke("_copyto", &[], &[&self.view(out.shape())?.array], &[&out.array])?;
        }
        Ok(())
    }

    pub fn copied_as(&self, dtype: DType) -> Result<Self> {
        let copy = Self::allocate(self.shape(), dtype)?;
        self.copy_to(&copy).map(|()| copy)
    }

    /// Itself, if it has that type.
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        if self.dtype() == dtype { self.alias() } else { self.copied_as(dtype) }
    }

    pub fn transposed(&self) -> Result<Self> {
        let out = Self::allocate(&[self.shape()[1], self.shape()[0]], self.dtype())?;
        if self.size() > 0 {
            invoke("transpose", &[], &[&self.array], &[&out.array])?;
        }
        Ok(out)
    }

    /// Its rows at `positions`, with zeros for each that is [`ABSENT`](super::ABSENT).
    pub fn gather(&self, positions: &[i64]) -> Result<Self> {
        let shape = [&[positions.len()], &self.shape()[1..]].concat();
        let mut out = Self::allocate(&shape, self.dtype())?;
        self.gather_into(positions, &mut out);
        Ok(out)
    }

    pub fn gather_into(&self, positions: &[i64], out: &mut Self) {
        by_width!(self.dtype(), gather(self.slice(), self.row_length(), positions, out.slice_mut()))
    }

    /// Replaces its rows at `positions`, which rise, by those of `rows`.
    pub fn scatter(&mut self, positions: &[i64], rows: &Self) {
        let length = self.row_length();
        by_width!(rows.dtype(), scatter(rows.slice(), length, positions, self.slice_mut()))
    }

    /// The positions of the rows that are not all zeros.
    pub fn nonzero_rows(&self) -> Vec<i64> {
        let sign = u64::from(self.dtype().is_float()) << (8 * self.dtype().size() - 1);
        by_width!(self.dtype(), nonzero_rows(self.slice(), self.row_length(), !sign))
    }
}

/// How many rows make one task.
fn rows_per_task(count: usize, length: usize) -> usize {
    (2 * parallel::GRAIN).div_ceil(length.max(1) + 4).max(count / (4 * parallel::thread_count()))
}

fn gather<T: Pod + Send + Sync>(from: &[T], length: usize, positions: &[i64], out: &mut [T]) {
    let step = rows_per_task(positions.len(), length);
    let tasks = positions.chunks(step).zip(out.chunks_mut(step * length.max(1)));
    parallel::each(tasks, |(positions, out)| {
        if let Some(last) = from.len().checked_sub(1).filter(|_| length == 1) {
            let zero = T::zeroed();
            let element =
                |&at: &i64| *select_unpredictable(at < 0, &zero, &from[last.min(at as usize)]);
            return out.iter_mut().zip(positions).for_each(|(out, at)| *out = element(at));
        }
        for (out, &position) in out.chunks_mut(length).zip(positions) {
            match usize::try_from(position) {
                Ok(row) => out.copy_from_slice(&from[row * length..][..length]),
                Err(_) => out.fill(T::zeroed()),
            }
        }
    });
}

fn scatter<T: Pod + Send + Sync>(rows: &[T], length: usize, positions: &[i64], mut out: &mut [T]) {
    let step = rows_per_task(positions.len(), length);
    // From the last task to the first, each takes the rest of `out` from its first row on.
    let tasks = positions.chunks(step).zip(rows.chunks(step * length.max(1))).rev().map(|task| {
        let own;
        (out, own) = std::mem::take(&mut out).split_at_mut(task.0[0] as usize * length);
        (task, own)
    });
    parallel::each(tasks, |((positions, rows), out)| {
        let starts = positions.iter().map(|position| (position - positions[0]) as usize * length);
        if length == 1 {
            return starts.zip(rows).for_each(|(start, &element)| out[start] = element);
        }
        for (start, row) in starts.zip(rows.chunks(length)) {
            out[start..][..length].copy_from_slice(row);
        }
    });
}

/// Only the bits of `mask` count, so that -0.0 is zero.
fn nonzero_rows<T: Pod + Sync + Into<u64>>(data: &[T], length: usize, mask: u64) -> Vec<i64> {
    const BLOCK: usize = 16;
    let is_used = |block: &[T]| block.iter().fold(0, |bits, &x| bits | x.into()) & mask != 0;
    let count = data.len().checked_div(length).unwrap_or(0);
    let step = rows_per_task(count, length);
    let search = |task: usize| {
        let first = task * step;
        let data = &data[first * length..count.min(first + step) * length];
        if length > 1 {
            let rows = (first as i64..).zip(data.chunks(length));
            return scratch::collect(
                rows.filter(|(_, row)| row.chunks(BLOCK).any(is_used)).map(|row| row.0),
            );
        }
        let mut found = Vec::new();
        for (start, block) in (first as i64..).step_by(BLOCK).zip(data.chunks(BLOCK)) {
            if is_used(block) {
                // Without a branch for each element, since that one cannot be predicted.
                let (mut kept, mut count) = ([0; BLOCK], 0);
                for (position, &x) in (start..).zip(block) {
                    kept[count] = position;
                    count += usize::from(x.into() & mask != 0);
                }
                scratch::grow(&mut found, count);
                found.extend_from_slice(&kept[..count]);
            }
        }
        found
    };
    let parts: Vec<Vec<i64>> = parallel::map(count.div_ceil(step), search);
    let mut all = scratch::reserve(parts.iter().map(Vec::len).sum());
    parts.into_iter().for_each(|part| all.extend(part));
    all
}
