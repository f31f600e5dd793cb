//! Boxes as offsets from anchors, and back.

use remx_sdk::prelude::*;

use super::formulas::columns;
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

    fn lower(&self, forward: &Forward) -> Result<Vec<Value>> {
        let [samples, matches, anchors, boxes, means, deviations] =
            std::array::from_fn(|i| forward.input(i));
        let (shape, count) = (samples.shape(), boxes.shape()[1] as f64);
        if samples.size() == 0 || boxes.size() == 0 || !samples.dtype().is_float() {
            return Ok(Vec::new());
        }
        let is_positive = map([samples.detach()], |[sample]| sample.gt(0.5));
        // `gather_nd` would count a negative match from the end, so that moves out of its range.
        let matches = map([matches.detach().cast(DType::F64), is_positive], |[index, is_used]| {
            is_used.select(index.ge(0).select(index, count), 0)
        });
        let images = Value::positions(shape[0], 0, 2).cast(DType::F64).broadcast_to(&shape);
        let matched = op("gather_nd").call([boxes, op("stack").call([images, matches])]);
        let [own, anchors] = [matched, anchors].map(|boxes| columns(boxes, &shape));
        let [means, deviations] = [means, deviations].map(|each| columns(each, &[1]));
        let offset = |side: usize| {
            let (low, high) = (side % 2, side % 2 + 2);
            let operands = [
                own[low],
                own[high],
                anchors[low],
                anchors[high],
                means[side],
                deviations[side],
                is_positive,
            ];
            map(operands, |[a, b, c, d, mean, deviation, is_used]| {
                // The other anchors may be padding, which must not put NaN into the gradients.
                let [a, c] = [a, c].map(|low| is_used.select(low, 0));
                let [b, d] = [b, d].map(|high| is_used.select(high, 1));
                let offset = match side {
                    0 | 1 => ((a + b) * 0.5 - (c + d) * 0.5) / (d - c),
                    _ => ((b - a) / (d - c)).ln(),
                };
                is_used.select((offset - mean) / deviation, 0)
            })
        };
        let stacked = |sides: [Value; 4]| op("stack").attr("axis", 2).call(sides);
        Ok(vec![stacked([0, 1, 2, 3].map(offset)), stacked([is_positive; 4])])
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(g.kernel([&[g.output_grad(0)], g.inputs()].concat()))
    }

    fn backward<T: Float>(&self, call: &Call) -> Result<()> {
        let [heads, samples, matches, anchors, boxes, means, deviations] =
            std::array::from_fn(|i| call.input_slice::<T>(i));
        let ([_, per_image], [_, count, _]) = (dims(call, In(1)), dims(call, In(4)));
        let mut gradients = [2, 3, 4, 5].map(|output| call.output_slice::<T>(output));
        gradients.iter_mut().for_each(|gradient| gradient.fill(T::zero()));
        let [of_anchors, of_boxes, of_means, of_deviations] = gradients;
        for index in (0..samples.len()).filter(|&index| samples[index] > T::of(0.5)) {
            let place = 4 * (index / per_image * count + matches[index].as_f64() as usize);
            let (own, anchor) = (four(&boxes[place..]), four(&anchors[4 * index..]));
            let offsets = Rectangle(own).offsets_from(Rectangle(anchor));
            let head: [T; 4] = std::array::from_fn(|i| heads[4 * index + i] / deviations[i]);
            for i in 0..4 {
                of_means[i] -= head[i];
                of_deviations[i] -= head[i] * (offsets[i] - means[i]) / deviations[i];
            }
            for (low, high) in [(0, 2), (1, 3)] {
                let length = anchor[high] - anchor[low];
                let shift = head[low] / length * T::of(0.5);
                let growth = head[high] / (own[high] - own[low]);
                let shrinkage = (head[low] * offsets[low] + head[high]) / length;
                of_boxes[place + low] += shift - growth;
                of_boxes[place + high] += shift + growth;
                of_anchors[4 * index + low] = shrinkage - shift;
                of_anchors[4 * index + high] = -shrinkage - shift;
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
)]
impl Operator for Decode {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.set(In(0), [UNKNOWN, UNKNOWN, 4])?;
        shapes.same([In(0), Out(0)])?;
        let count = shapes.rank(In(0), 3)?[1];
        shapes.set(In(1), [1, count, 4])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.all_same()?;
        types.require_float(In(0))
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let shape = forward.input(0).shape();
        let offsets = columns(forward.input(0), &shape[..2]);
        let anchors = columns(forward.input(1), &shape[1..2]);
        let factors = [self.std0, self.std1, self.std2, self.std3];
        let side = |(axis, direction): (usize, f64)| {
            let operands = [offsets[axis], offsets[axis + 2], anchors[axis], anchors[axis + 2]];
            map(operands, |[shift, growth, first, second]| {
                let (centre, length) = match self.format {
                    Format::Corner => ((first + second) * 0.5, second - first),
                    Format::Center => (first, second),
                };
                let growth = growth * factors[axis + 2];
                let growth = if self.clip > 0.0 { growth.min(self.clip) } else { growth };
                shift * factors[axis] * length + centre + growth.exp() * length * direction
            })
        };
        Ok(vec![
            op("stack").attr("axis", 2).call([(0, -0.5), (1, -0.5), (0, 0.5), (1, 0.5)].map(side)),
        ])
    }
}
