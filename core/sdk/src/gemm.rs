//! Matrix products, by the fastest routine that is loaded.

mod thin;

use std::sync::OnceLock;

use ndarray::{Array2, ArrayView2, ArrayView3, ArrayViewMut2, ArrayViewMut3};
use remx_abi::{DType, GemmRef, NamedTable, Object, Result, ensure};
pub use remx_abi::{Gemm, GemmOperand};

use crate::host::host;
use crate::{Float, parallel, scratch};

/// A routine that other plugins get from [`gemm`]. Offer one with [`Offers::gemm`](crate::Offers::gemm).
pub trait GemmService: 'static {
    /// # Safety
    /// The pointers and strides must describe valid matrices of the problem's sizes.
    unsafe fn multiply_f32(problem: &Gemm) -> Result<()>;

    /// A copy of `b`, which is `k` by `n`, in a form of its own. It is empty if there is none.
    ///
    /// # Safety
    /// As for `multiply_f32`.
    unsafe fn pack_f32(_b: &GemmOperand, _k: usize, _n: usize) -> Result<Vec<f32>> {
        Ok(Vec::new())
    }

    /// # Safety
    /// As for `multiply_f32`, and `packed` must be what `pack_f32` made of the problem's `b`.
    unsafe fn multiply_packed_f32(problem: &Gemm, _packed: &[f32]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { Self::multiply_f32(problem) }
    }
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

/// The product as a service takes it, if it can.
fn problem<T: Float>(
    [alpha, beta]: [T; 2],
    (a, b): (&ArrayView2<T>, &ArrayView2<T>),
    c: &mut ArrayViewMut2<T>,
) -> Result<Option<Gemm>> {
    let ((m, k), n) = (a.dim(), b.ncols());
    let fits = b.nrows() == k && c.dim() == (m, n);
    ensure!(fits, "cannot multiply {:?} by {:?} into {:?}", a.dim(), b.dim(), c.dim());
    let suits =
        T::DTYPE == DType::F32 && ![m, n, k].contains(&0) && (n == 1 || c.strides()[1] == 1);
    let (true, Some(a), Some(b), Ok(c_row_stride)) =
        (suits, operand(a), operand(b), usize::try_from(c.strides()[0]))
    else {
        return Ok(None);
    };
    let (alpha, beta) = (alpha.as_f64() as f32, beta.as_f64() as f32);
    let (c, c_row_stride) = (c.as_mut_ptr().cast(), c_row_stride.max(n));
    Ok(Some(Gemm { m, n, k, alpha, a, b, beta, c, c_row_stride }))
}

/// `c = alpha * a * b + beta * c`. With a `beta` of 0, `c` is not read. Transpose with `.t()`.
///
/// It uses all threads, or inside a parallel loop those that the loop leaves idle.
pub fn gemm<T: Float>(
    alpha: T,
    a: ArrayView2<T>,
    b: ArrayView2<T>,
    beta: T,
    mut c: ArrayViewMut2<T>,
) -> Result<()> {
    if let Some(problem) = problem([alpha, beta], (&a, &b), &mut c)?
        && let Some(service) = service()
    {
        // SAFETY: the problem describes three views of `f32`, of which `c` is exclusive.
        return unsafe { service.multiply_f32()(&problem) }.into();
    }
    if T::DTYPE == DType::F64 {
        // SAFETY: `T` is `f64`, and `c` is not used while its new view lives.
        let (a, b, c) = unsafe {
            let [a, b] = [a.raw_view(), b.raw_view()].map(|it| it.cast().deref_into_view());
            (a, b, c.raw_view_mut().cast().deref_into_view_mut())
        };
        if thin::multiply([alpha.as_f64(), beta.as_f64()], a, b, c) {
            return Ok(());
        }
    }
    ndarray::linalg::general_mat_mul(alpha, &a, &b, beta, &mut c);
    Ok(())
}

/// [`gemm`] for each index of the first axis. An `a` or a `b` with one matrix serves them all.
pub fn batched<T: Float>(
    alpha: T,
    a: ArrayView3<T>,
    b: ArrayView3<T>,
    beta: T,
    mut c: ArrayViewMut3<T>,
) -> Result<()> {
    let (count, m, n) = c.dim();
    let fits = [a.dim().0, b.dim().0].iter().all(|&own| own == count || own == 1);
    ensure!(fits, "cannot multiply {:?} by {:?} into {:?}", a.dim(), b.dim(), c.dim());
    // Small products share a task, and a few large ones each use all threads.
    let cost = (m * n).saturating_mul(a.dim().2) / 8;
    let per_task = match count < parallel::thread_count() {
        true => count.max(1),
        false => parallel::GRAIN.div_ceil(cost.max(256)),
    };
    let tasks = c.axis_chunks_iter_mut(ndarray::Axis(0), per_task).enumerate();
    parallel::try_each(tasks, |(task, mut c)| {
        (task * per_task..).zip(c.outer_iter_mut()).try_for_each(|(index, c)| {
            let [a, b] = [a.view(), b.view()]
                .map(|all| all.index_axis_move(ndarray::Axis(0), index % all.dim().0));
            gemm(alpha, a, b, beta, c)
        })
    })
}

/// A right-hand matrix that has been prepared for many products, such as a weight.
/// [`Call::derived`](crate::Call::derived) keeps one while its array is unchanged.
pub struct Packed<T> {
    plain: Array2<T>,
    packed: Option<(GemmRef, Object)>,
}

impl<T: Float> Packed<T> {
    pub fn new(b: ArrayView2<T>) -> Result<Self> {
        // A transposed matrix stays so, since products with few rows read that faster.
        let copy =
            |b: ArrayView2<T>| Array2::from_shape_vec(b.dim(), scratch::collect(b.iter().copied()));
        let plain = match b.t().is_standard_layout() {
            true => copy(b.t())?.reversed_axes(),
            false => copy(b)?,
        };
        let ((k, n), mut packed) = (plain.dim(), None);
        if let Some(service) = service().filter(|_| T::DTYPE == DType::F32 && k * n > 0)
            && let (Some(pack), Some(b)) = (service.pack_f32(), operand(&plain.view()))
        {
            // SAFETY: the operand describes a matrix of `f32` of that shape.
            packed = Some((service, unsafe { pack(&b, k, n) }.into_result()?));
        }
        Ok(Self { plain, packed })
    }

    /// As [`gemm`], with this as `b`.
    pub fn gemm(&self, alpha: T, a: ArrayView2<T>, beta: T, mut c: ArrayViewMut2<T>) -> Result<()> {
        if let Some((service, packed)) = &self.packed
            && let Some(multiply) = service.multiply_packed_f32()
            && let Some(problem) = problem([alpha, beta], (&a, &self.plain.view()), &mut c)?
        {
            // SAFETY: as in `gemm`, and this service has packed this `b`.
            return unsafe { multiply(&problem, packed) }.into();
        }
        gemm(alpha, a, self.plain.view(), beta, c)
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array3, Axis};

    use super::*;

    #[test]
    fn one_matrix_serves_a_whole_batch() {
        let a = Array3::from_shape_fn((5, 2, 3), |(i, j, k)| (i + 2 * j + k) as f32);
        let b = Array3::from_shape_fn((1, 3, 4), |(_, j, k)| j as f32 - k as f32);
        let mut c = Array3::from_elem((5, 2, 4), f32::NAN);
        batched(1.0, a.view(), b.view(), 0.0, c.view_mut()).unwrap();
        for (a, c) in a.outer_iter().zip(c.outer_iter()) {
            assert_eq!(a.dot(&b.index_axis(Axis(0), 0)), c);
        }
        assert!(batched(1.0, a.view(), a.view(), 0.0, c.view_mut()).is_err());
    }
}
