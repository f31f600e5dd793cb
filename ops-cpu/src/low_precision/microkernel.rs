//! The product of some rows of data and one panel of weights, with the sums in registers.

use remx_sdk::simd::{Simd, Vector, hint};

use super::simd::{Amx, Unit, with_bfloat16_unit, with_byte_unit};
use super::tiles::{self, SIDE, TileUnit, Tiles};
use super::{Kind, Multiplier, VECTORS};
use crate::matrix::microkernel::TILE_ROWS;
use crate::scratch::LINE;

/// `sums = initial + data * panel`. Whoever multiplies it vouches for all of that memory.
pub struct Block {
    /// Rows of `depth` lanes, `data_step` bytes apart.
    pub data: *const u8,
    pub data_step: usize,
    pub rows: usize,
    /// `depth` rows of `vectors` vectors.
    pub panel: *const f32,
    pub vectors: usize,
    pub depth: usize,
    /// One row for all.
    pub initial: *const f32,
    /// Rows of [`VECTORS`] vectors.
    pub sums: *mut f32,
}

/// The weights that are needed next, of which so many bytes are fetched at each step.
#[derive(Clone, Copy)]
pub struct Upcoming {
    pub next: *const f32,
    pub step: usize,
}

/// A multiplier that is ready to work on this thread.
pub enum Active {
    Vectors(Multiplier),
    Amx(Amx, Kind),
    #[cfg(test)]
    Model(Box<tiles::Model>, Kind),
}

impl Multiplier {
    /// The rows of a block must exist up to a multiple of this, and its depth be one.
    pub(super) fn granule(self) -> usize {
        if self.tiles.is_some() { SIDE } else { 1 }
    }

    /// The rows that the registers hold.
    pub(super) fn tile_rows(self) -> usize {
        if self.tiles.is_some() { 2 * SIDE } else { TILE_ROWS }
    }

    /// # Safety
    /// The thread must have no other.
    pub(super) unsafe fn activate(self) -> Active {
        // SAFETY: the caller's promise, and it has tiles only if they work.
        unsafe {
            match self.tiles {
                None => Active::Vectors(self),
                Some(Tiles::Amx) => Active::Amx(Amx::start(), self.kind),
                #[cfg(test)]
                Some(Tiles::Model) => Active::Model(tiles::Model::start().into(), self.kind),
            }
        }
    }
}

impl Active {
    /// # Safety
    /// See [`Block`] and [`Multiplier::granule`].
    pub unsafe fn multiply(&mut self, block: &Block, upcoming: &mut Upcoming) {
        match self {
            Self::Vectors(own) if own.kind == Kind::Bytes => {
                // SAFETY: the caller's promise.
                with_byte_unit!(own, u => unsafe { multiply(u, block, upcoming) })
            }
            Self::Vectors(own) => {
                // SAFETY: as above.
                with_bfloat16_unit!(own, u => unsafe { multiply(u, block, upcoming) })
            }
            // SAFETY: as above.
            Self::Amx(unit, kind) => unsafe { tiles::multiply(unit, *kind, block) },
            #[cfg(test)]
            // SAFETY: as above.
            Self::Model(unit, kind) => unsafe { tiles::multiply(&mut **unit, *kind, block) },
        }
    }
}

/// # Safety
/// See [`Block`].
#[inline(always)]
unsafe fn multiply<U: Unit>(u: U, block: &Block, upcoming: &mut Upcoming) {
    let most = if U::Simd::TILE_VECTORS >= VECTORS { VECTORS } else { 2 };
    for first in (0..block.vectors).step_by(most) {
        // SAFETY: the caller's promise, and the panel has those vectors.
        unsafe {
            match (block.vectors - first).min(most) {
                1 => column::<U, 1>(u, block, first, upcoming),
                3 if most == VECTORS => column::<U, 3>(u, block, first, upcoming),
                4 if most == VECTORS => column::<U, 4>(u, block, first, upcoming),
                _ => column::<U, 2>(u, block, first, upcoming),
            }
        }
    }
}

/// # Safety
/// See [`Block`]. The panel must have `WIDTH` vectors from `first` on.
#[inline(always)]
unsafe fn column<U: Unit, const WIDTH: usize>(
    u: U,
    block: &Block,
    first: usize,
    upcoming: &mut Upcoming,
) {
    let mut top = 0;
    while top < block.rows {
        // SAFETY: the caller's promise, and no tile is taller than the rows that remain.
        top += unsafe {
            match block.rows - top {
                1 => tile::<U, 1, WIDTH>(u, block, [top, first], upcoming),
                2 | 3 => tile::<U, 2, WIDTH>(u, block, [top, first], upcoming),
                4 | 5 | 8 => tile::<U, 4, WIDTH>(u, block, [top, first], upcoming),
                _ => tile::<U, TILE_ROWS, WIDTH>(u, block, [top, first], upcoming),
            }
        };
    }
}

/// Returns `ROWS`.
///
/// # Safety
/// As for [`column`], and the block must have `ROWS` rows from `top` on.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
unsafe fn tile<U: Unit, const ROWS: usize, const WIDTH: usize>(
    u: U,
    block: &Block,
    [top, first]: [usize; 2],
    upcoming: &mut Upcoming,
) -> usize {
    let (s, lanes, Upcoming { mut next, step }) = (u.simd(), U::Simd::LANES, *upcoming);
    let mut weights = [s.splat(0.0); WIDTH];
    // SAFETY: the caller's promise.
    unsafe {
        for j in 0..WIDTH {
            weights[j] = s.read(block.initial.add((first + j) * lanes));
        }
        let mut sums = [weights; ROWS];
        let mut data = block.data.add(top * block.data_step).cast::<f32>();
        let mut panel = block.panel.add(first * lanes);
        for _ in 0..block.depth {
            hint(next);
            if WIDTH * lanes > LINE {
                hint(next.wrapping_add(LINE));
            }
            next = next.wrapping_byte_add(step);
            for j in 0..WIDTH {
                weights[j] = s.read(panel.add(j * lanes));
            }
            for i in 0..ROWS {
                let lane = s.splat(data.byte_add(i * block.data_step).read_unaligned());
                for j in 0..WIDTH {
                    sums[i][j] = u.add_splat_products(sums[i][j], [lane, weights[j]]);
                }
            }
            (data, panel) = (data.add(1), panel.wrapping_add(block.vectors * lanes));
        }
        let out = block.sums.add((top * VECTORS + first) * lanes);
        for i in 0..ROWS {
            for j in 0..WIDTH {
                sums[i][j].write(out.add((i * VECTORS + j) * lanes));
            }
        }
    }
    upcoming.next = next;
    ROWS
}
