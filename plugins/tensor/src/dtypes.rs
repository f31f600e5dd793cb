//! Element types: which types can hold an index.

use remx_sdk::prelude::*;
pub use remx_tensor_spec::dtypes::*;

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

/// Fills an output with indices, unless its type could round one of them.
pub fn store_indices(call: &Call, output: usize, indices: &[i64]) -> Result<()> {
    let dtype = call.dtype(Out(output));
    let largest = indices.iter().copied().max().unwrap_or(0);
    ensure!(largest <= exact_limit(dtype), "the index {largest} is too large for dtype {dtype}");
    call.output_slice(output).copy_from_slice(indices);
    Ok(())
}
