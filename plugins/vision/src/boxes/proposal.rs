//! Faster R-CNN's region proposals. A box here includes its last row and column of pixels.

use remx_sdk::prelude::*;

use super::rectangle::{Format, Rectangle};
use super::suppression::Survivors;
use super::{limit, ranked};
use crate::common::{dims, one_float_type, product, row};

register!(|offers| {
    let inputs = [
        "cls_prob: The background's and then the objects' scores, as (batch, 2 * anchors, height, width).",
        "bbox_pred: The offsets, as (batch, anchors * 4, height, width).",
        "im_info: Each image's height, width and scale.",
    ];
    offers.operator::<Proposal<false>>(
        Definition::new("_contrib_Proposal")
            .inputs(inputs)
            .doc("`MultiProposal` for a batch of one image."),
    );
    offers.operator::<Proposal<true>>(
        Definition::new("_contrib_MultiProposal").inputs(inputs).doc(
            "The best regions of each image, as rows of (image, left, top, right, bottom). \
         If there are too few, they are repeated.",
        ),
    );
});

#[derive(Params)]
struct Proposal<const BATCHED: bool> {
    /// If it is positive, only so many of the best boxes go into the suppression.
    #[param(default = 6000)]
    rpn_pre_nms_top_n: i32,
    /// The number of regions for each image.
    #[param(default = 300, min = 1, max = i32::MAX)]
    rpn_post_nms_top_n: usize,
    /// A box is dropped if it overlaps a better one by more than this.
    #[param(default = 0.7)]
    threshold: f32,
    /// A box with a shorter side, before the image was scaled, gets the score -1.
    #[param(default = 16)]
    rpn_min_size: i32,
    /// The anchors' sizes, in units of `feature_stride`.
    #[param(default = "(4, 8, 16, 32)")]
    scales: Vec<f32>,
    /// The anchors' ratios of height to width.
    #[param(default = "(0.5, 1, 2)")]
    ratios: Vec<f32>,
    /// The number of the image's pixels from one of the features' pixels to the next.
    #[param(default = 16, min = 1)]
    feature_stride: i32,
    /// Also returns the scores.
    #[param(default = false)]
    output_score: bool,
    /// Takes the offsets as shifts of the four sides, in pixels.
    #[param(default = false)]
    iou_loss: bool,
}

impl<const BATCHED: bool> Proposal<BATCHED> {
    /// The width and height of each anchor.
    fn anchors(&self) -> Vec<[f32; 2]> {
        let area = (self.feature_stride as f32).powi(2);
        let of_ratio = |&ratio: &f32| {
            let width = (area / ratio).floor().sqrt().round();
            self.scales.iter().map(move |scale| [width * scale, (width * ratio).round() * scale])
        };
        self.ratios.iter().flat_map(of_ratio).collect()
    }

    /// Each anchor's box and score, pixel by pixel.
    fn candidates(
        &self,
        [scores, offsets, info]: [&[f32]; 3],
        [height, width]: [usize; 2],
    ) -> Result<Vec<(Rectangle<f32>, f32)>> {
        let (anchors, stride, pixels) =
            (self.anchors(), self.feature_stride as f32, height * width);
        let [rows, columns] = [info[0], info[1]].map(|length| (length / stride) as usize);
        let fits = rows <= height && columns <= width && info.iter().all(|&number| number >= 0.0);
        ensure!(
            fits,
            "im_info has {}, which does not fit features of {height} by {width}",
            Tuple(info)
        );
        let least = self.rpn_min_size as f32 * info[2];
        let candidate = |index: usize| {
            let (pixel, anchor) = (index / anchors.len(), index % anchors.len());
            let [x, y] =
                [pixel % width, pixel / width].map(|n| n as f32 * stride + (stride - 1.0) / 2.0);
            let offsets: [f32; 4] =
                std::array::from_fn(|side| offsets[(4 * anchor + side) * pixels + pixel]);
            let anchor_box = [x, y, anchors[anchor][0], anchors[anchor][1]];
            let moved = if self.iou_loss {
                let sides = Rectangle::new(&anchor_box, Format::Center).0;
                Rectangle(std::array::from_fn(|side| sides[side] + offsets[side]))
            } else {
                Rectangle::from_offsets(offsets, anchor_box)
            };
            let own = grown(moved, -0.5).clipped(info[1] - 1.0, info[0] - 1.0);
            if own.to(Format::Center)[2..].iter().any(|&side| side + 1.0 < least) {
                return (grown(own, least / 2.0), -1.0);
            }
            let is_padding = pixel / width >= rows || pixel % width >= columns;
            (own, if is_padding { -1.0 } else { scores[(anchors.len() + anchor) * pixels + pixel] })
        };
        Ok(scratch::collect((0..pixels * anchors.len()).map(candidate)))
    }

    fn select(&self, candidates: &[(Rectangle<f32>, f32)]) -> Vec<(Rectangle<f32>, f32)> {
        let scores = candidates.iter().map(|own| own.1.into()).enumerate();
        let best = ranked(scores, limit(self.rpn_pre_nms_top_n))
            .into_iter()
            .map(|index| candidates[index]);
        let mut survivors = Survivors::default();
        scratch::collect(
            best.filter(|own| survivors.admit(grown(own.0, 0.5), self.threshold))
                .take(self.rpn_post_nms_top_n),
        )
    }
}

fn grown(Rectangle([left, top, right, bottom]): Rectangle<f32>, margin: f32) -> Rectangle<f32> {
    Rectangle([left - margin, top - margin, right + margin, bottom + margin])
}

/// As in Faster R-CNN's joint training, the proposals are constants to a gradient.
#[operator(zero_gradient)]
impl<const BATCHED: bool> Operator for Proposal<BATCHED> {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.add_output("score", !self.output_score);
        ensure!(
            !self.scales.is_empty() && !self.ratios.is_empty(),
            "scales and ratios cannot be empty"
        );
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let anchors = (self.scales.len() * self.ratios.len()) as i64;
        shapes.set(In(0), [if BATCHED { UNKNOWN } else { 1 }, 2 * anchors, UNKNOWN, UNKNOWN])?;
        let scores = shapes.rank(In(0), 4)?;
        ensure!(!scores[2..].contains(&0), "cls_prob has no pixels");
        shapes.set(In(1), [scores[0], 4 * anchors, scores[2], scores[3]])?;
        shapes.set(In(2), [scores[0], 3])?;
        let count = product(&[scores[0], self.rpn_post_nms_top_n as i64])?;
        shapes.set(Out(0), [count, 5])?;
        shapes.set(Out(1), [count, 1])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        one_float_type(types)
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let ([batch, _, size @ ..], inputs) =
            (dims::<4>(call, In(0)), [0, 1, 2].map(|i| call.input_slice::<f32>(i)));
        let selected = parallel::map(batch, |image| -> Result<_> {
            Ok(self.select(&self.candidates(inputs.map(|all| row(all, image, batch)), size)?))
        });
        let mut rows = call.output_slice::<f32>(0).chunks_mut(5).zip(call.output_slice::<f32>(1));
        for (image, regions) in selected.into_iter().enumerate() {
            let repeated = regions?.into_iter().cycle().take(self.rpn_post_nms_top_n);
            for ((own, score), (out, out_score)) in repeated.zip(&mut rows) {
                (out[0], *out_score) = (image as f32, score);
                out[1..].copy_from_slice(&own.0);
            }
        }
        Ok(())
    }
}
