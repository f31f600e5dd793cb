//! SSD's anchors, and its detections.

use remx_sdk::prelude::*;

use super::rectangle::{Format, Rectangle, four};
use super::suppression::ByClass;
use super::{limit, ranked};
use crate::common::{dims, exactly, one_float_type, product, row, try_rows};

#[derive(Params)]
struct Prior {
    /// The anchors' sizes, as shares of the image's height.
    #[param(default = "(1,)")]
    sizes: Vec<f32>,
    /// The anchors' ratios of width to height.
    #[param(default = "(1,)", min = 0)]
    ratios: Vec<f32>,
    /// Keeps the anchors between 0 and 1.
    #[param(default = false)]
    clip: bool,
    /// The distances between centres, down and across. By default the pixels divide the image.
    #[param(default = "(-1, -1)")]
    steps: Vec<f32>,
    /// The place of a centre within its step, down and across.
    #[param(default = "(0.5, 0.5)", min = 0, max = 1)]
    offsets: Vec<f32>,
}

/// The anchors of a feature map, as (1, anchors, 4) with (left, top, right, bottom) from 0 to 1.
///
/// Each pixel has one for each size with the first ratio, and one for each other ratio with the first size.
#[operator(
    name = "_contrib_MultiBoxPrior",
    aliases = ["_npx_multibox_prior"],
    inputs = ["data: The features, as (batch, channels, height, width). Only the shape is used."],
    zero_gradient,
)]
impl Operator for Prior {
    fn signature(&self, _: &mut Signature) -> Result<()> {
        ensure!(
            !self.sizes.is_empty() && !self.ratios.is_empty(),
            "sizes and ratios cannot be empty"
        );
        let [down, across] = exactly("steps", &self.steps)?;
        ensure!(down * across >= 0.0, "steps must be both positive or both negative");
        exactly::<_, 2>("offsets", &self.offsets).map(drop)
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let Some(data) = shapes.dims(In(0)) else { return Ok(()) };
        ensure!(data.len() >= 4, "data must have at least 4 dimensions, not {}", data.len());
        let each = (self.sizes.len() + self.ratios.len() - 1) as i64;
        shapes.set(Out(0), [1, product(&[data[2], data[3], each])?, 4])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        one_float_type(types)
    }

    /// In float32 for every type, as in MXNet.
    fn compute(&self, call: &Call) -> Result<()> {
        let (rows, columns) = (call.shape(In(0))[2], call.shape(In(0))[3]);
        let (height, width) = (rows as f32, columns as f32);
        let has_steps = self.steps.iter().all(|&step| step > 0.0);
        let steps = if has_steps {
            [self.steps[0], self.steps[1]]
        } else {
            [height.recip(), width.recip()]
        };
        let by_size = self.sizes.iter().map(|&size| (size, self.ratios[0].sqrt()));
        let by_ratio = self.ratios[1..].iter().map(|&ratio| (self.sizes[0], ratio.sqrt()));
        let extents: Vec<[f32; 2]> = by_size
            .chain(by_ratio)
            .map(|(size, root)| [size * height / width * root, size / root])
            .collect();
        for (pixel, out) in call.output_slice::<f32>(0).chunks_mut(4 * extents.len()).enumerate() {
            let y = ((pixel / columns) as f32 + self.offsets[0]) * steps[0];
            let x = ((pixel % columns) as f32 + self.offsets[1]) * steps[1];
            for (out, &[across, down]) in out.chunks_mut(4).zip(&extents) {
                let anchor = Rectangle::new(&[x, y, across, down], Format::Center);
                out.copy_from_slice(&if self.clip { anchor.clipped(1.0, 1.0) } else { anchor }.0);
            }
        }
        Ok(())
    }
}

#[derive(Params)]
struct Detection {
    /// Keeps the boxes between 0 and 1.
    #[param(default = true)]
    clip: bool,
    /// The least score of a detection.
    #[param(default = 0.01)]
    threshold: f32,
    /// The class that is never detected. Those after it are numbered one lower in the result.
    #[param(default = 0)]
    background_id: i32,
    /// A box is dropped if it overlaps a better one by this much. Outside (0, 1] nothing is sorted or dropped.
    #[param(default = 0.5)]
    nms_threshold: f32,
    /// Lets a box suppress those of other classes too.
    #[param(default = false)]
    force_suppress: bool,
    /// The factors of the four offsets.
    #[param(default = "(0.1, 0.1, 0.2, 0.2)")]
    variances: Vec<f32>,
    /// If it is positive, all but so many of the best boxes are dropped.
    #[param(default = -1)]
    nms_topk: i32,
}

impl Detection {
    /// The class, the score and the box of each anchor whose best class scores enough.
    fn candidates<T: Float>(&self, scores: &[T], offsets: &[T], anchors: &[T]) -> Vec<[T; 6]> {
        let count = anchors.len() / 4;
        let (mut classes, mut best) =
            (scratch::filled(-T::one(), count), scratch::filled(-T::one(), count));
        let foreground =
            scores.chunks(count).zip(0..).filter(|&(_, class)| class != self.background_id);
        for (class, (scores, _)) in foreground.enumerate() {
            let class = T::of(class as f64);
            for ((own, best), &score) in classes.iter_mut().zip(&mut best).zip(scores) {
                (*own, *best) = if score > *best { (class, score) } else { (*own, *best) };
            }
        }
        let candidate = |index: usize| {
            let offsets = std::array::from_fn(|side| {
                offsets[4 * index + side] * T::of(self.variances[side].into())
            });
            let own = Rectangle::from_offsets(
                offsets,
                Rectangle(four(&anchors[4 * index..])).to(Format::Center),
            );
            let [left, top, right, bottom] =
                if self.clip { own.clipped(T::one(), T::one()) } else { own }.0;
            [classes[index], best[index], left, top, right, bottom]
        };
        let least = T::of(self.threshold.into());
        scratch::collect(
            (0..count)
                .filter(|&index| classes[index] >= T::zero() && best[index] >= least)
                .map(candidate),
        )
    }

    /// As in MXNet, a dropped row loses only its class, and those after `nms_topk` stay unsorted.
    fn suppress<T: Float>(&self, candidates: &[[T; 6]], out: &mut [[T; 6]]) {
        // An overlap that equals the threshold suppresses too.
        let (threshold, mut survivors) =
            (T::of(self.nms_threshold.next_down().into()), ByClass::new());
        let order =
            ranked(candidates.iter().map(|own| own[1].as_f64()).enumerate(), limit(self.nms_topk));
        out.iter_mut().for_each(|row| row[0] = -T::one());
        for (out, index) in out.iter_mut().zip(order) {
            *out = candidates[index];
            let group = if self.force_suppress { 0 } else { out[0].as_i64() };
            if !survivors.entry(group).or_default().admit(Rectangle(four(&out[2..])), threshold) {
                out[0] = -T::one();
            }
        }
    }
}

/// Turns SSD's predictions into rows of (class, score, left, top, right, bottom).
///
/// The best come first. A row that is no detection has the class -1.
#[operator(
    name = "_contrib_MultiBoxDetection",
    aliases = ["_npx_multibox_detection"],
    inputs = [
        "cls_prob: The scores, as (batch, classes, anchors).",
        "loc_pred: The offsets, as (batch, anchors * 4).",
        "anchor: As (1, anchors, 4).",
    ],
)]
impl Operator for Detection {
    fn signature(&self, _: &mut Signature) -> Result<()> {
        exactly::<_, 4>("variances", &self.variances).map(drop)
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let scores = shapes.rank(In(0), 3)?;
        shapes.set(In(1), [scores[0], product(&[scores[2], 4])?])?;
        shapes.set(In(2), [1, scores[2], 4])?;
        shapes.set(Out(0), [scores[0], scores[2], 6])
    }

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        let [scores, offsets, anchors] = [0, 1, 2].map(|input| call.input_slice::<T>(input));
        let [batch, _, _] = dims(call, In(0));
        try_rows(call.output_slice(0), batch, |image, out| {
            let candidates =
                self.candidates(row(scores, image, batch), row(offsets, image, batch), anchors);
            out.fill(-T::one());
            let out = &mut out.as_chunks_mut().0[..candidates.len()];
            out.copy_from_slice(&candidates);
            if self.nms_threshold > 0.0 && self.nms_threshold <= 1.0 {
                self.suppress(&candidates, out);
            }
            Ok(())
        })
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(g.kernel([g.output_grad(0)]))
    }

    /// SSD's training symbols have the detections as a loss of weight 0, for their metric.
    fn backward(&self, call: &Call) -> Result<()> {
        let is_unused = call.input_slice::<f32>(0).iter().all(|&head| head == 0.0);
        ensure!(
            is_unused,
            "the gradient of MultiBoxDetection is not implemented; use stop_gradient"
        );
        Ok(())
    }
}
