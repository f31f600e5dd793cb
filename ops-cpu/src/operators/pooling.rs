use remx_sdk::prelude::*;

use super::channels_second;
use crate::kernels::level;
use crate::kernels::pooling::windows;
use crate::layers::pooling::pool;

#[derive(Params)]
struct Pooling(remx_nn_spec::Pooling);

/// What `Pooling` does to images with the channels second, for ones that have them last.
#[operator(name = "_cpu_pooling", internal)]
impl Operator for Pooling {
    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let shape = channels_second(call.shape(In(0)));
        let (reduction, [height, width], spans) =
            windows(&self.0, &shape).ok_or_else(|| error!("it cannot pool in this way"))?;
        let data = (call.input_slice(0), [height, width, shape[1]]);
        pool(level()?, reduction, &spans, data, call.output_slice(0));
        Ok(())
    }
}
