use remx_sdk::prelude::*;

use super::{bytes, channels_second};
use crate::kernels::level;
use crate::kernels::pooling::windows;
use crate::layers::pooling::pool;

#[derive(Params)]
struct Pooling(remx_nn_spec::Pooling);

/// What `Pooling` does to images with the channels second, for ones that have them last. The
/// data may also be bytes.
#[operator(name = "_cpu_pooling", internal)]
impl Operator for Pooling {
    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.set(Out(0), DType::F32)
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let shape = channels_second(call.shape(In(0)));
        let (reduction, [height, width], spans) =
            windows(&self.0, &shape).ok_or_else(|| error!("it cannot pool in this way"))?;
        let (level, dims, out) = (level()?, [height, width, shape[1]], call.output_slice(0));
        match call.dtype(In(0)) {
            DType::I8 | DType::U8 => pool(level, reduction, &spans, (bytes(call, 0), dims), out),
            _ => pool(level, reduction, &spans, (call.input_slice::<f32>(0), dims), out),
        }
        Ok(())
    }
}
