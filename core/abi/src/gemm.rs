use abi_stable::StableAbi;

use crate::table::named_table;
use crate::{Object, Outcome};

/// A read-only matrix. Strides count elements.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug)]
pub struct GemmOperand {
    pub data: *const f32,
    pub row_stride: usize,
    pub column_stride: usize,
}

/// `c = alpha * a * b + beta * c`, where `a` is `m` by `k` and `b` is `k` by `n`.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug)]
pub struct Gemm {
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub alpha: f32,
    pub a: GemmOperand,
    pub b: GemmOperand,
    /// With 0, `c` is not read.
    pub beta: f32,
    /// Row-major, and apart from `a` and `b`.
    pub c: *mut f32,
    pub c_row_stride: usize,
}

/// A service that multiplies matrices in host memory. The offer's name is `cpu`.
#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = GemmRef)))]
pub struct GemmTable {
    #[sabi(last_prefix_field)]
    pub multiply_f32: unsafe extern "C" fn(problem: &Gemm) -> Outcome<()>,
    /// Since 1.1. A copy of `b`, which is `k` by `n`, in the form that is quickest to multiply by.
    pub pack_f32: unsafe extern "C" fn(b: &GemmOperand, k: usize, n: usize) -> Outcome<Object>,
    /// Since 1.1. `packed` is what this table's `pack_f32` made of the problem's `b`.
    pub multiply_packed_f32: unsafe extern "C" fn(problem: &Gemm, packed: &Object) -> Outcome<()>,
}
named_table!(GemmRef, "gemm");
