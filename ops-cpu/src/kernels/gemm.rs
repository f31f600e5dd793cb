//! The matrix product that other plugins call.

use remx_sdk::gemm::{Gemm as Problem, GemmOperand, GemmService};
use remx_sdk::{Result, ensure, register};

use crate::matrix::{Gemm, Matrix, gemm_shared, span};
use crate::tasks::Shared;

register!(|offers| offers.gemm::<Service>());

struct Service;

impl GemmService for Service {
    unsafe fn multiply_f32(problem: &Problem) -> Result<()> {
        let Problem { m, n, k, alpha, beta, c_row_stride, .. } = *problem;
        if m == 0 || n == 0 {
            return Ok(());
        }
        ensure!(m == 1 || c_row_stride >= n, "the rows of a matrix product overlap");
        // SAFETY: the caller vouches for all three matrices, and `c` is apart from the others.
        unsafe {
            let c = Shared::from_raw(problem.c, span([m, n], [c_row_stride, 1]));
            let (a, b) = (matrix(problem.a, [m, k]), matrix(problem.b, [k, n]));
            gemm_shared(super::level()?, &Gemm { a, b, alpha, beta, bias: None }, &c, c_row_stride);
        }
        Ok(())
    }
}

/// # Safety
/// `operand` must describe a matrix of this shape that is not written during `'a`.
unsafe fn matrix<'a>(operand: GemmOperand, shape: [usize; 2]) -> Matrix<'a> {
    let steps = [operand.row_stride, operand.column_stride];
    let values = match span(shape, steps) {
        0 => &[],
        // SAFETY: the caller's promise.
        len => unsafe { std::slice::from_raw_parts(operand.data, len) },
    };
    Matrix::new(values, shape, steps)
}
