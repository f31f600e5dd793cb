//! Exact integer products from the float32 matrix product, in pieces too short to be rounded.

use std::ops::Range;

use ndarray::{Array2, ArrayViewMut2, ArrayViewMut3, Axis};
use remx_sdk::gemm::gemm;
use remx_sdk::prelude::*;

use crate::range::largest;

/// float32 holds every whole number up to this.
const EXACT_LIMIT: f64 = (1 << 24) as f64;
const TILE_ROWS: usize = 256;
/// A tile has enough columns for its right factor to have this many elements.
const PANEL_SIZE: usize = 1 << 16;
const TILE_COLUMNS: [usize; 2] = [128, 1024];

/// An int8 or uint8 input.
#[derive(Clone, Copy)]
pub struct Bytes<'a> {
    bytes: &'a [u8],
    /// 128 for int8: flipping that bit adds 128 to the number.
    sign: u8,
}

impl<'a> Bytes<'a> {
    pub fn of(call: &'a Call, input: usize) -> Result<Self> {
        let (tensor, size) = (call.raw(In(input)), call.size(In(input)));
        let sign = match tensor.dtype {
            DType::I8 => 128,
            DType::U8 => 0,
            other => bail!("input {input} must have type int8 or uint8, not {other}"),
        };
        if size == 0 {
            return Ok(Self { bytes: &[], sign });
        }
        // SAFETY: the input has that many bytes, and nothing writes them during the call.
        Ok(Self { bytes: unsafe { std::slice::from_raw_parts(tensor.data, size) }, sign })
    }

    /// Fills `out` with every `step`-th number from `start` on.
    pub fn widen(self, start: usize, step: usize, out: &mut [f32]) {
        let number = |byte: u8| f32::from(byte ^ self.sign) - f32::from(self.sign);
        let bytes = &self.bytes[start..];
        if step == 1 {
            out.iter_mut().zip(bytes).for_each(|(to, &byte)| *to = number(byte));
        } else {
            out.iter_mut().zip(bytes.chunks(step)).for_each(|(to, run)| *to = number(run[0]));
        }
    }

    /// A `part` of each of `lines`, which are `length` long and count from line `first`.
    pub fn rows(
        self,
        first: usize,
        length: usize,
        lines: Range<usize>,
        part: Range<usize>,
    ) -> Array2<f32> {
        let mut values = scratch::filled(0.0, lines.len() * part.len());
        for (line, out) in lines.clone().zip(values.chunks_mut(part.len())) {
            self.widen((first + line) * length + part.start, 1, out);
        }
        Array2::from_shape_vec((lines.len(), part.len()), values).expect("the values fill it")
    }
}

/// For one of the matrices, some of its lines, each cut to a part of the depth.
type Panels<'a> = &'a (dyn Fn(usize, Range<usize>, Range<usize>) -> Array2<f32> + Sync);

/// Each element of the result is the dot product of a line of `left` and one of `right`.
pub struct Product<'a> {
    /// The matrices, rows and columns of the result.
    pub shape: [usize; 3],
    pub depth: usize,
    pub left: Panels<'a>,
    pub right: Panels<'a>,
}

impl Product<'_> {
    /// Fills the call's output. The panels come from its two inputs.
    pub fn write(&self, call: &Call) -> Result<()> {
        let [left, right] = [0, 1].map(|input| largest(call.dtype(In(input))) + 1.0);
        let exact_depth = (EXACT_LIMIT / (left * right)) as usize;
        match call.dtype(Out(0)) {
            DType::F32 => self.fill::<f32>(call.output_slice(0), exact_depth),
            _ => self.fill::<i32>(call.output_slice(0), exact_depth),
        }
    }

    fn fill<T: Number>(&self, out: &mut [T], exact_depth: usize) -> Result<()> {
        if out.is_empty() {
            return Ok(());
        }
        let piece = evenly(self.depth, exact_depth);
        let height = evenly(self.shape[1], TILE_ROWS);
        let width = (PANEL_SIZE / piece).clamp(TILE_COLUMNS[0], TILE_COLUMNS[1]);
        let width = evenly(self.shape[2], width).next_multiple_of(16);

        let mut tiles = Vec::new();
        let mut matrices = ArrayViewMut3::from_shape(self.shape, out)?;
        for (index, matrix) in matrices.outer_iter_mut().enumerate() {
            for (row, band) in cut(matrix, Axis(0), height) {
                tiles.extend(cut(band, Axis(1), width).map(|(x, tile)| (index, row, x, tile)));
            }
        }
        parallel::each(tiles, |(matrix, row, column, mut tile)| {
            let sums =
                self.sums(matrix, row..row + tile.nrows(), column..column + tile.ncols(), piece);
            let lines = sums.chunks(tile.ncols());
            for (out, sums) in tile.rows_mut().into_iter().zip(lines) {
                let out = out.into_slice().expect("a row is contiguous");
                out.iter_mut().zip(sums).for_each(|(to, &sum)| *to = T::of(sum));
            }
        });
        Ok(())
    }

    fn sums(
        &self,
        matrix: usize,
        rows: Range<usize>,
        columns: Range<usize>,
        piece: usize,
    ) -> Vec<f64> {
        let mut sums = scratch::filled(0.0, rows.len() * columns.len());
        let mut partial = Array2::zeros((rows.len(), columns.len()));
        for start in (0..self.depth).step_by(piece) {
            let part = start..self.depth.min(start + piece);
            let left = (self.left)(matrix, rows.clone(), part.clone());
            let right = (self.right)(matrix, columns.clone(), part);
            gemm(1.0, left.view(), right.t(), 0.0, partial.view_mut()).expect("the panels fit");
            let partial = partial.as_slice().expect("it is contiguous");
            sums.iter_mut().zip(partial).for_each(|(sum, &more)| *sum += f64::from(more));
        }
        sums
    }
}

/// The length of the fewest equal pieces of `total` that are no longer than `most`.
fn evenly(total: usize, most: usize) -> usize {
    total.div_ceil(total.div_ceil(most).max(1)).max(1)
}

/// Pieces of this length along an axis, each with its start.
fn cut<T>(
    whole: ArrayViewMut2<T>,
    axis: Axis,
    length: usize,
) -> impl Iterator<Item = (usize, ArrayViewMut2<T>)> {
    let (starts, mut rest) = ((0..whole.len_of(axis)).step_by(length), Some(whole));
    starts.map_while(move |start| {
        let whole = rest.take()?;
        let end = length.min(whole.len_of(axis));
        let (piece, others) = whole.split_at(axis, end);
        rest = Some(others);
        Some((start, piece))
    })
}
