//! Stands for AMX on other architectures, where no multiplier has tiles.

use crate::low_precision::Kind;
use crate::low_precision::tiles::TileUnit;

pub struct Amx;

impl TileUnit for Amx {
    unsafe fn start() -> Self {
        unreachable!("this architecture has no AMX")
    }

    unsafe fn load<const TILE: usize>(&mut self, _: *const u8, _: usize) {}

    unsafe fn store<const TILE: usize>(&mut self, _: *mut u8, _: usize) {}

    fn add_products<const SUMS: usize, const DATA: usize, const WEIGHTS: usize>(
        &mut self,
        _: Kind,
    ) {
    }
}
