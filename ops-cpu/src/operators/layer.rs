use remx_nn_spec::{ConvolutionGeometry, Window};
use remx_sdk::prelude::*;

use super::channels_second;
use crate::conv::{Axis, Convolution};
use crate::kernels::convolution::Case;
use crate::kernels::level;
use crate::layers::{self, Finish, Method};

/// Which of the optional inputs there are, and the limits of the results.
#[derive(Params)]
struct Steps {
    scale: bool,
    shift: bool,
    addend: bool,
    low: f32,
    high: f32,
}

const INPUTS: [&str; 5] = ["data", "weight", "scale", "shift", "addend"];

impl Steps {
    fn optional(&self) -> [bool; 3] {
        [self.scale, self.shift, self.addend]
    }

    fn signature(&self, signature: &mut Signature) -> Result<()> {
        let inputs = INPUTS[2..].iter().zip(self.optional());
        inputs.for_each(|(name, is_given)| signature.keep_input_if(name, is_given));
        Ok(())
    }

    fn run(&self, call: &Call, conv: Convolution) -> Result<()> {
        let (level, mut inputs) = (level()?, (2..).map(|input| call.input_slice(input)));
        let [scale, shift, addend] =
            self.optional().map(|is_given| is_given.then(|| inputs.next())?);
        let finish = Finish { scale, shift, addend, limits: [self.low, self.high] };
        let method = Method::best(level, &conv);
        // The packing also depends on how many channels a group has, and how many taps.
        let key = (method, conv.groups, call.shape(In(1)));
        let weights = call.derived(1, key, || method.pack(level, &conv, call.input_slice(1)))?;
        let layer = layers::Layer { conv, data: call.input_slice(0), weights, finish };
        method.run(level, &layer, call.output_slice(0));
        Ok(())
    }
}

#[derive(Params)]
struct FusedConvolution {
    #[param(flatten)]
    window: Window,
    groups: usize,
    #[param(flatten)]
    steps: Steps,
}

/// `Convolution` of images with the channels last, and the steps that follow it.
#[operator(name = "_cpu_convolution", inputs = INPUTS, internal)]
impl Operator for FusedConvolution {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        self.steps.signature(signature)
    }

    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let data = channels_second(call.shape(In(0)));
        let geometry = ConvolutionGeometry {
            batch: data[0],
            channels: data[1],
            filters: call.shape(In(1))[0],
            groups: self.groups,
            axes: self.window.over(&data[2..])?,
        };
        let case = Case::from_geometry(geometry, false, false);
        self.steps.run(call, case.ok_or_else(|| error!("the images are too large"))?.conv)
    }
}

#[derive(Params)]
struct FusedDense(Steps);

/// `FullyConnected`, and the steps that follow it.
#[operator(name = "_cpu_fully_connected", inputs = INPUTS, internal)]
impl Operator for FusedDense {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        self.0.signature(signature)
    }

    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let &[filters, channels] = call.shape(In(1)) else { bail!("weight must be a matrix") };
        let pixel = Axis { input: 1, kernel: 1, stride: 1, pad: 0, dilation: 1 };
        let batch = call.size(In(0)) / channels;
        let conv = Convolution { batch, channels, filters, groups: 1, height: pixel, width: pixel };
        self.0.run(call, conv)
    }
}
