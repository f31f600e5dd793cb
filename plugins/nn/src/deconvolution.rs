use remx_nn_spec::{ConvolutionGeometry, Layout};
use remx_sdk::Port;
use remx_sdk::prelude::*;

use crate::channel_order::ChannelsFirst;
use crate::columns;
use crate::convolution::{add_bias, bias_gradient, bilinear_backward_gradient, per_group};

#[derive(Params)]
struct Deconvolution(remx_nn_spec::Deconvolution);

impl Deconvolution {
    fn geometry(&self, view: &ChannelsFirst, data: Port) -> Result<ConvolutionGeometry> {
        remx_nn_spec::Deconvolution { layout: None, ..self.0.clone() }.geometry(&view.shape(data))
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
        signature.keep_input_if("bias", !self.0.no_bias);
        Layout::axes(self.0.layout, self.0.window.axes()?.len() + 2).map(drop)
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let (filters, groups) = (i64::from(self.0.num_filter), i64::from(self.0.num_group));
        let rank = self.0.window.kernel.len() + 2;
        let (channel, spatial) = Layout::axes(self.0.layout, rank)?;
        let data = shapes.rank(In(0), rank)?;
        per_group("the data's channels", data[channel], groups)?;
        let (mut weight, mut out) = (vec![data[channel]; rank], data.clone());
        (weight[channel], out[channel]) = (per_group("num_filter", filters, groups)?, filters);
        for (index, axis) in spatial.enumerate() {
            weight[axis] = self.0.window.kernel[index] as i64;
            if let Ok(length) = data[axis].try_into() {
                out[axis] = self.0.axis(index, length)?.input as i64;
            }
        }
        shapes.set(In(1), weight)?;
        if !self.0.no_bias {
            shapes.set(In(2), [filters])?;
        }
        shapes.set(Out(0), out)?;
        shapes.same_dim([(In(0), 0), (Out(0), 0)]).map(drop)
    }

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        let view = ChannelsFirst::new(call, self.0.layout);
        let geometry = self.geometry(&view, In(0))?;
        view.write::<T>(0, |out| {
            columns::data_gradient(&geometry, &view.read(0), &view.read(1), out);
            if !self.0.no_bias {
                add_bias(&view, out);
            }
        });
        Ok(())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(g.kernel([g.output_grad(0), g.input(0), g.input(1)]))
    }

    fn backward<T: Float>(&self, call: &Call) -> Result<()> {
        let view = ChannelsFirst::new(call, self.0.layout);
        let (geometry, head) = (self.geometry(&view, In(1))?, view.read::<T>(0));
        view.write(0, |out| columns::convolve(&geometry, &head, &view.read(2), out));
        view.write(1, |out| columns::weight_gradient(&geometry, &view.read(1), &head, out));
        if !self.0.no_bias && call.wants(2) {
            bias_gradient(&view, &head);
        }
        Ok(())
    }

    fn backward_gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(bilinear_backward_gradient(g))
    }
}
