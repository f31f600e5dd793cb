//! Element types: which types can hold an index.

use std::sync::atomic::{AtomicI64, Ordering};

use remx_sdk::prelude::*;
pub use remx_tensor_spec::dtypes::*;
use remx_tensor_spec::elements::fill_output;

/// Up to this number the type holds every whole number.
fn exact_limit(dtype: DType) -> i64 {
    match dtype {
        DType::BOOL => 1,
        DType::I8 => i8::MAX.into(),
        DType::U8 => u8::MAX.into(),
        DType::BF16 => 1 << 8,
        DType::F16 => 1 << 11,
        DType::F32 => 1 << 24,
        DType::I32 => i32::MAX.into(),
        DType::F64 => 1 << 53,
        _ => i64::MAX,
    }
}

/// As [`fill_output`], and fails if the output's type could round one of the indices.
pub fn fill_indices(
    call: &Call,
    output: usize,
    runs: (usize, usize),
    body: &(dyn Fn(usize, &mut [i64]) + Sync),
) -> Result<()> {
    let (dtype, largest) = (call.dtype(Out(output)), AtomicI64::new(0));
    fill_output(call, output, runs, &|start, indices| {
        body(start, indices);
        largest.fetch_max(indices.iter().copied().max().unwrap_or(0), Ordering::Relaxed);
    });
    let largest = largest.into_inner();
    ensure!(largest <= exact_limit(dtype), "the index {largest} is too large for dtype {dtype}");
    Ok(())
}
