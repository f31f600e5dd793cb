use remx_abi::abi_stable::prefix_type::PrefixTypeTrait;
use remx_abi::{Gemm, GemmTable, Outcome, Table, guard};

use crate::gemm::GemmService;

unsafe extern "C" fn multiply_f32<G: GemmService>(problem: &Gemm) -> Outcome<()> {
    // SAFETY: the table's caller vouches for the matrices.
    guard(|| unsafe { G::multiply_f32(problem) })
}

pub(crate) fn table<G: GemmService>() -> Table {
    Table::new(GemmTable { multiply_f32: multiply_f32::<G> }.leak_into_prefix())
}
