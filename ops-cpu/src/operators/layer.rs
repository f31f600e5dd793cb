//! A convolution or a dense layer, and its epilogue.

use remx_sdk::prelude::*;

use super::FormulaParams;
use super::geometry::{Geometry, Images, Rows};
use crate::convolution::{Epilogue, Filters, Layout, Method, Operands, Prologue, Weights, dense};
use crate::kernels::convolution::kept_weights;
use crate::kernels::level;

const INPUTS: [&str; 6] = ["data", "weight", "gates", "scale", "shift", "addend"];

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
    /// A factor of the data for each image and channel.
    #[param(default = false)]
    gates: bool,
    scale: bool,
    shift: bool,
    addend: bool,
    low: f32,
    high: f32,
    #[param(flatten)]
    formula: FormulaParams,
}

impl<G: Geometry> Fused<G> {
    fn optional(&self) -> [bool; 4] {
        [self.gates, self.scale, self.shift, self.addend]
    }
}

#[operator]
impl<G: Geometry> Operator for Fused<G> {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        let inputs = INPUTS[2..].iter().zip(self.optional());
        inputs.for_each(|(name, is_given)| signature.keep_input_if(name, is_given));
        self.formula.add_ports(signature);
        Ok(())
    }

    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let (level, conv) = (level()?, self.geometry.convolution(call)?);
        let mut inputs = (2..).map(|input| call.input_slice(input));
        let [gates, scale, shift, addend] =
            self.optional().map(|is_given| is_given.then(|| inputs.next())?);
        let (limits, formula) = ([self.low, self.high], self.formula.epilogue(level, call));
        let epilogue = Epilogue { scale, shift, addend, limits, formula: formula.as_ref() };
        let ([data, weight], out) =
            ([0, 1].map(|input| call.input_slice(input)), call.output_slice(0));
        if G::IS_DENSE && call.is_training() {
            dense::run(level, &conv, [data, weight], epilogue, out);
            return Ok(());
        }
        let filters = Filters::new(weight);
        let weights = match call.is_training() {
            true => &Weights::for_one_call(
                level,
                Method::best_for_one_call(level, &conv),
                &conv,
                filters,
            ),
            false => kept_weights(call, 1, Method::best(level, &conv), &conv)?,
        };
        let operands = Operands { conv, data, filters, weights, epilogue };
        match gates {
            Some(gates) => operands.run_after(level, Prologue::Gate(gates), out),
            None if self.geometry.reads_planes() => {
                operands.run_after(level, Prologue::Transpose, out)
            }
            None => operands.run(level, Layout::Nhwc, out),
        }
        Ok(())
    }
}
