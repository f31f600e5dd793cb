use remx_nn_spec::{DropoutMode, MaskDraws};
use remx_sdk::Twister;
use remx_sdk::prelude::*;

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
        let draws = if data.dtype() == DType::F32 { MaskDraws::Single } else { MaskDraws::Double };
        let mask = op("_dropout_mask")
            .attr("p", p)
            .attr("draws", draws)
            .output(&shape, DType::U8)
            .call([]);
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
        let (out, one) = (call.output_slice::<T>(0), T::encode(1.0, call.dtype(Out(0))));
        let (p, encode) = (self.0.p, move |is_kept| if is_kept { one } else { T::default() });
        let is_kept = move |draw: f32| draw <= 1.0 - p && p < 1.0;
        match self.0.draws {
            MaskDraws::Single => {
                let Some(last_kept) = last_word(is_kept) else { return drop_all(call, out) };
                call.draw_in_parts(out, 1, |twister, _, out| {
                    twister.map_words(out, move |word| encode(word <= last_kept));
                })
            }
            MaskDraws::Double => call.draw_in_parts(out, 10, |twister, _, out| {
                out.fill_with(|| encode(is_kept(twister.unit::<f64>() as f32)));
            }),
            MaskDraws::Serial => call.draw_serially(|twister| {
                twister.map_words(out, move |word| encode(Twister::unit_of(word) >= p));
            }),
        }
    }
}

/// The greatest word whose float32 passes a test that only smaller ones pass too. Comparing words
/// spares the conversion of each.
fn last_word(passes: impl Fn(f32) -> bool) -> Option<u32> {
    let passes = |word| passes(Twister::unit_of(word));
    let with_bit = |word: u32, bit: u32| if passes(word | bit) { word | bit } else { word };
    passes(0).then(|| (0..32).rev().map(|place| 1 << place).fold(0, with_bit))
}

/// The twisters move on all the same.
fn drop_all<T: Bits>(call: &Call, out: &mut [T]) -> Result<()> {
    call.draw_in_parts(out, 1, |twister, _, out| twister.map_words(out, |_| T::default()))
}
