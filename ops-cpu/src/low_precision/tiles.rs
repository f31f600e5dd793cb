//! The product of a block on AMX's tiles, and a portable model of their instructions.

use super::microkernel::Block;
use super::simd::portable;
use super::{Kind, VECTORS};

/// A tile has so many rows, of so many lanes.
pub const SIDE: usize = 16;
const ROW_BYTES: usize = SIDE * size_of::<f32>();

#[derive(Clone, Copy, Debug)]
pub(super) enum Tiles {
    #[allow(dead_code, reason = "other architectures have no AMX")]
    Amx,
    #[cfg(test)]
    Model,
}

/// Eight tiles. Each `step` is the distance between rows, in bytes.
pub(super) trait TileUnit {
    /// # Safety
    /// The CPU must have it, and the thread no other.
    unsafe fn start() -> Self;

    /// # Safety
    /// All rows must be readable.
    unsafe fn load<const TILE: usize>(&mut self, from: *const u8, step: usize);

    /// # Safety
    /// All rows must be writable.
    unsafe fn store<const TILE: usize>(&mut self, to: *mut u8, step: usize);

    /// Adds the matrix product of two tiles to a third, with each lane as one element.
    fn add_products<const SUMS: usize, const DATA: usize, const WEIGHTS: usize>(
        &mut self,
        kind: Kind,
    );
}

#[allow(dead_code, reason = "other architectures have no AMX")]
pub(super) struct Model([[[f32; SIDE]; SIDE]; 8]);

impl TileUnit for Model {
    unsafe fn start() -> Self {
        Self([[[f32::NAN; SIDE]; SIDE]; 8])
    }

    unsafe fn load<const TILE: usize>(&mut self, from: *const u8, step: usize) {
        // SAFETY: the caller's promise.
        let row = |i: usize| unsafe { from.add(i * step).cast::<[f32; SIDE]>().read_unaligned() };
        self.0[TILE] = std::array::from_fn(row);
    }

    unsafe fn store<const TILE: usize>(&mut self, to: *mut u8, step: usize) {
        for (i, row) in self.0[TILE].into_iter().enumerate() {
            // SAFETY: the caller's promise.
            unsafe { to.add(i * step).cast::<[f32; SIDE]>().write_unaligned(row) };
        }
    }

    fn add_products<const SUMS: usize, const DATA: usize, const WEIGHTS: usize>(
        &mut self,
        kind: Kind,
    ) {
        let (data, weights) = (self.0[DATA], self.0[WEIGHTS]);
        for (sums, data) in self.0[SUMS].iter_mut().zip(data) {
            for (j, sum) in sums.iter_mut().enumerate() {
                let add = |sum, k: usize| portable::add_products(kind, sum, data[k], weights[k][j]);
                *sum = (0..SIDE).fold(*sum, add);
            }
        }
    }
}

/// Keeps two by two tiles of sums. Tiles 4 and 5 have the data, and 6 and 7 the weights.
///
/// # Safety
/// As for [`Block`], with vectors of [`SIDE`] lanes. The depth must be a multiple of that, and the
/// data and the sums have their rows up to such a multiple.
pub(super) unsafe fn multiply(unit: &mut impl TileUnit, kind: Kind, block: &Block) {
    let (panel_step, sums_step) = (block.vectors * ROW_BYTES, VECTORS * ROW_BYTES);
    for top in (0..block.rows).step_by(2 * SIDE) {
        for vector in (0..block.vectors).step_by(2) {
            let (is_tall, is_wide) = (top + SIDE < block.rows, vector + 1 < block.vectors);
            // SAFETY: the caller's promise. A second row or column of tiles is used only if it exists.
            unsafe {
                let initial = block.initial.add(vector * SIDE).cast::<u8>();
                unit.load::<0>(initial, 0);
                unit.load::<2>(initial, 0);
                if is_wide {
                    unit.load::<1>(initial.add(ROW_BYTES), 0);
                    unit.load::<3>(initial.add(ROW_BYTES), 0);
                }
                for k in (0..block.depth).step_by(SIDE) {
                    let data = block.data.add(top * block.data_step + k * size_of::<f32>());
                    let weights = block.panel.cast::<u8>().add(k * panel_step + vector * ROW_BYTES);
                    unit.load::<4>(data, block.data_step);
                    unit.load::<6>(weights, panel_step);
                    unit.add_products::<0, 4, 6>(kind);
                    if is_wide {
                        unit.load::<7>(weights.add(ROW_BYTES), panel_step);
                        unit.add_products::<1, 4, 7>(kind);
                    }
                    if is_tall {
                        unit.load::<5>(data.add(SIDE * block.data_step), block.data_step);
                        unit.add_products::<2, 5, 6>(kind);
                    }
                    if is_tall && is_wide {
                        unit.add_products::<3, 5, 7>(kind);
                    }
                }
                let sums = block.sums.cast::<u8>().add(top * sums_step + vector * ROW_BYTES);
                unit.store::<0>(sums, sums_step);
                if is_wide {
                    unit.store::<1>(sums.add(ROW_BYTES), sums_step);
                }
                if is_tall {
                    unit.store::<2>(sums.add(SIDE * sums_step), sums_step);
                }
                if is_tall && is_wide {
                    unit.store::<3>(sums.add(SIDE * sums_step + ROW_BYTES), sums_step);
                }
            }
        }
    }
}

/// The bits of a product that uses every tile and is exact in any order.
///
/// # Safety
/// As for [`TileUnit::start`].
#[allow(dead_code, reason = "other architectures have no AMX")]
pub(super) unsafe fn sample<U: TileUnit>(kind: Kind) -> Vec<u32> {
    let (rows, vectors, depth) = (3 * SIDE, 3, 2 * SIDE);
    let lane = |index: usize| {
        let hash = (index as u32 + 1).wrapping_mul(0x9e37_79b9);
        let number = |bits: u32| ((bits % 15) as f32 - 7.0).to_bits();
        let pair = number(hash >> 8) | number(hash >> 20) >> 16;
        f32::from_bits(if kind == Kind::Bytes { hash } else { pair })
    };
    let lanes: Vec<f32> = (0..(rows + vectors * SIDE) * depth).map(lane).collect();
    let initial: Vec<f32> = (0..VECTORS * SIDE).map(|index| index as f32).collect();
    let mut sums = vec![0u32; rows * VECTORS * SIDE];
    let block = Block {
        data: lanes.as_ptr().cast(),
        data_step: depth * size_of::<f32>(),
        rows,
        panel: lanes[rows * depth..].as_ptr(),
        vectors,
        depth,
        initial: initial.as_ptr(),
        sums: sums.as_mut_ptr().cast(),
    };
    // SAFETY: the caller's promise, and the block describes the vectors above.
    unsafe { multiply(&mut U::start(), kind, &block) };
    sums
}
