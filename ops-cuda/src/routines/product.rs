//! Matrix products that take every case, for those that cuBLAS refuses.

use remx_sdk::{DType, Result};

use super::{grid_of_lines, instantiate, lanes_for_sum, wide};
use crate::device::{Gpu, Module};

/// A row-major matrix as it is stored, and whether its transpose is meant.
#[derive(Clone, Copy)]
pub struct Factor {
    pub rows: usize,
    pub columns: usize,
    pub is_transposed: bool,
}

impl Factor {
    pub fn new([rows, columns]: [usize; 2], is_transposed: bool) -> Self {
        Self { rows, columns, is_transposed }
    }

    pub fn meant(self) -> [usize; 2] {
        if self.is_transposed { [self.columns, self.rows] } else { [self.rows, self.columns] }
    }

    pub fn size(self) -> usize {
        self.rows * self.columns
    }

    /// To the next row and to the next column of the matrix that is meant.
    fn steps(self) -> [usize; 2] {
        if self.is_transposed { [1, self.columns] } else { [self.columns, 1] }
    }
}

/// `Product` in `product.cu`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Sizes {
    rows: usize,
    columns: usize,
    depth: usize,
    steps: [[usize; 2]; 2],
}

pub struct PlainProduct(&'static Module, Sizes);

impl PlainProduct {
    pub fn new([a, b]: [Factor; 2], dtype: DType) -> Self {
        let ([rows, depth], [_, columns], [down, across]) = (a.meant(), b.meant(), b.steps());
        Self(
            instantiate(include_str!("product.cu"), &[("T", dtype), ("Wide", wide(dtype))]),
            Sizes { rows, columns, depth, steps: [a.steps(), [across, down]] },
        )
    }

    /// `out = a * b`, or with `adds`, `out += a * b`.
    ///
    /// # Safety
    /// Each array must have that many of the matrices that it was made for, and `out` overlap neither.
    pub unsafe fn run(
        &self,
        gpu: &Gpu,
        matrices: usize,
        [a, b, out]: [*mut u8; 3],
        adds: bool,
    ) -> Result<()> {
        let Self(module, sizes) = self;
        let (count, lanes) = (matrices * sizes.rows * sizes.columns, lanes_for_sum(sizes.depth));
        // SAFETY: the caller's promise.
        unsafe {
            module.launch(
                gpu,
                "product",
                grid_of_lines(count, lanes),
                &[&a, &b, &out, sizes, &count, &(lanes as i32), &i32::from(adds)],
            )
        }
    }
}
