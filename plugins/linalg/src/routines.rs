//! Each factorisation of one row-major matrix that is not empty.
//!
//! Only this module uses faer. Each type takes long to compile, so it uses `f32` only for symmetric
//! eigenproblems, whose iterations take much longer to settle in `f64`.

use faer::diag::{DiagMut, DiagRef};
use faer::dyn_stack::{MemBuffer, MemStack, StackReq};
use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::linalg::lu::partial_pivoting as lu;
use faer::linalg::qr::no_pivoting::factor as qr;
use faer::linalg::{cholesky::llt, householder, svd, triangular_solve};
use faer::{Conj, MatMut, MatRef, Par};
use remx_sdk::prelude::*;

/// The host's threads share out the matrices of a batch.
const SERIAL: Par = Par::Seq;

fn view<T>(data: &[T], rows: usize) -> MatRef<'_, T> {
    MatRef::from_row_major_slice(data, rows, data.len() / rows)
}

fn view_mut<T>(data: &mut [T], rows: usize) -> MatMut<'_, T> {
    let columns = data.len() / rows;
    MatMut::from_column_major_slice_mut(data, columns, rows).transpose_mut()
}

fn transposed_if(transpose: bool, matrix: MatRef<'_, f64>) -> MatRef<'_, f64> {
    if transpose { matrix.transpose() } else { matrix }
}

fn with_scratch<R>(size: StackReq, routine: impl FnOnce(&mut MemStack) -> R) -> R {
    let mut buffer = MemBuffer::try_new(size).unwrap_or_else(|_| {
        error!("out of memory: cannot allocate {} bytes", size.size_bytes()).unwind()
    });
    routine(MemStack::new(&mut buffer))
}

/// The lower factor of the symmetric matrix whose `lower` or upper triangle `a` holds, or else the
/// upper factor.
pub fn cholesky(a: &[f64], n: usize, lower: bool, out: &mut [f64]) -> Result<()> {
    let mut columns = scratch::filled(0.0, n * n);
    let mut factor = view_mut(&mut columns, n).transpose_mut();
    factor.copy_from_triangular_lower(transposed_if(!lower, view(a, n)));
    with_scratch(
        llt::factor::cholesky_in_place_scratch::<f64>(n, SERIAL, Default::default()),
        |stack| {
            let (exactly, params) = Default::default();
            llt::factor::cholesky_in_place(factor.as_mut(), exactly, SERIAL, stack, params)
        },
    )
    .map_err(|_| error!("A is not positive definite"))?;
    out.fill(0.0);
    let out = view_mut(out, n);
    if lower { out } else { out.transpose_mut() }.copy_from_triangular_lower(&factor);
    Ok(())
}

/// The inverse of the matrix whose Cholesky factor is given.
pub fn cholesky_inverse(factor: &[f64], n: usize, lower: bool, out: &mut [f64]) -> Result<()> {
    ensure!(factor.iter().step_by(n + 1).all(|&pivot| pivot != 0.0), "A is singular");
    let factor = transposed_if(!lower, view(factor, n));
    with_scratch(llt::inverse::inverse_scratch::<f64>(n, SERIAL), |stack| {
        llt::inverse::inverse(view_mut(out, n).transpose_mut(), factor, SERIAL, stack);
    });
    for row in 1..n {
        (0..row).for_each(|column| out[row * n + column] = out[column * n + row]);
    }
    Ok(())
}

/// Which triangle holds a matrix, and how it multiplies another.
#[derive(Clone, Copy)]
pub struct Triangle {
    pub lower: bool,
    pub transpose: bool,
    pub rightside: bool,
}

/// Replaces `b` by its product with the inverse of a triangle of `a`.
pub fn solve_triangular(a: &[f64], n: usize, triangle: Triangle, b: &mut [f64]) {
    let Triangle { lower, transpose, rightside } = triangle;
    let b = if rightside { view_mut(b, b.len() / n).transpose_mut() } else { view_mut(b, n) };
    let flip = transpose != rightside;
    let a = transposed_if(flip, view(a, n));
    if lower != flip {
        triangular_solve::solve_lower_triangular_in_place(a, b, SERIAL);
    } else {
        triangular_solve::solve_upper_triangular_in_place(a, b, SERIAL);
    }
}

/// Gaussian elimination with partial pivoting.
pub struct Lu {
    /// By columns.
    factors: Vec<f64>,
    /// Where each row came from.
    order: Vec<usize>,
    is_odd: bool,
}

impl Lu {
    /// None for a singular matrix.
    pub fn of(a: &[f64], n: usize) -> Option<Self> {
        let (mut factors, mut orders) = (scratch::filled(0.0, n * n), scratch::filled(0, 2 * n));
        view_mut(&mut factors, n).transpose_mut().copy_from(view(a, n));
        let (order, inverse) = orders.split_at_mut(n);
        let size = lu::factor::lu_in_place_scratch::<usize, f64>(n, n, SERIAL, Default::default());
        let swaps = with_scratch(size, |stack| {
            let (factors, params) = (view_mut(&mut factors, n).transpose_mut(), Default::default());
            let (info, _) = lu::factor::lu_in_place(factors, order, inverse, SERIAL, stack, params);
            info.transposition_count
        });
        orders.truncate(n);
        let lu = Self { factors, order: orders, is_odd: swaps % 2 == 1 };
        // The search for a pivot passes over NaN, which must reach the result all the same.
        let is_singular = lu.pivots().any(|pivot| pivot == 0.0) && !a.iter().any(|x| x.is_nan());
        (!is_singular).then_some(lu)
    }

    fn pivots(&self) -> impl Iterator<Item = f64> {
        self.factors.iter().step_by(self.order.len() + 1).copied()
    }

    /// The determinant's sign, and the logarithm of its magnitude.
    pub fn log_determinant(&self) -> (f64, f64) {
        let sign: f64 = self.pivots().map(f64::signum).product();
        (if self.is_odd { -sign } else { sign }, self.pivots().map(|x| x.abs().ln()).sum())
    }

    pub fn invert(self, out: &mut [f64]) {
        out.fill(0.0);
        let rows = out.chunks_mut(self.order.len()).zip(&self.order);
        rows.for_each(|(row, &source)| row[source] = 1.0);
        self.substitute(out);
    }

    /// The solution of `a x = b`.
    pub fn solve(self, b: &[f64], x: &mut [f64]) {
        let columns = b.len() / self.order.len();
        let rows = x.chunks_mut(columns).zip(&self.order);
        rows.for_each(|(row, source)| row.copy_from_slice(&b[source * columns..][..columns]));
        self.substitute(x);
    }

    /// Solves in place, for right-hand sides whose rows are in the pivots' order.
    fn substitute(mut self, x: &mut [f64]) {
        let (pivots, mut x) = (Vec::from_iter(self.pivots()), view_mut(x, self.order.len()));
        let mut factors = view_mut(&mut self.factors, pivots.len()).transpose_mut();
        // faer's own routine for a diagonal of ones is several times slower.
        factors.as_mut().diagonal_mut().fill(1.0);
        triangular_solve::solve_lower_triangular_in_place(factors.as_ref(), x.as_mut(), SERIAL);
        factors.as_mut().diagonal_mut().copy_from(DiagRef::from_slice(&pivots));
        triangular_solve::solve_upper_triangular_in_place(factors.as_ref(), x, SERIAL);
    }
}

/// `a = l q`, for no more rows than columns. Householder's reflections give LAPACK's signs.
pub fn lq(a: &[f64], rows: usize, q: &mut [f64], l: &mut [f64]) -> Result<()> {
    let (mut a, scale) = normalized(scratch::copy_of(a))?;
    let columns = a.len() / rows;
    let block = qr::recommended_block_size::<f64>(columns, rows);
    let mut coefficients = scratch::filled(0.0, block * rows);
    let mut coefficients = view_mut(&mut coefficients, rows).transpose_mut();
    let mut factors = view_mut(&mut a, rows).transpose_mut();
    let size = qr::qr_in_place_scratch::<f64>(columns, rows, block, SERIAL, Default::default());
    with_scratch(size, |stack| {
        qr::qr_in_place(factors.as_mut(), coefficients.as_mut(), SERIAL, stack, Default::default())
    });
    l.fill(0.0);
    view_mut(l, rows).transpose_mut().copy_from_triangular_upper(factors.as_ref().subrows(0, rows));
    q.fill(0.0);
    q.iter_mut().step_by(columns + 1).for_each(|diagonal| *diagonal = 1.0);
    let size = householder::apply_block_householder_sequence_on_the_left_in_place_scratch::<f64>;
    with_scratch(size(columns, block, rows), |stack| {
        householder::apply_block_householder_sequence_on_the_left_in_place_with_conj(
            factors.as_ref(),
            coefficients.as_ref(),
            Conj::No,
            view_mut(q, rows).transpose_mut(),
            SERIAL,
            stack,
        );
    });
    rescale(l, scale);
    Ok(())
}

/// Divides by a power of two that brings the largest element near 1, and returns that too. The
/// iterations square elements, and would not settle on an infinity or a NaN.
fn normalized(mut a: Vec<f64>) -> Result<(Vec<f64>, f64)> {
    // The upper bits of a magnitude, which hold its exponent, compare as it does.
    let top = a.iter().fold(0, |top, x| top.max((x.abs().to_bits() >> 48) as i16));
    let scale = f64::from_bits((top as u64) << 48 & f64::INFINITY.to_bits()).max(f64::MIN_POSITIVE);
    ensure!(scale.is_finite(), "A contains an infinity or a NaN");
    rescale(&mut a, scale.recip());
    Ok((a, scale))
}

fn rescale(values: &mut [f64], factor: f64) {
    values.iter_mut().for_each(|value| *value *= factor);
}

/// Negates a vector unless its largest element is positive, and returns the factor.
fn orient(vector: &mut [f64]) -> f64 {
    let largest = vector.iter().fold(0, |top, x| top.max(x.abs().to_bits()));
    let first = vector.iter().find(|x| x.abs().to_bits() == largest && largest > 0);
    let sign = first.map_or(1.0, |x| x.signum());
    rescale(vector, sign);
    sign
}

fn wanted<T>(vectors: &Option<&mut [T]>) -> ComputeEigenvectors {
    if vectors.is_some() { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No }
}

fn diagonalize<T: faer::traits::RealField>(
    lower_by_columns: &[T],
    values: &mut [T],
    vectors: Option<&mut [T]>,
) -> Result<()> {
    let n = values.len();
    let size = evd::self_adjoint_evd_scratch::<T>(n, wanted(&vectors), SERIAL, Default::default());
    with_scratch(size, |stack| {
        let (a, values) = (view(lower_by_columns, n).transpose(), DiagMut::from_slice_mut(values));
        let columns = vectors.map(|rows| view_mut(rows, n).transpose_mut());
        evd::self_adjoint_evd(a, values, columns, SERIAL, stack, Default::default())
    })
    .map_err(|_| error!("the eigenvalues of A did not converge"))
}

/// The rising eigenvalues of the symmetric matrix whose `lower` or upper triangle `a` holds, and
/// its eigenvectors as rows, for results of type `dtype`.
pub fn symmetric_eigen(
    a: &[f64],
    lower: bool,
    dtype: DType,
    values: &mut [f64],
    mut vectors: Option<&mut [f64]>,
) -> Result<()> {
    let (n, mut triangle) = (values.len(), scratch::filled(0.0, a.len()));
    let source = transposed_if(!lower, view(a, n));
    view_mut(&mut triangle, n).transpose_mut().copy_from_triangular_lower(source);
    let (triangle, scale) = normalized(triangle)?;
    match vectors.as_deref_mut() {
        Some(vectors) if dtype == DType::F32 => {
            let triangle = scratch::collect(triangle.into_iter().map(|x| x as f32));
            let mut results = scratch::filled(0.0, n + n * n);
            let (own_values, own_vectors) = results.split_at_mut(n);
            diagonalize(&triangle, own_values, Some(own_vectors))?;
            for (to, from) in [(&mut *values, own_values), (vectors, own_vectors)] {
                to.iter_mut().zip(from).for_each(|(to, from)| *to = (*from).into());
            }
        }
        vectors => diagonalize(&triangle, values, vectors)?,
    }
    rescale(values, scale);
    for vector in vectors.unwrap_or_default().chunks_mut(n) {
        orient(vector);
    }
    Ok(())
}

/// The eigenvalues, which must be real, and the right eigenvectors as rows of length 1.
pub fn eigen(a: &[f64], values: &mut [f64], mut vectors: Option<&mut [f64]>) -> Result<()> {
    let (n, (a, scale)) = (values.len(), normalized(scratch::copy_of(a))?);
    let (mut imaginary, no_left) = (vec![0.0; n], ComputeEigenvectors::No);
    let size = evd::evd_scratch::<f64>(n, no_left, wanted(&vectors), SERIAL, Default::default());
    with_scratch(size, |stack| {
        let [real, imaginary] = [&mut *values, &mut imaginary].map(DiagMut::from_slice_mut);
        let right = vectors.as_deref_mut().map(|rows| view_mut(rows, n).transpose_mut());
        evd::evd_real(view(&a, n), real, imaginary, None, right, SERIAL, stack, Default::default())
    })
    .map_err(|_| error!("the eigenvalues of A did not converge"))?;
    // Rounding can split a repeated real eigenvalue into a complex pair.
    let is_real = imaginary.iter().all(|part| part.abs() <= 4.0 * n as f64 * f64::EPSILON);
    ensure!(is_real, "A has complex eigenvalues, which are not supported");
    rescale(values, scale);
    for vector in vectors.unwrap_or_default().chunks_mut(n) {
        let length = faer::ColRef::from_slice(vector).norm_l2();
        rescale(vector, length.recip());
    }
    Ok(())
}

/// `a = left * diag(values) * right` with falling values, for no more rows than columns.
pub fn singular(a: &[f64], left: &mut [f64], values: &mut [f64], right: &mut [f64]) -> Result<()> {
    let (rows, (a, scale)) = (values.len(), normalized(scratch::copy_of(a))?);
    let (columns, thin) = (a.len() / rows, svd::ComputeSvdVectors::Thin);
    let mut left_columns = scratch::filled(0.0, rows * rows);
    let size = svd::svd_scratch::<f64>(columns, rows, thin, thin, SERIAL, Default::default());
    with_scratch(size, |stack| {
        let (a, values) = (view(&a, rows).transpose(), DiagMut::from_slice_mut(values));
        let (u, v) = (
            view_mut(right, rows).transpose_mut(),
            view_mut(&mut left_columns, rows).transpose_mut(),
        );
        svd::svd(a, values, Some(u), Some(v), SERIAL, stack, Default::default())
    })
    .map_err(|_| error!("the singular values of A did not converge"))?;
    rescale(values, scale);
    for (column, vector) in left_columns.chunks_mut(rows).zip(right.chunks_mut(columns)) {
        rescale(column, orient(vector));
    }
    view_mut(left, rows).copy_from(view(&left_columns, rows).transpose());
    Ok(())
}
