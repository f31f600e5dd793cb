//! Quantizes or requantizes some arrays, each by its own factor, and joins them.

use remx_nn_spec::integer::{largest, least};
use remx_sdk::prelude::*;

use super::bytes;
use crate::convolution::bytes::{Numbers, rescale};
use crate::kernels::level;

#[derive(Params)]
struct Rescale {
    /// Each is two inputs: its numbers and their factor.
    parts: usize,
    /// The size of the axes before the one along which they are joined.
    rows: usize,
}

#[operator(name = "_cpu_rescale", inputs = [], internal)]
impl Operator for Rescale {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        (0..2 * self.parts).for_each(|index| signature.add_input(format!("input{index}")));
        Ok(())
    }

    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn types(&self, _: &mut Types) -> Result<()> {
        Ok(())
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let numbers = |input| match call.dtype(In(input)) {
            DType::I8 | DType::U8 => Numbers::Bytes(bytes(call, input)),
            _ => Numbers::Floats(call.input_slice(input)),
        };
        let part = |index: usize| (numbers(2 * index), call.input_slice::<f32>(2 * index + 1)[0]);
        let (parts, out): (Vec<_>, _) = ((0..self.parts).map(part).collect(), call.raw(Out(0)));
        let limits = [least(out.dtype) as f32, largest(out.dtype) as f32];
        // SAFETY: the output has at least that many bytes, and is this call's to write.
        let out = unsafe { std::slice::from_raw_parts_mut(out.data, call.size(Out(0))) };
        rescale(level()?, &parts, self.rows, limits, out);
        Ok(())
    }
}
