//! What the backend offers to the host. A kernel declines every case that it does not handle.

pub mod batch_norm;
pub mod convolution;
mod expression;
mod fully_connected;
mod gemm;
pub mod group_norm;
mod lines;
pub mod pooling;
mod row_expression;
mod settings;
mod transpose;
mod updates;
mod volumes;

use remx_sdk::kernel::Request;
use remx_sdk::simd::Level;
use remx_sdk::{DType, Result, Spec, error};

/// A bad `REMX_CPU` fails each call with its reason, which a plugin that refused to load could not.
pub fn level() -> Result<Level> {
    Level::selected().map_err(|reason| error!("{reason}"))
}

/// Whether every operand is computed in `f32`, to which the call converts it.
fn is_single_precision(request: &Request) -> bool {
    let fits = |spec: &Spec| [DType::F32, DType::F16, DType::BF16].contains(&spec.dtype());
    request.inputs().iter().chain(request.outputs()).all(fits)
}

/// Whether the operands begin with ones of these sizes. Backward operators have no shape rules.
fn have_sizes(specs: &[Spec], sizes: &[usize]) -> bool {
    specs.len() >= sizes.len() && specs.iter().zip(sizes).all(|(spec, &size)| spec.size() == size)
}
