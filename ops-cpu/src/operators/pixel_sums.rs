use remx_sdk::prelude::*;

use crate::batch_norm::pixel_sums;
use crate::kernels::level;

#[derive(Params)]
struct PixelSums {
    divisor: usize,
}

/// The sum of each channel of NHWC images, divided by a number. The output's size says whether each
/// image has sums of its own.
#[operator(name = "_cpu_pixel_sums", internal)]
impl Operator for PixelSums {
    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let &[.., channels] = call.shape(In(0)) else { bail!("data must be images") };
        let out = call.output_slice::<f32>(0);
        let sums = pixel_sums(level()?, [out.len() / channels, channels], call.input_slice(0));
        out.iter_mut().zip(sums).for_each(|(out, sum)| *out = (sum / self.divisor as f64) as f32);
        Ok(())
    }
}
