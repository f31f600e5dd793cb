//! A pointwise layer, and the depthwise one that follows it.

use remx_sdk::prelude::*;

use super::layer::weights;
use crate::convolution::{self, Axis, Convolution, Epilogue, Filters, Layout, Method, Operands};
use crate::kernels::level;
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
                let epilogue = Epilogue { scale, shift, addend: None, limits };
                let (data, filters) = (call.input_slice(0), Filters::new(call.input_slice(weight)));
                Ok::<_, Error>(Operands { conv, data, filters, weights, epilogue })
            };
        let first =
            layer(Method::Direct, [1, 1, 0], &self.given[..2], [self.first_low, self.first_high])?;
        let second =
            layer(Method::Depthwise, [3, self.stride, 1], &self.given[2..], [self.low, self.high])?;
        if second.weights.method == Method::Depthwise {
            convolution::widened::run(level, [&first, &second], call.output_slice(0));
        } else {
            let mut between = Scratch::new(batch * rows * columns * filters);
            first.run(level, Layout::Nhwc, &mut between);
            Operands { data: &between, ..second }.run(level, Layout::Nhwc, call.output_slice(0));
        }
        Ok(())
    }
}
