use remx_sdk::Params;

use crate::Storage;

/// Of `dot` and `batch_dot`.
#[derive(Params)]
pub struct Dot {
    /// Transposes `lhs` first.
    #[param(default = false)]
    pub transpose_a: bool,
    /// Transposes `rhs` first.
    #[param(default = false)]
    pub transpose_b: bool,
    /// How the result of `dot` is stored, if that is not to follow from the inputs.
    pub forward_stype: Option<Storage>,
}
