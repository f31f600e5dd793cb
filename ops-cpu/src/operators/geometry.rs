//! The convolution that a fused layer's operands describe.

use remx_nn_spec::{ConvolutionGeometry, Window};
use remx_sdk::prelude::*;

use super::nchw_shape;
use crate::convolution::Convolution;
use crate::kernels::convolution::of_images;

/// Input 0 is the data and input 1 the weight.
pub trait Geometry: Params + Send + Sync + 'static {
    const IS_DENSE: bool = false;

    fn convolution(&self, call: &Call) -> Result<Convolution>;

    /// Whether the data is in NCHW. The output never is.
    fn reads_planes(&self) -> bool {
        false
    }
}

/// `Convolution`, of NHWC images.
#[derive(Params)]
pub struct Images {
    #[param(flatten)]
    window: Window,
    groups: usize,
    #[param(default = false)]
    planes: bool,
}

impl Geometry for Images {
    fn convolution(&self, call: &Call) -> Result<Convolution> {
        let given = call.shape(In(0));
        let data = if self.planes { given.to_vec() } else { nchw_shape(given) };
        let geometry = ConvolutionGeometry {
            batch: data[0],
            channels: data[1],
            filters: call.shape(In(1))[0],
            groups: self.groups,
            axes: self.window.over(&data[2..])?,
        };
        of_images(geometry).ok_or_else(|| error!("the images are too large"))
    }

    fn reads_planes(&self) -> bool {
        self.planes
    }
}

/// `FullyConnected`.
#[derive(Params)]
pub struct Rows;

impl Geometry for Rows {
    const IS_DENSE: bool = true;

    fn convolution(&self, call: &Call) -> Result<Convolution> {
        let &[.., filters, channels] = call.shape(In(1)) else { bail!("weight must be a matrix") };
        Ok(Convolution::pointwise([call.size(In(0)) / channels, 1, 1], channels, filters))
    }
}
