//! Small helpers for rules and kernels.

use std::sync::OnceLock;

use remx_sdk::Port;
use remx_sdk::prelude::*;

/// All inputs and outputs have one floating-point type.
pub fn one_float_type(types: &mut Types) -> Result<()> {
    types.all_same()?;
    types.require_float(In(0))
}

/// [`UNKNOWN`] if any factor is.
pub fn product(factors: &[i64]) -> Result<i64> {
    if factors.contains(&UNKNOWN) {
        return Ok(UNKNOWN);
    }
    let product = factors.iter().try_fold(1, |product: i64, &factor| product.checked_mul(factor));
    product.ok_or_else(|| error!("the product of {} is too large a size", Tuple(factors)))
}

/// A tuple parameter that must have `N` items.
pub fn exactly<T: Copy, const N: usize>(name: &str, values: &[T]) -> Result<[T; N]> {
    values.try_into().map_err(|_| error!("{name} must have {N} numbers, not {}", values.len()))
}

/// The shape of a port whose rank the shape rule has fixed.
pub fn dims<const N: usize>(call: &Call, port: Port) -> [usize; N] {
    call.shape(port).try_into().expect("the shape rule fixes the rank")
}

/// Row `index` of `data`, which has `count` of them.
pub fn row<T>(data: &[T], index: usize, count: usize) -> &[T] {
    &data[index * (data.len() / count)..][..data.len() / count]
}

/// Calls `body` with each of the `count` rows of `out`, in parallel. Returns an error, if any.
pub fn try_rows<T: Send>(
    out: &mut [T],
    count: usize,
    body: impl Fn(usize, &mut [T]) -> Result<()> + Sync,
) -> Result<()> {
    let (length, failure) = (out.len() / count.max(1), OnceLock::new());
    parallel::rows(out, length, 8 * length, |index, row| {
        if let Err(error) = body(index, row) {
            failure.get_or_init(|| error);
        }
    });
    failure.into_inner().map_or(Ok(()), Err)
}
