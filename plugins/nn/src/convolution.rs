use remx_nn_spec::{Axis, ConvolutionGeometry, Layout, split_at_axis};
use remx_sdk::Port;
use remx_sdk::prelude::*;

use crate::channel_order::ChannelsFirst;
use crate::columns;
use crate::sums::{channel_runs, sum};

#[derive(Params)]
pub struct Convolution(pub remx_nn_spec::Convolution);

impl Convolution {
    fn geometry(&self, view: &ChannelsFirst, data: Port) -> Result<ConvolutionGeometry> {
        remx_nn_spec::Convolution { layout: None, ..self.0.clone() }.geometry(&view.shape(data))
    }
}

/// Convolves data of one to three spatial axes with a bank of filters, and adds a bias.
///
/// An axis of length `n` becomes `(n + 2 * pad - dilate * (kernel - 1) - 1) / stride + 1`.
#[operator(
    name = "Convolution",
    aliases = ["_npx_convolution"],
    inputs = [
        "data: The images, as (batch, channels, ...).",
        "weight: The filters, as (num_filter, channels / num_group, ...).",
        "bias: One number for each filter.",
    ],
)]
impl Operator for Convolution {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.keep_input_if("bias", !self.0.no_bias);
        self.0.window.axes().map(drop)
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let (filters, groups) = (i64::from(self.0.num_filter), i64::from(self.0.num_group));
        let axes = self.0.window.axes()?;
        let rank = axes.len() + 2;
        let (channel, spatial) = Layout::axes(self.0.layout, rank)?;
        let (mut data, mut out) = (shapes.rank(In(0), rank)?, shapes.rank(Out(0), rank)?);
        let mut weight = vec![per_group("num_filter", filters, groups)? * groups; rank];
        weight[channel] = per_group("the data's channels", data[channel], groups)?;
        out[channel] = filters;
        for (axis, index) in axes.into_iter().zip(spatial) {
            weight[index] = axis.kernel as i64;
            if let Ok(input) = data[index].try_into() {
                out[index] = (Axis { input, ..axis }.travel()? / axis.stride + 1) as i64;
            } else if out[index] != UNKNOWN && axis.stride == 1 {
                data[index] = out[index] + axis.span() as i64 - 1 - 2 * axis.pad as i64;
            }
        }
        shapes.set(In(0), data)?;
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
            columns::convolve(&geometry, &view.read(0), &view.read(1), out);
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
        view.write(0, |out| columns::data_gradient(&geometry, &head, &view.read(2), out));
        view.write(1, |out| columns::weight_gradient(&geometry, &head, &view.read(1), out));
        if !self.0.no_bias && call.wants(2) {
            bias_gradient(&view, &head);
        }
        Ok(())
    }

    fn backward_gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(bilinear_backward_gradient(g))
    }
}

/// For `y = f(data, weight) + bias` with a bilinear `f`, whose backward kernel takes the head, data and weight.
pub fn bilinear_backward_gradient(g: &Backward) -> Vec<Value> {
    let [head, data, weight] = [0, 1, 2].map(|index| g.input(index));
    let (of_data, of_weight, of_bias) =
        (g.output_grad(0), g.output_grad(1), &g.output_grads()[2..]);
    let to_head = g.forward().call([&[of_data, weight], of_bias].concat())
        + g.forward().attr("no_bias", true).call([data, of_weight]);
    let crossed = g.kernel([head, of_data, of_weight]);
    vec![to_head, crossed[0], crossed[1]]
}

/// One group's share of a count that may be unknown.
pub fn per_group(what: &str, count: i64, groups: i64) -> Result<i64> {
    if count == UNKNOWN {
        return Ok(UNKNOWN);
    }
    ensure!(count % groups == 0, "{what}, {count}, cannot be split into {groups} groups");
    Ok(count / groups)
}

/// Adds input 2 along the channels of the output.
pub fn add_bias<T: Float>(view: &ChannelsFirst, out: &mut [T]) {
    let bias = view.call.input_slice(2);
    let [_, channels, plane] = split_at_axis(&view.shape(Out(0)), 1);
    parallel::rows(out, plane, plane, |index, plane| {
        let bias: T = bias[index % channels];
        plane.iter_mut().for_each(|x| *x += bias);
    });
}

/// Sums each channel of the head gradient, input 0, into output 2.
pub fn bias_gradient<T: Float>(view: &ChannelsFirst, head: &[T]) {
    let dims = split_at_axis(&view.shape(In(0)), 1);
    parallel::rows(view.call.output_slice::<T>(2), 1, dims[0] * dims[2], |channel, out| {
        out[0] = T::of(channel_runs(head, dims, channel).map(|run| sum(run, |x| x)).sum());
    });
}

#[cfg(test)]
mod tests {
    use remx_sdk::testing::Case;

    #[test]
    fn slides_a_dilated_filter_over_the_padded_data() {
        let case = Case::new("Convolution").attr("kernel", [2]).attr("num_filter", 1);
        let case = case.attr("dilate", [2]).attr("pad", [1]).attr("stride", [2]);
        let case = case.input(&[1, 1, 5], &[1.0f32, 2.0, 3.0, 4.0, 5.0]);
        let out = case.input(&[1, 1, 2], &[10.0f32, 1.0]).input(&[1], &[0.5f32]).run().unwrap();
        assert_eq!(out[0].as_slice().unwrap(), [2.5, 24.5, 40.5]);
    }
}
