//! Arithmetic on shapes, whose dimensions may be unknown.

use remx_sdk::Port;
use remx_sdk::prelude::*;

/// The product, or unknown. It saturates, so that an absurd size cannot pass for a small one.
pub fn product(dims: &[i64]) -> i64 {
    if dims.contains(&UNKNOWN) {
        return UNKNOWN;
    }
    dims.iter().fold(1, |size, &dim| size.saturating_mul(dim))
}

/// The sum, or unknown.
pub fn sum(dims: &[i64]) -> i64 {
    if dims.contains(&UNKNOWN) {
        return UNKNOWN;
    }
    dims.iter().fold(0, |size, &dim| size.saturating_add(dim))
}

/// Fills in a single unknown dimension so that the product is `size`, if that can be.
pub fn solve(dims: &mut [i64], size: i64) {
    let Some(axis) = dims.iter().position(|&dim| dim == UNKNOWN) else { return };
    let others = product(&[product(&dims[..axis]), product(&dims[axis + 1..])]);
    if size != UNKNOWN && others != UNKNOWN {
        dims[axis] = size.checked_div(others).unwrap_or(0);
    }
}

/// Where NumPy gives a scalar, these operators give the shape `(1,)`, even in NumPy mode.
pub fn at_least_1d(dims: Vec<i64>) -> Vec<i64> {
    if dims.is_empty() { vec![1] } else { dims }
}

/// The indices of `axes`, which may count from the end but may not repeat.
pub fn distinct_axes(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    let indices: Vec<usize> =
        axes.iter().map(|&axis| axis_index(axis, rank)).collect::<Result<_>>()?;
    let repeats = (0..indices.len()).any(|i| indices[..i].contains(&indices[i]));
    ensure!(!repeats, "{} names an axis twice", Tuple(axes));
    Ok(indices)
}

/// States that each pair of an axis of `a` and an axis of `b` has one length.
pub fn tie(
    shapes: &mut Shapes,
    [a, b]: [Port; 2],
    pairs: impl IntoIterator<Item = (usize, usize)>,
) -> Result<()> {
    let (Some(a_dims), Some(b_dims)) = (shapes.dims(a), shapes.dims(b)) else { return Ok(()) };
    let (mut for_a, mut for_b) = (vec![UNKNOWN; a_dims.len()], vec![UNKNOWN; b_dims.len()]);
    for (i, j) in pairs {
        (for_a[i], for_b[j]) = (b_dims[j], a_dims[i]);
    }
    shapes.set(b, for_b)?;
    shapes.set(a, for_a)
}

/// An array as three axes: all before one axis, that axis, and all after it.
#[derive(Clone, Copy, Debug)]
pub struct Lanes {
    pub outer: usize,
    pub length: usize,
    pub inner: usize,
}

impl Lanes {
    pub fn around(shape: &[usize], axis: usize) -> Self {
        let [outer, inner] = [&shape[..axis], &shape[axis + 1..]].map(|part| part.iter().product());
        Self { outer, length: shape[axis], inner }
    }

    /// Without an axis the whole array is one lane.
    pub fn along(shape: &[usize], axis: Option<i32>) -> Result<Self> {
        Ok(match axis {
            Some(axis) => Self::around(shape, axis_index(axis, shape.len())?),
            None => Self { outer: 1, length: shape.iter().product(), inner: 1 },
        })
    }
}
