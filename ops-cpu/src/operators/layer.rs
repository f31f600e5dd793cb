//! A convolution or a dense layer, and the steps that follow it.

use remx_sdk::prelude::*;

use super::geometry::{Geometry, Images, Rows};
use crate::kernels::level;
use crate::layers::{self, Finish, Method};

const INPUTS: [&str; 5] = ["data", "weight", "scale", "shift", "addend"];

register!(|offers| {
    let named = |name| Definition::new(name).inputs(INPUTS).internal();
    offers.operator::<Layer<Images>>(named("_cpu_convolution"));
    offers.operator::<Layer<Rows>>(named("_cpu_fully_connected"));
});

/// Which of the optional inputs there are, and the limits of the results.
#[derive(Params)]
struct Layer<G: Geometry> {
    #[param(flatten)]
    geometry: G,
    scale: bool,
    shift: bool,
    addend: bool,
    low: f32,
    high: f32,
}

impl<G: Geometry> Layer<G> {
    fn optional(&self) -> [bool; 3] {
        [self.scale, self.shift, self.addend]
    }
}

#[operator]
impl<G: Geometry> Operator for Layer<G> {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        let inputs = INPUTS[2..].iter().zip(self.optional());
        inputs.for_each(|(name, is_given)| signature.keep_input_if(name, is_given));
        Ok(())
    }

    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let (level, conv) = (level()?, self.geometry.convolution(call)?);
        let mut inputs = (2..).map(|input| call.input_slice(input));
        let [scale, shift, addend] =
            self.optional().map(|is_given| is_given.then(|| inputs.next())?);
        let finish = Finish { scale, shift, addend, limits: [self.low, self.high] };
        let method = Method::best(level, &conv);
        let key = (method, conv.groups, call.shape(In(1)));
        let weights = call.derived(1, key, || method.pack(level, &conv, call.input_slice(1)))?;
        let layer = layers::Layer { conv, data: call.input_slice(0), weights, finish };
        method.run(level, &layer, call.output_slice(0));
        Ok(())
    }
}
