//! A pointwise layer, and the depthwise one that follows it.

use remx_sdk::prelude::*;

use super::layer::weights;
use crate::conv::{Axis, Convolution};
use crate::kernels::level;
use crate::layers::{self, Finish, Layer, Method};
use crate::scratch::Scratch;

/// The inputs are the data, and for each layer the weight and those of a scale and a shift that it has.
#[derive(Params)]
struct Widened {
    stride: usize,
    /// For each layer, whether it has a scale and whether a shift, as 0 or 1.
    given: Vec<usize>,
    first_low: f32,
    first_high: f32,
    low: f32,
    high: f32,
}

#[operator(name = "_cpu_widened_depthwise", inputs = ["operands[]"], count = "num_args", internal)]
impl Operator for Widened {
    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let &[batch, rows, columns, channels] = call.shape(In(0)) else {
            bail!("data must be images")
        };
        let (level, filters, mut inputs) = (level()?, call.shape(In(1))[0], 1..);
        let mut layer =
            |method: Method, [kernel, stride, pad]: [usize; 3], given: &[usize], limits| {
                let [height, width] =
                    [rows, columns].map(|input| Axis { input, kernel, stride, pad, dilation: 1 });
                let (channels, groups) =
                    if method == Method::Direct { (channels, 1) } else { (filters, filters) };
                let (conv, weight) = (
                    Convolution { batch, channels, filters, groups, height, width },
                    inputs.next().unwrap_or_default(),
                );
                let weights = weights(call, weight, method, &conv)?;
                let [scale, shift] = [0, 1].map(|i| {
                    (given[i] == 1).then(|| inputs.next())?.map(|input| call.input_slice(input))
                });
                let finish = Finish { scale, shift, addend: None, limits };
                let operands = [0, weight].map(|input| call.input_slice(input));
                Ok::<_, Error>((weights.method, weights.layer(conv, operands, finish)))
            };
        let (pointwise, first) =
            layer(Method::Direct, [1, 1, 0], &self.given[..2], [self.first_low, self.first_high])?;
        let (depthwise, second) =
            layer(Method::Depthwise, [3, self.stride, 1], &self.given[2..], [self.low, self.high])?;
        if depthwise == Method::Depthwise {
            layers::widened::run(level, [&first, &second], call.output_slice(0));
        } else {
            let mut between = Scratch::new(batch * rows * columns * filters);
            pointwise.run(level, &first, &mut between);
            depthwise.run(level, &Layer { data: &between, ..second }, call.output_slice(0));
        }
        Ok(())
    }
}
