//! The forms that some operators had before MXNet 0.9, in terms of today's.

use remx_nn_spec::{PoolType, PoolingConvention};
use remx_sdk::params::{Attrs, ParamInfo};
use remx_sdk::prelude::*;

use crate::convolution::Convolution;
use crate::pooling::Pooling;

struct ConvolutionV1(Convolution);

impl Params for ConvolutionV1 {
    fn parse(attrs: &mut Attrs) -> Result<Self> {
        Convolution::parse(attrs).map(Self)
    }

    fn describe(params: &mut Vec<ParamInfo>) {
        Convolution::describe(params);
        params.iter_mut().for_each(|info| info.type_info = info.type_info.replace(" 'NCW',", ""));
    }
}

/// An older name of `Convolution`.
#[operator(name = "Convolution_v1", inputs = ["data", "weight", "bias"])]
impl Operator for ConvolutionV1 {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        self.0.signature(signature)
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.0.shapes(shapes)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let params = &self.0.0;
        let call = crate::im2col::with_window("Convolution", &params.window);
        let call = call.attr("num_filter", params.num_filter).attr("num_group", params.num_group);
        let call = call.attr("no_bias", params.no_bias).attr("layout", params.layout);
        Ok(call.call_all(forward.inputs().to_vec()))
    }
}

#[derive(Params)]
struct PoolingV1 {
    /// The window's height and width.
    #[param(default = "()", max = i32::MAX)]
    kernel: Vec<usize>,
    /// How the elements of a window are combined.
    #[param(default = "max", type_info = "{'avg', 'max', 'sum'},optional, default='max'")]
    pool_type: PoolType,
    /// Pools each channel whole.
    #[param(default = false)]
    global_pool: bool,
    /// `valid` drops a last window that is cut short and `full` keeps it.
    #[param(default = "valid", type_info = "{'full', 'valid'},optional, default='valid'")]
    pooling_convention: PoolingConvention,
    /// The step from one window to the next. The default is 1 for each axis.
    #[param(default = "()", max = i32::MAX)]
    stride: Vec<usize>,
    /// The zeros added on both sides of each axis. The default is none.
    #[param(default = "()", max = i32::MAX)]
    pad: Vec<usize>,
}

impl PoolingV1 {
    fn modern(&self) -> Pooling {
        Pooling(remx_nn_spec::Pooling {
            kernel: self.kernel.clone(),
            pool_type: self.pool_type,
            global_pool: self.global_pool,
            cudnn_off: false,
            pooling_convention: self.pooling_convention,
            stride: self.stride.clone(),
            pad: self.pad.clone(),
            p_value: None,
            count_include_pad: None,
            layout: None,
        })
    }
}

/// An older form of `Pooling`, in which a maximum includes the zeros of the padding and an average
/// always divides by the size of the kernel.
#[operator(name = "Pooling_v1")]
impl Operator for PoolingV1 {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        self.modern().signature(signature)
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.modern().shapes(shapes)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let mut data = forward.input(0);
        let pool = |kind| op("Pooling").attr("pool_type", kind);
        if self.global_pool {
            return Ok(pool(self.pool_type).attr("global_pool", true).call_all([data]));
        }
        if self.pad.iter().any(|&pad| pad > 0) {
            let widths: Vec<usize> = [0, 0].iter().chain(&self.pad).flat_map(|&n| [n, n]).collect();
            data = op("Pad").attr("mode", "constant").attr("pad_width", widths).call([data]);
        }
        let is_average = self.pool_type == PoolType::Avg;
        let call = pool(if is_average { PoolType::Sum } else { self.pool_type });
        let call = call.attr("kernel", &self.kernel).attr("stride", &self.stride);
        let out = call.attr("pooling_convention", self.pooling_convention).call([data]);
        let size: f64 = self.kernel.iter().map(|&size| size as f64).product();
        Ok(vec![if is_average { out / size } else { out }])
    }
}
