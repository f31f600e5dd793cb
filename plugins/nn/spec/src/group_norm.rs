//! The operators that normalise each example on its own, over its pixels.

use remx_sdk::prelude::*;

use crate::Statistics;

#[derive(Params)]
pub struct GroupNorm {
    /// The number of groups that the channels are split into.
    #[param(default = 1, min = 1)]
    pub num_groups: usize,
    #[param(flatten)]
    pub statistics: Statistics,
}

#[derive(Params)]
pub struct InstanceNorm {
    /// Added to the variance.
    #[param(default = 1e-3)]
    pub eps: f32,
}
