//! Our own CUDA code. Each `run` only queues work, on the current GPU.

pub mod convolution;
pub mod copy;
pub mod elementwise;
pub mod product;
pub mod reduce;
pub mod rows;
pub mod sort;
pub mod totals;
mod walk;

use remx_sdk::DType;
use remx_sdk::gpu::Grid;

use crate::device::Module;

/// As `prelude.cu` has it.
pub const THREADS: usize = 256;

/// The type's name in `prelude.cu`.
pub fn type_name(dtype: DType) -> &'static str {
    match dtype {
        DType::F32 => "f32",
        DType::F64 => "f64",
        DType::F16 => "f16",
        DType::BF16 => "bf16",
        DType::I8 => "i8",
        DType::U8 => "u8",
        DType::I32 => "i32",
        DType::I64 => "i64",
        _ => "boolean",
    }
}

/// The type that elements are computed and summed in.
pub fn wide(dtype: DType) -> DType {
    match dtype {
        DType::F64 => DType::F64,
        _ if dtype.is_float() => DType::F32,
        _ => DType::I64,
    }
}

/// Some source, with names for the types that it is generic over.
pub fn instantiate(source: &str, types: &[(&str, DType)]) -> &'static Module {
    let alias = |&(name, dtype): &(&str, DType)| format!("typedef {} {name};\n", type_name(dtype));
    Module::shared(types.iter().map(alias).chain([source.into()]).collect())
}

/// For a kernel in which `lanes` threads share each of `count` lines.
pub fn grid_of_lines(count: usize, lanes: usize) -> Grid {
    Grid::covering(count.saturating_mul(lanes))
}

/// How many threads share a line, so that each has a few elements.
pub fn lanes_for(length: usize) -> usize {
    length.div_ceil(4).clamp(1, THREADS).next_power_of_two()
}

/// As [`lanes_for`], with as few threads as keep each one's sum short enough to stay accurate.
pub fn lanes_for_sum(terms: usize) -> usize {
    lanes_for(terms.div_ceil(64))
}
