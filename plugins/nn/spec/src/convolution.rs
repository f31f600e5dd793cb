use remx_sdk::prelude::*;

use crate::{Axis, Layout, Window};

#[derive(Choice, Clone, Copy, Debug)]
pub enum CudnnTune {
    Off,
    LimitedWorkspace,
    Fastest,
}

/// Inputs: data, weight, and bias unless `no_bias`. One output.
///
/// `_backward_Convolution` takes the head gradient, data and weight. It has one output for each
/// input above, and fills those that are wanted.
#[derive(Params, Clone, Debug)]
pub struct Convolution {
    #[param(flatten)]
    pub window: Window,
    /// The number of output channels.
    #[param(min = 1)]
    pub num_filter: u32,
    /// Splits the channels and the filters into this many independent groups.
    #[param(default = 1, min = 1)]
    pub num_group: u32,
    /// Has no effect.
    #[param(default = 1024)]
    pub workspace: u64,
    /// Leaves the bias out.
    #[param(default = false)]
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

/// Data is `[batch, channels, inputs...]`, weight `[filters, channels / groups, kernels...]` and
/// the output `[batch, filters, outputs...]`.
#[derive(Clone, Copy, Debug)]
pub struct ConvolutionGeometry {
    pub batch: usize,
    pub channels: usize,
    pub filters: usize,
    pub groups: usize,
    /// Depth, height and width. Those that the data lacks are [`Axis::UNIT`].
    pub axes: [Axis; 3],
}

impl Convolution {
    /// For data of a shape that inference has accepted. A layout with the channels last is an error.
    pub fn geometry(&self, data: &[usize]) -> Result<ConvolutionGeometry> {
        ensure!(!Layout::has_channels_last(self.layout), "the channels must be the second axis");
        Ok(ConvolutionGeometry {
            batch: data[0],
            channels: data[1],
            filters: self.num_filter as usize,
            groups: self.num_group as usize,
            axes: self.window.over(&data[2..])?,
        })
    }
}
