//! A convolution or a dense layer on 8-bit integers, and the scaling of its sums.

use remx_sdk::prelude::*;

use super::bytes;
use super::geometry::{Geometry, Images, Rows};
use crate::convolution::bytes::{Requantize, Weights, best_method, run};
use crate::kernels::level;

const INPUTS: [&str; 8] = ["data", "weight", "bias", "factor", "low", "high", "by", "addend"];

register!(|offers| {
    let named = |name| Definition::new(name).internal();
    offers.operator::<FusedInt8<Images>>(named("_cpu_int8_convolution"));
    offers.operator::<FusedInt8<Rows>>(named("_cpu_int8_fully_connected"));
});

#[derive(Params)]
struct FusedInt8<G: Geometry> {
    #[param(flatten)]
    geometry: G,
    scale: bool,
    addend: bool,
}

#[operator]
impl<G: Geometry> Operator for FusedInt8<G> {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        let count = 2 + 4 * usize::from(self.scale) + 2 * usize::from(self.addend);
        signature.set_inputs(INPUTS.into_iter().take(count));
        Ok(())
    }

    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.set(In(1), DType::I8)
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let (level, conv) = (level()?, self.geometry.convolution(call)?);
        ensure!(
            call.size(Out(0)) == conv.batch * conv.output_plane() * conv.filters,
            "the output does not fit"
        );
        let method = best_method(level, &conv);
        let pack = || Weights::pack(level, method, &conv, bytes(call, 1).bytes);
        let weights =
            call.derived(1, (method, conv.filters, conv.height.kernel, conv.width.kernel), pack)?;
        let requantize = self.scale.then(|| Requantize {
            bias: call.input_slice(2),
            factor: call.input_slice(3),
            addend: self.addend.then(|| (bytes(call, 7), call.input_slice(6)[0])),
            limits: [4, 5].map(|input| call.input_slice(input)[0]),
        });
        let out = call.raw(Out(0));
        // SAFETY: the output's size was checked above.
        unsafe { run(&conv, bytes(call, 0), weights, requantize, (out.data, out.dtype)) };
        Ok(())
    }
}
