use remx_nn_spec::{Axis, ConvolutionGeometry, CudnnTune, Layout, Window, per_axis};
use remx_sdk::prelude::*;

use crate::columns;
use crate::convolution::{add_bias, bias_gradient, per_group};

#[derive(Params)]
struct Deconvolution {
    #[param(flatten)]
    window: Window,
    /// Extra elements at the end of each axis of the output, fewer than the stride.
    #[param(default = "()")]
    adj: Vec<usize>,
    /// The output's spatial sizes. They replace `pad` and `adj`.
    #[param(default = "()")]
    target_shape: Vec<usize>,
    /// The number of output channels.
    #[param(min = 1)]
    num_filter: u32,
    /// Splits the channels and the filters into this many independent groups.
    #[param(default = 1, min = 1)]
    num_group: u32,
    /// Has no effect.
    #[param(default = 512, name = "workspace")]
    _workspace: u64,
    /// Leaves the bias out.
    #[param(default = true)]
    no_bias: bool,
    /// Has no effect.
    #[param(name = "cudnn_tune")]
    _cudnn_tune: Option<CudnnTune>,
    /// Has no effect.
    #[param(default = false, name = "cudnn_off")]
    _cudnn_off: bool,
    /// The order of the axes. Only those with the channels second are implemented.
    #[param(
        type_info = "{None, 'NCDHW', 'NCHW', 'NCW', 'NDHWC', 'NHWC'},optional, default='None'"
    )]
    layout: Option<Layout>,
}

impl Deconvolution {
    /// Spatial axis `index` of the convolution that this transposes, whose output is our data.
    fn axis(&self, index: usize, length: usize) -> Result<Axis> {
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

    fn geometry(&self, data: &[usize]) -> Result<ConvolutionGeometry> {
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

/// The transpose of `Convolution`, which enlarges the data.
///
/// An axis of length `n` becomes `stride * (n - 1) + dilate * (kernel - 1) + 1 - 2 * pad + adj`.
#[operator(
    name = "Deconvolution",
    aliases = ["_npx_deconvolution"],
    inputs = [
        "data: The images, as (batch, channels, ...).",
        "weight: The filters, as (channels, num_filter / num_group, ...).",
        "bias: One number for each output channel.",
    ],
)]
impl Operator for Deconvolution {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.keep_input_if("bias", !self.no_bias);
        let (channel, _) = Layout::axes(self.layout, self.window.axes()?.len() + 2)?;
        ensure!(channel == 1, "a layout with the channels last is not implemented");
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let (filters, groups) = (i64::from(self.num_filter), i64::from(self.num_group));
        let data = shapes.rank(In(0), self.window.kernel.len() + 2)?;
        per_group("the data's channels", data[1], groups)?;
        let kernel = self.window.kernel.iter().map(|&size| size as i64);
        let weight = [data[1], per_group("num_filter", filters, groups)?];
        shapes.set(In(1), weight.into_iter().chain(kernel))?;
        if !self.no_bias {
            shapes.set(In(2), [filters])?;
        }
        let mut out = vec![data[0], filters];
        for (index, &dim) in data[2..].iter().enumerate() {
            let axis = dim.try_into().ok().map(|length| self.axis(index, length)).transpose()?;
            out.push(axis.map_or(UNKNOWN, |axis| axis.input as i64));
        }
        shapes.set(Out(0), out)?;
        shapes.same_dim([(In(0), 0), (Out(0), 0)]).map(drop)
    }

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        let (geometry, out) = (self.geometry(call.shape(In(0)))?, call.output_slice::<T>(0));
        columns::data_gradient(&geometry, call.input_slice(0), call.input_slice(1), out);
        if !self.no_bias {
            add_bias(call, out);
        }
        Ok(())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(g.kernel([g.output_grad(0), g.input(0), g.input(1)]))
    }

    fn backward<T: Float>(&self, call: &Call) -> Result<()> {
        let (geometry, head) = (self.geometry(call.shape(In(1)))?, call.input_slice::<T>(0));
        if call.wants(0) {
            columns::convolve(&geometry, head, call.input_slice(2), call.output_slice(0));
        }
        if call.wants(1) {
            columns::weight_gradient(&geometry, call.input_slice(1), head, call.output_slice(1));
        }
        if !self.no_bias && call.wants(2) {
            bias_gradient(call, head);
        }
        Ok(())
    }
}
