//! The matrix product that other plugins call.

use remx_sdk::gemm::{Gemm as Problem, GemmOperand, GemmService};
use remx_sdk::{Result, ensure, register};

use super::level;
use crate::matrix::{Gemm, Matrix, gemm_shared, pack, span};
use crate::tasks::Shared;

register!(|offers| offers.gemm::<Service>());

struct Service;

impl GemmService for Service {
    unsafe fn multiply_f32(problem: &Problem) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { multiply(problem, None) }
    }

    unsafe fn pack_f32(b: &GemmOperand, k: usize, n: usize) -> Result<Vec<f32>> {
        // SAFETY: the caller's promise.
        Ok(pack(level()?, unsafe { matrix(*b, [k, n]) }))
    }

    unsafe fn multiply_packed_f32(problem: &Problem, packed: &[f32]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { multiply(problem, Some(packed)) }
    }
}

/// # Safety
/// As for [`GemmService::multiply_f32`].
unsafe fn multiply(problem: &Problem, packed: Option<&[f32]>) -> Result<()> {
    let Problem { m, n, k, alpha, beta, c_row_stride, .. } = *problem;
    if m == 0 || n == 0 {
        return Ok(());
    }
    ensure!(m == 1 || c_row_stride >= n, "the rows of a matrix product overlap");
    // SAFETY: the caller vouches for all three matrices, and `c` is apart from the others.
    unsafe {
        let c = Shared::from_raw(problem.c, span([m, n], [c_row_stride, 1]));
        let (a, b) = (matrix(problem.a, [m, k]), matrix(problem.b, [k, n]));
        gemm_shared(level()?, &Gemm { a, b, alpha, beta, bias: None }, packed, &c, c_row_stride);
    }
    Ok(())
}

/// # Safety
/// `operand` must describe a matrix of this shape that is not written during `'a`.
unsafe fn matrix<'a>(operand: GemmOperand, shape: [usize; 2]) -> Matrix<'a> {
    // SAFETY: the caller's promise.
    unsafe { Matrix::from_raw(operand.data, shape, [operand.row_stride, operand.column_stride]) }
}
