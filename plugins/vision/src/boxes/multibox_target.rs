//! SSD's training targets.

use remx_sdk::prelude::*;

use super::matching::match_greedily;
use super::ranked;
use super::rectangle::{Rectangle, four};
use crate::common::{dims, exactly, product, row};

/// A true box is not given an anchor that overlaps it this little.
const LEAST_OVERLAP: f64 = 1e-6;

#[derive(Params)]
struct Target {
    /// If it is positive, an anchor that overlaps a true box by more than this matches it.
    #[param(default = 0.5)]
    overlap_threshold: f32,
    /// The class of an anchor that is neither positive nor negative.
    #[param(default = -1)]
    ignore_label: f32,
    /// If it is positive, there are so many negative anchors for each positive one: the hardest.
    #[param(default = -1)]
    negative_mining_ratio: f32,
    /// Mining takes only anchors that overlap every true box by less than this.
    #[param(default = 0.5)]
    negative_mining_thresh: f32,
    /// The least number of anchors that mining takes.
    #[param(default = 0)]
    minimum_negative_samples: usize,
    /// The divisors of the four offsets.
    #[param(default = "(0.1, 0.1, 0.2, 0.2)")]
    variances: Vec<f32>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Ignored,
    Negative,
    /// With the index of its true box.
    Positive(usize),
}

/// The softmax of class 0, where `scores` has a row of `count` anchors for each class.
fn background_probability<T: Float>(scores: &[T], anchor: usize, count: usize) -> f64 {
    let own = || scores.iter().skip(anchor).step_by(count).copied();
    let most = own().fold(T::neg_infinity(), T::max);
    let weights = || own().map(|score| (score - most).exp());
    weights().next().map_or(0.0, |background| (background / weights().sum()).as_f64())
}

impl Target {
    fn roles<T: Float>(
        &self,
        anchors: &[Rectangle<T>],
        truths: &[Rectangle<T>],
        scores: &[T],
    ) -> Vec<Role> {
        let mut roles = scratch::filled(Role::Ignored, anchors.len());
        if truths.is_empty() {
            return roles;
        }
        let overlaps: Vec<T> = scratch::collect(
            anchors.iter().flat_map(|&anchor| truths.iter().map(move |&own| anchor.overlap(own))),
        );
        let first_best = |row: &[T]| {
            row.iter()
                .copied()
                .enumerate()
                .fold((0, -T::one()), |best, own| if own.1 > best.1 { own } else { best })
        };
        let best: Vec<(usize, T)> = scratch::collect(overlaps.chunks(truths.len()).map(first_best));

        for (role, &(truth, overlap)) in roles.iter_mut().zip(&best) {
            if self.overlap_threshold > 0.0 && overlap > T::of(self.overlap_threshold.into()) {
                *role = Role::Positive(truth);
            }
        }
        let pairs = overlaps.iter().map(|overlap| overlap.as_f64()).enumerate();
        let touching = pairs.filter(|&(_, overlap)| overlap > LEAST_OVERLAP);
        for (anchor, truth) in match_greedily(touching, [anchors.len(), truths.len()], usize::MAX) {
            roles[anchor] = Role::Positive(truth);
        }

        let mut others: Vec<usize> =
            scratch::collect((0..roles.len()).filter(|&anchor| roles[anchor] == Role::Ignored));
        if self.negative_mining_ratio > 0.0 {
            let wanted =
                ((roles.len() - others.len()) as f32 * self.negative_mining_ratio) as usize;
            others.retain(|&anchor| best[anchor].1 < T::of(self.negative_mining_thresh.into()));
            let hardness =
                |&anchor: &usize| (anchor, -background_probability(scores, anchor, roles.len()));
            others = ranked(others.iter().map(hardness), wanted.max(self.minimum_negative_samples));
        }
        others.into_iter().for_each(|anchor| roles[anchor] = Role::Negative);
        roles
    }
}

/// Matches anchors with true boxes, and returns each anchor's offsets, their mask, and its class.
///
/// Classes are numbered one higher than in the labels, and 0 is the background. In an image without
/// a true box, all anchors are ignored.
#[operator(
    name = "_contrib_MultiBoxTarget",
    aliases = ["_npx_multibox_target"],
    inputs = [
        "anchor: As (1, anchors, 4).",
        "label: Rows of (class, left, top, right, bottom, ...) for each image, up to a class of -1.",
        "cls_pred: The predicted scores, as (batch, classes, anchors).",
    ],
    outputs = ["loc_target", "loc_mask", "cls_target"],
    zero_gradient,
)]
impl Operator for Target {
    fn signature(&self, _: &mut Signature) -> Result<()> {
        exactly::<_, 4>("variances", &self.variances).map(drop)
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.set(In(0), [1, UNKNOWN, 4])?;
        let (count, labels) = (shapes.rank(In(0), 3)?[1], shapes.rank(In(1), 3)?);
        ensure!(!(0..5).contains(&labels[2]), "a row of label needs 5 numbers, not {}", labels[2]);
        // Only mining reads the scores. Without it, a placeholder of any batch size will do, as in MXNet.
        let batch = if self.negative_mining_ratio > 0.0 { labels[0] } else { UNKNOWN };
        shapes.set(In(2), [batch, UNKNOWN, count])?;
        shapes.set(Out(0), [labels[0], product(&[count, 4])?])?;
        shapes.set(Out(2), [labels[0], count])?;
        shapes.same([Out(0), Out(1)])
    }

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        let [anchors, labels, scores] = [0, 1, 2].map(|input| call.input_slice::<T>(input));
        let anchors: Vec<Rectangle<T>> =
            scratch::collect(anchors.chunks(4).map(|own| Rectangle(four(own))));
        let [batch, _, width] = dims(call, In(1));
        let roles = parallel::map(batch, |image| {
            let given =
                row(labels, image, batch).chunks(width).take_while(|label| label[0] != -T::one());
            let truths: Vec<Rectangle<T>> =
                scratch::collect(given.map(|label| Rectangle(four(&label[1..]))));
            self.roles(&anchors, &truths, row(scores, image, batch))
        });
        let [offsets, masks, classes] = [0, 1, 2].map(|output| call.output_slice::<T>(output));
        offsets.fill(T::zero());
        masks.fill(T::zero());
        for (index, role) in roles.into_iter().flatten().enumerate() {
            classes[index] = match role {
                Role::Ignored => T::of(self.ignore_label.into()),
                Role::Negative => T::zero(),
                Role::Positive(truth) => {
                    let label = &row(labels, index / anchors.len(), batch)[truth * width..];
                    let own =
                        Rectangle(four(&label[1..])).offsets_from(anchors[index % anchors.len()]);
                    for (side, offset) in own.into_iter().enumerate() {
                        offsets[4 * index + side] = offset / T::of(self.variances[side].into());
                        masks[4 * index + side] = T::one();
                    }
                    label[0] + T::one()
                }
            };
        }
        Ok(())
    }
}
