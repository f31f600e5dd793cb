//! Boxes as offsets from anchors, and back.

use remx_sdk::prelude::*;

use super::rectangle::{Format, Rectangle, four};
use crate::common::dims;

#[derive(Params)]
struct Encode {}

/// The offsets from each positive anchor to the box that it matches, and a mask of those anchors.
///
/// Boxes are (left, top, right, bottom). Each offset is `(offset - mean) / std`.
#[operator(
    name = "_contrib_box_encode",
    inputs = [
        "samples: More than 0.5 for a positive anchor, as (batch, anchors).",
        "matches: Each anchor's index in `refs`.",
        "anchors: As (batch, anchors, 4).",
        "refs: The true boxes, as (batch, boxes, 4).",
        "means: The four means.",
        "stds: The four standard deviations.",
    ],
    outputs = ["output0", "output1"],
    zero_gradient,
)]
impl Operator for Encode {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.same([In(0), In(1)])?;
        let samples = shapes.rank(In(0), 2)?;
        shapes.set(In(2), [samples[0], samples[1], 4])?;
        shapes.set(In(3), [samples[0], UNKNOWN, 4])?;
        shapes.set(In(4), [4])?;
        shapes.set(In(5), [4])?;
        shapes.same([In(2), Out(0), Out(1)])
    }

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        let [samples, matches, anchors, boxes, means, deviations] =
            std::array::from_fn(|i| call.input_slice::<T>(i));
        let ([_, per_image], [_, count, _]) = (dims(call, In(0)), dims(call, In(3)));
        let (targets, masks) = (call.output_slice::<T>(0), call.output_slice::<T>(1));
        targets.fill(T::zero());
        masks.fill(T::zero());
        for index in (0..samples.len()).filter(|&index| samples[index] > T::of(0.5)) {
            let matched = matches[index].as_f64();
            let is_valid = (0.0..count as f64).contains(&matched);
            ensure!(is_valid, "matches has {matched}, but refs has {count} boxes for each image");
            let own = Rectangle(four(&boxes[4 * (index / per_image * count + matched as usize)..]));
            for (side, offset) in
                own.offsets_from(Rectangle(four(&anchors[4 * index..]))).into_iter().enumerate()
            {
                targets[4 * index + side] = (offset - means[side]) / deviations[side];
                masks[4 * index + side] = T::one();
            }
        }
        Ok(())
    }
}

#[derive(Params)]
struct Decode {
    /// The factor of the shift across.
    #[param(default = 1)]
    std0: f32,
    /// The factor of the shift down.
    #[param(default = 1)]
    std1: f32,
    /// The factor of the logarithm of the width.
    #[param(default = 1)]
    std2: f32,
    /// The factor of the logarithm of the height.
    #[param(default = 1)]
    std3: f32,
    /// If it is positive, the most that those logarithms can be.
    #[param(default = -1)]
    clip: f32,
    /// The anchors' format: (left, top, right, bottom) or (x, y, width, height).
    #[param(default = "center")]
    format: Format,
}

/// Turns offsets from anchors into boxes of (left, top, right, bottom).
#[operator(
    name = "_contrib_box_decode",
    inputs = ["data: The offsets, as (batch, anchors, 4).", "anchors: As (1, anchors, 4)."],
    zero_gradient,
)]
impl Operator for Decode {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.set(In(0), [UNKNOWN, UNKNOWN, 4])?;
        shapes.same([In(0), Out(0)])?;
        let count = shapes.rank(In(0), 3)?[1];
        shapes.set(In(1), [1, count, 4])
    }

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        let (data, anchors) = (call.input_slice::<T>(0), call.input_slice::<T>(1));
        let factors =
            [self.std0, self.std1, self.std2, self.std3].map(|factor| T::of(factor.into()));
        let most = if self.clip > 0.0 { T::of(self.clip.into()) } else { T::infinity() };
        parallel::rows(call.output_slice(0), 4, 32, |index, out| {
            let offsets =
                std::array::from_fn(|side| match data[4 * index + side] * factors[side] {
                    growth if side >= 2 && growth > most => most,
                    offset => offset,
                });
            let anchor = match four(&anchors[4 * index % anchors.len()..]) {
                corners if self.format == Format::Corner => Rectangle(corners).to(Format::Center),
                centred => centred,
            };
            out.copy_from_slice(&Rectangle::from_offsets(offsets, anchor).0);
        });
        Ok(())
    }
}
