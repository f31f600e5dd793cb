//! The parameters of the neural-network operators, shared with the backends that override them.

mod batch_norm;
mod convolution;
mod ctc;
mod deconvolution;
mod dropout;
mod fully_connected;
mod group_norm;
pub mod integer;
mod lines;
mod pooling;
mod window;

pub use batch_norm::BatchNorm;
pub use convolution::{Convolution, ConvolutionGeometry, CudnnTune};
pub use ctc::{Blank, CtcLoss};
pub use deconvolution::Deconvolution;
pub use dropout::{Dropout, DropoutMask, DropoutMode, MaskDraws};
pub use fully_connected::FullyConnected;
pub use group_norm::{GroupNorm, InstanceNorm};
pub use lines::{LayerNorm, Softmax, SoftmaxGradient, Statistics};
pub use pooling::{PoolType, Pooling, PoolingConvention, PoolingGeometry};
pub use window::{Axis, Layout, Window, per_axis};

/// The numbers of elements before, along and after `axis`.
pub fn split_at_axis(shape: &[usize], axis: usize) -> [usize; 3] {
    [shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()]
}
