use remx_sdk::prelude::*;

/// Inputs: data, gamma, beta, moving_mean and moving_var. The last four are float32 for float16 data.
///
/// Outputs: the result, the mean that was used, and [`inverse_deviation`](Self::inverse_deviation)
/// of the biased variance that was used. The last two are hidden unless `output_mean_var`.
///
/// `_backward_BatchNorm` takes the head gradient, data, gamma and those two outputs. It has five
/// outputs, of which only the first three can be wanted; with `fix_gamma`, gamma's is zero. Neither
/// kernel changes the moving statistics: a node that follows the forward one does.
#[derive(Params, Clone, Debug)]
pub struct BatchNorm {
    /// Added to the variance.
    #[param(default = 0.0010000000474974513)]
    pub eps: f64,
    /// How much of the moving statistics carries over at each step.
    #[param(default = 0.9)]
    pub momentum: f32,
    /// Takes gamma as 1.
    #[param(default = true)]
    pub fix_gamma: bool,
    /// Uses the moving statistics in training too, and leaves them unchanged.
    #[param(default = false)]
    pub use_global_stats: bool,
    /// Also returns the mean and the inverse of the standard deviation.
    #[param(default = false)]
    pub output_mean_var: bool,
    /// The channel axis.
    #[param(default = 1)]
    pub axis: i32,
    /// On a GPU, uses our own kernel in place of cuDNN.
    #[param(default = false)]
    pub cudnn_off: bool,
    /// Has no effect.
    pub min_calib_range: Option<f32>,
    /// Has no effect.
    pub max_calib_range: Option<f32>,
}

impl BatchNorm {
    /// Otherwise the moving statistics are used, and are constants to the gradient.
    pub fn uses_batch_statistics(&self, is_training: bool) -> bool {
        is_training && !self.use_global_stats
    }

    /// The numbers of elements before, along and after the channel axis.
    pub fn geometry(&self, data: &[usize]) -> Result<[usize; 3]> {
        Ok(crate::split_at_axis(data, axis_index(self.axis, data.len())?))
    }

    /// `1 / sqrt(variance + eps)`, or 0 in place of a division by zero.
    pub fn inverse_deviation(&self, variance: f64) -> f64 {
        let deviation = (variance + self.eps).sqrt();
        if deviation == 0.0 { 0.0 } else { deviation.recip() }
    }
}
