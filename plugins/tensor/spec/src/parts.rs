//! The parameters of the operators that join arrays along an axis, or split one.

use remx_sdk::prelude::*;

#[derive(Params)]
pub struct Concat {
    /// The number of arrays.
    #[param(name = "num_args", min = 1)]
    _count: usize,
    /// The axis to join along.
    #[param(default = 1)]
    pub dim: i32,
}

#[derive(Params)]
pub struct Stack {
    /// The position of the new axis.
    #[param(default = 0)]
    pub axis: i32,
    /// The number of arrays.
    #[param(name = "num_args", min = 1)]
    _count: usize,
}

#[derive(Params)]
pub struct Along {
    /// The axis to cut.
    #[param(default = 1)]
    pub axis: i32,
    /// Removes that axis from the parts, in which it must have length 1.
    #[param(default = false)]
    pub squeeze_axis: bool,
}

#[derive(Params)]
pub struct Equal {
    /// The number of parts.
    #[param(min = 1, max = 1_048_576)]
    pub num_outputs: usize,
    #[param(flatten)]
    pub along: Along,
}

#[derive(Params)]
pub struct AtIndices {
    /// Where each part starts. The first starts at 0.
    pub indices: Vec<i64>,
    #[param(flatten)]
    pub along: Along,
    /// If not 0, the number of parts, in place of `indices`. The first ones may be longer by one.
    #[param(default = 0, max = 1_048_576)]
    pub sections: usize,
}
