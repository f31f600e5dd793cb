use remx_nn_spec::DropoutMode;
use remx_sdk::Random;
use remx_sdk::prelude::*;
use remx_sdk::rand::RngCore;

use crate::rules::one_float_type;

#[derive(Params)]
struct Dropout(remx_nn_spec::Dropout);

/// In training, sets each element to 0 with probability `p` and divides the others by `1 - p`.
#[operator(name = "Dropout", aliases = ["_npx_dropout"])]
impl Operator for Dropout {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.all_same()
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        one_float_type(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (data, p) = (forward.input(0), self.0.p);
        let mut shape = data.shape();
        for &axis in &self.0.axes {
            let axis = axis_index(axis, shape.len())?;
            shape[axis] = 1;
        }
        if p == 0.0 || !(forward.is_training() || self.0.mode == DropoutMode::Always) {
            return Ok(vec![data]);
        }
        let mask = op("_dropout_mask").attr("p", p).output(&shape, DType::U8).call([]);
        let scale = 1.0 / (1.0 - f64::from(p));
        Ok(vec![map([data, mask], |[x, kept]| kept.select(x * scale, 0))])
    }
}

#[derive(Params)]
struct Mask(remx_nn_spec::DropoutMask);

/// 0 with probability `p`, otherwise 1.
#[operator(name = "_dropout_mask", inputs = [], internal, random, zero_gradient)]
impl Operator for Mask {
    fn compute<T: Bits>(&self, call: &Call) -> Result<()> {
        let (random, one) = (call.random(), T::encode(1.0, call.dtype(Out(0))));
        let threshold = (f64::from(self.0.p) * f64::from(1 << 30)) as u32;
        parallel::rows(call.output_slice::<T>(0), Random::BLOCK, Random::BLOCK, |block, out| {
            let (mut stream, mut draws) = (random.stream(block), [0; Random::BLOCK]);
            for pair in draws[..out.len().next_multiple_of(2)].chunks_exact_mut(2) {
                let bits = stream.next_u64();
                pair.copy_from_slice(&[bits as u32, (bits >> 32) as u32]);
            }
            for (out, draw) in out.iter_mut().zip(&draws) {
                *out = if draw >> 2 >= threshold { one } else { T::default() };
            }
        });
        Ok(())
    }
}
