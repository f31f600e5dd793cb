//! Matrix products, by the fastest routine that is loaded.

use std::sync::OnceLock;

use ndarray::{ArrayView2, ArrayViewMut2};
use remx_abi::{DType, GemmRef, NamedTable, Result, ensure};
pub use remx_abi::{Gemm, GemmOperand};

use crate::Float;
use crate::host::host;

/// A routine that other plugins get from [`gemm`]. Offer one with [`Offers::gemm`](crate::Offers::gemm).
pub trait GemmService: 'static {
    /// # Safety
    /// The pointers and strides must describe valid matrices of the problem's sizes.
    unsafe fn multiply_f32(problem: &Gemm) -> Result<()>;
}

/// The tables that have been opened, since opening is slow. A list that only grows needs no lock.
struct Opened {
    address: usize,
    service: Option<GemmRef>,
    next: OnceLock<Box<Opened>>,
}

/// Asks the host each time, since a plugin that is loaded later may offer a better one.
fn service() -> Option<GemmRef> {
    static FIRST: OnceLock<Box<Opened>> = OnceLock::new();
    let table = host()?.find()(GemmRef::NAME.into(), "cpu".into()).into_option()?.table;
    let (address, mut link) = (table.address(), &FIRST);
    loop {
        let open = || Opened { address, service: table.open().ok(), next: OnceLock::new() };
        let opened = link.get_or_init(|| Box::new(open()));
        if opened.address == address {
            return opened.service;
        }
        link = &opened.next;
    }
}

fn operand<T>(matrix: &ArrayView2<T>) -> Option<GemmOperand> {
    let [row_stride, column_stride] = [0, 1].map(|axis| matrix.strides()[axis].try_into().ok());
    Some(GemmOperand {
        data: matrix.as_ptr().cast(),
        row_stride: row_stride?,
        column_stride: column_stride?,
    })
}

/// `c = alpha * a * b + beta * c`. With a `beta` of 0, `c` is not read. Transpose with `.t()`.
pub fn gemm<T: Float>(
    alpha: T,
    a: ArrayView2<T>,
    b: ArrayView2<T>,
    beta: T,
    mut c: ArrayViewMut2<T>,
) -> Result<()> {
    let ((m, k), n) = (a.dim(), b.ncols());
    let fits = b.nrows() == k && c.dim() == (m, n);
    ensure!(fits, "cannot multiply {:?} by {:?} into {:?}", a.dim(), b.dim(), c.dim());
    if T::DTYPE == DType::F32
        && m * n * k > 0
        && (n == 1 || c.strides()[1] == 1)
        && let Ok(c_row_stride) = usize::try_from(c.strides()[0])
        && let (Some(a), Some(b), Some(service)) = (operand(&a), operand(&b), service())
    {
        let (alpha, beta) = (alpha.as_f64() as f32, beta.as_f64() as f32);
        let (c, c_row_stride) = (c.as_mut_ptr().cast(), c_row_stride.max(n));
        // SAFETY: the problem describes three views of `f32`, of which `c` is exclusive.
        return unsafe {
            service.multiply_f32()(&Gemm { m, n, k, alpha, a, b, beta, c, c_row_stride })
        }
        .into();
    }
    ndarray::linalg::general_mat_mul(alpha, &a, &b, beta, &mut c);
    Ok(())
}
