use remx_sdk::prelude::*;

use crate::{Axis, ConvolutionGeometry, CudnnTune, Layout, Window, per_axis};

/// Inputs: data, weight, and bias unless `no_bias`. One output.
///
/// `_backward_Deconvolution` has the operands and outputs of `_backward_Convolution`.
#[derive(Params, Clone, Debug)]
pub struct Deconvolution {
    #[param(flatten)]
    pub window: Window,
    /// Extra elements at the end of each axis of the output, fewer than the stride.
    #[param(default = "()")]
    pub adj: Vec<usize>,
    /// The output's spatial sizes. They replace `pad` and `adj`.
    #[param(default = "()")]
    pub target_shape: Vec<usize>,
    /// The number of output channels.
    #[param(min = 1)]
    pub num_filter: u32,
    /// Splits the channels and the filters into this many independent groups.
    #[param(default = 1, min = 1)]
    pub num_group: u32,
    /// Has no effect.
    #[param(default = 512)]
    pub workspace: u64,
    /// Leaves the bias out.
    #[param(default = true)]
    pub no_bias: bool,
    /// On a GPU, `off` takes cuDNN's first choice of algorithm, and the others time them.
    pub cudnn_tune: Option<CudnnTune>,
    /// On a GPU, uses our own kernel in place of cuDNN.
    #[param(default = false)]
    pub cudnn_off: bool,
    /// The order of the axes of the data, the weight and the output.
    #[param(
        type_info = "{None, 'NCDHW', 'NCHW', 'NCW', 'NDHWC', 'NHWC'},optional, default='None'"
    )]
    pub layout: Option<Layout>,
}

impl Deconvolution {
    /// Spatial axis `index` of the convolution that this transposes, whose output is our data.
    pub fn axis(&self, index: usize, length: usize) -> Result<Axis> {
        let count = self.window.kernel.len();
        let mut axis = Axis { output: length, ..self.window.axes()?[index] };
        let full = length.checked_sub(1).and_then(|steps| steps.checked_mul(axis.stride));
        let full = full.ok_or_else(|| error!("data cannot have length {length}"))? + axis.span();
        let mut adj = per_axis("adj", &self.adj, count, 0)?[index];
        if self.target_shape.iter().any(|&size| size != 0) {
            let target = per_axis("target_shape", &self.target_shape, count, 0)?[index];
            ensure!(target <= full, "target_shape has {target}, but at most {full} is possible");
            (axis.pad, adj) = ((full - target).div_ceil(2), (full - target) % 2);
        }
        ensure!(adj < axis.stride, "adj {adj} must be less than the stride, {}", axis.stride);
        ensure!(full + adj > 2 * axis.pad, "pad {} leaves no output", axis.pad);
        Ok(Axis { input: full + adj - 2 * axis.pad, ..axis })
    }

    /// Of the convolution that this transposes, for data of a shape that inference has accepted.
    /// A layout with the channels last is an error.
    pub fn geometry(&self, data: &[usize]) -> Result<ConvolutionGeometry> {
        ensure!(!Layout::has_channels_last(self.layout), "the channels must be the second axis");
        ensure!(data.len() == self.window.kernel.len() + 2, "kernel does not fit the data");
        let axes = data[2..].iter().enumerate().map(|(index, &length)| self.axis(index, length));
        Ok(ConvolutionGeometry {
            batch: data[0],
            channels: self.num_filter as usize,
            filters: data[1],
            groups: self.num_group as usize,
            axes: Axis::three(&axes.collect::<Result<Vec<_>>>()?),
        })
    }
}
