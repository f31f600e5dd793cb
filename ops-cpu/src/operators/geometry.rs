//! The convolution that a fused layer's operands describe.

use remx_nn_spec::{ConvolutionGeometry, Window};
use remx_sdk::prelude::*;

use super::nchw_shape;
use crate::convolution::{Axis, Convolution};
use crate::kernels::convolution::of_images;

/// Input 0 is the data and input 1 the weight.
pub trait Geometry: Params + Send + Sync + 'static {
    fn convolution(&self, call: &Call) -> Result<Convolution>;
}

/// `Convolution`, of NHWC images.
#[derive(Params)]
pub struct Images {
    #[param(flatten)]
    window: Window,
    groups: usize,
}

impl Geometry for Images {
    fn convolution(&self, call: &Call) -> Result<Convolution> {
        let data = nchw_shape(call.shape(In(0)));
        let geometry = ConvolutionGeometry {
            batch: data[0],
            channels: data[1],
            filters: call.shape(In(1))[0],
            groups: self.groups,
            axes: self.window.over(&data[2..])?,
        };
        of_images(geometry).ok_or_else(|| error!("the images are too large"))
    }
}

/// `FullyConnected`.
#[derive(Params)]
pub struct Rows;

impl Geometry for Rows {
    fn convolution(&self, call: &Call) -> Result<Convolution> {
        let &[.., filters, channels] = call.shape(In(1)) else { bail!("weight must be a matrix") };
        let pixel = Axis { input: 1, kernel: 1, stride: 1, pad: 0, dilation: 1 };
        let batch = call.size(In(0)) / channels;
        Ok(Convolution { batch, channels, filters, groups: 1, height: pixel, width: pixel })
    }
}
