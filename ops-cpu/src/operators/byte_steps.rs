//! The steps between the layers of an int8 model.

use remx_nn_spec::PoolingGeometry;
use remx_sdk::prelude::*;

use super::bytes;
use crate::convolution::bytes::images::{interleave_colours, maxima};
use crate::convolution::bytes::{Numbers, rescale};
use crate::kernels::level;

/// # Safety
/// No other reference to it may live meanwhile.
#[allow(clippy::mut_from_ref)]
unsafe fn output<'a>(call: &'a Call) -> &'a mut [u8] {
    // SAFETY: the caller's promise. It has at least that many bytes, and is this call's to write.
    unsafe { std::slice::from_raw_parts_mut(call.raw(Out(0)).data, call.size(Out(0))) }
}

#[derive(Params)]
struct Rescale {
    /// Each is two inputs: its numbers and their factor.
    parts: usize,
    /// The size of the axes before the one along which they are joined.
    rows: usize,
}

/// Quantizes or requantizes some arrays, each by its own factor, and joins them.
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
        let (parts, dtype): (Vec<_>, _) = ((0..self.parts).map(part).collect(), call.dtype(Out(0)));
        // SAFETY: it is taken once.
        let out = unsafe { output(call) };
        rescale(level()?, &parts, self.rows, dtype, out);
        Ok(())
    }
}

#[derive(Params)]
struct MaxPooling(remx_nn_spec::Pooling);

/// Of NHWC images, if no window is empty.
#[operator(name = "_cpu_int8_max_pooling", internal)]
impl Operator for MaxPooling {
    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let PoolingGeometry { lanes, axes: [_, height, width], .. } =
            self.0.geometry(call.shape(In(0)))?;
        let [rows, columns] =
            [height, width].map(|axis| scratch::collect((0..axis.output).map(|i| axis.covered(i))));
        // SAFETY: it is taken once.
        let (size, out) = ([height.input, width.input, lanes], unsafe { output(call) });
        maxima(level()?, bytes(call, 0), size, [&rows, &columns], out);
        Ok(())
    }
}

#[derive(Params)]
struct InterleaveColours;

#[operator(name = "_cpu_int8_interleave_colours", internal)]
impl Operator for InterleaveColours {
    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let plane = call.shape(In(0))[2..].iter().product();
        // SAFETY: it is taken once.
        interleave_colours(level()?, bytes(call, 0).bytes, plane, unsafe { output(call) });
        Ok(())
    }
}
