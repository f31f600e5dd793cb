//! A convolution or a dense layer, and its epilogue.

use remx_sdk::prelude::*;

use super::geometry::{Geometry, Images, Rows};
use crate::convolution::{Convolution, Epilogue, Filters, Layout, Method, Operands, Weights};
use crate::kernels::level;

const INPUTS: [&str; 5] = ["data", "weight", "scale", "shift", "addend"];

register!(|offers| {
    let named = |name| Definition::new(name).inputs(INPUTS).internal();
    offers.operator::<Fused<Images>>(named("_cpu_convolution"));
    offers.operator::<Fused<Rows>>(named("_cpu_fully_connected"));
});

/// Which of the optional inputs there are, and the limits of the results.
#[derive(Params)]
struct Fused<G: Geometry> {
    #[param(flatten)]
    geometry: G,
    scale: bool,
    shift: bool,
    addend: bool,
    low: f32,
    high: f32,
}

impl<G: Geometry> Fused<G> {
    fn optional(&self) -> [bool; 3] {
        [self.scale, self.shift, self.addend]
    }
}

#[operator]
impl<G: Geometry> Operator for Fused<G> {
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
        let epilogue = Epilogue { scale, shift, addend, limits: [self.low, self.high] };
        let ([data, weight], out) =
            ([0, 1].map(|input| call.input_slice(input)), call.output_slice(0));
        if call.is_training() {
            conv.forward(level, Layout::Nhwc, [data, weight], epilogue, out);
        } else {
            let (filters, weights) =
                (Filters::new(weight), weights(call, 1, Method::best(level, &conv), &conv)?);
            Operands { conv, data, filters, weights, epilogue }.run(level, Layout::Nhwc, out);
        }
        Ok(())
    }
}

/// One `input`, as the host keeps it packed.
pub fn weights<'a>(
    call: &'a Call,
    input: usize,
    preferred: Method,
    conv: &Convolution,
) -> Result<&'a Weights> {
    let (level, key) = (level()?, (preferred, conv.groups, call.shape(In(input))));
    call.derived(input, key, || {
        Weights::new(level, preferred, conv, Filters::new(call.input_slice(input)))
    })
}
