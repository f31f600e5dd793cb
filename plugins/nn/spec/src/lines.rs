//! The operators that normalise each line along an axis.

use remx_sdk::prelude::*;

#[derive(Params)]
pub struct Softmax {
    /// The axis along which the results add up to 1.
    #[param(default = -1)]
    pub axis: i32,
    /// Divides the data first.
    pub temperature: Option<f64>,
    /// The result's type, if it is not the data's.
    #[param(type_info = "{None, 'float16', 'float32', 'float64'},optional, default='None'")]
    pub dtype: Option<DType>,
    /// For `softmax` alone: takes only the first `length` elements of each line, and zeroes the rest.
    #[param(default = false)]
    pub use_length: Option<bool>,
}

/// Of `_softmax_gradient`, whose inputs are the head gradient and the result of `softmax`.
#[derive(Params)]
pub struct SoftmaxGradient {
    pub axis: i32,
    /// What the scores were multiplied by.
    pub factor: f64,
}

#[derive(Params)]
pub struct Statistics {
    /// Added to the variance.
    #[param(default = 1e-5)]
    pub eps: f32,
    /// Also returns the mean and the standard deviation.
    #[param(default = false)]
    pub output_mean_var: bool,
}

#[derive(Params)]
pub struct LayerNorm {
    /// The axis to normalise, along which gamma and beta lie.
    #[param(default = -1)]
    pub axis: i32,
    #[param(flatten)]
    pub statistics: Statistics,
}
