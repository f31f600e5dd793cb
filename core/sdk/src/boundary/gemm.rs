use remx_abi::abi_stable::prefix_type::PrefixTypeTrait;
use remx_abi::{Gemm, GemmOperand, GemmTable, Object, Outcome, Table, guard};

use crate::gemm::GemmService;

unsafe extern "C" fn multiply_f32<G: GemmService>(problem: &Gemm) -> Outcome<()> {
    // SAFETY: the table's caller vouches for the matrices.
    guard(|| unsafe { G::multiply_f32(problem) })
}

unsafe extern "C" fn pack_f32<G: GemmService>(
    b: &GemmOperand,
    k: usize,
    n: usize,
) -> Outcome<Object> {
    // SAFETY: the table's caller vouches for the matrix.
    guard(|| unsafe { G::pack_f32(b, k, n) }.map(Object::new))
}

unsafe extern "C" fn multiply_packed_f32<G: GemmService>(
    problem: &Gemm,
    packed: &Object,
) -> Outcome<()> {
    // SAFETY: the table's caller vouches for the matrices, and got the object from `pack_f32`.
    guard(|| unsafe { G::multiply_packed_f32(problem, packed.get::<Vec<f32>>()) })
}

pub(crate) fn table<G: GemmService>() -> Table {
    let table = GemmTable {
        multiply_f32: multiply_f32::<G>,
        pack_f32: pack_f32::<G>,
        multiply_packed_f32: multiply_packed_f32::<G>,
    };
    Table::new(table.leak_into_prefix())
}
