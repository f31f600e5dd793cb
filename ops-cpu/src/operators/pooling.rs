use remx_sdk::prelude::*;

use super::bytes;
use crate::kernels::level;
use crate::kernels::pooling::windows;

#[derive(Params)]
struct Pooling(remx_nn_spec::Pooling);

/// `Pooling` of NHWC images of bytes, with results in float32.
#[operator(name = "_cpu_int8_pooling", internal)]
impl Operator for Pooling {
    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.set(Out(0), DType::F32)
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let (pooling, channels) = windows(&self.0, call.shape(In(0)))
            .ok_or_else(|| error!("it cannot pool in this way"))?;
        let (level, data, out) = (level()?, bytes(call, 0), call.output_slice(0));
        match data.is_signed {
            true => pooling.forward(level, data.as_signed(), channels, out),
            false => pooling.forward(level, data.bytes, channels, out),
        }
        Ok(())
    }
}
