//! `det_aug_default`: resize, recolour, mirror, pad, crop and resize again. The boxes follow.

use remx_pixels::Size;
use remx_pixels::colour::Change;
use remx_sdk::Twister;
use remx_sdk::prelude::*;

use super::boxes::{Boxes, Frame};
use super::crop::{Cropping, happens};
use crate::images::canvas::Canvas;
use crate::images::params::{FirstResize, Method, ShapeParam};

/// A smaller padding scale is not worth a copy.
const LEAST_PADDING: f32 = 1.05;

#[derive(Choice)]
enum Fitting {
    Force,
    Shrink,
    Fit,
}

#[derive(Params)]
pub struct Augmentation {
    #[param(flatten)]
    resize: FirstResize,
    #[param(flatten)]
    cropping: Cropping,
    /// The chance that an image is placed at random on a larger one.
    #[param(default = 0)]
    rand_pad_prob: f32,
    /// How many times longer the sides of that one may be.
    #[param(default = 1)]
    max_pad_scale: f32,
    /// How far the hue, which runs to 180, may move.
    #[param(default = 0)]
    max_random_hue: i32,
    /// The chance that the hue moves.
    #[param(default = 0)]
    random_hue_prob: f32,
    /// How far the saturation, which runs to 255, may move.
    #[param(default = 0)]
    max_random_saturation: i32,
    /// The chance that the saturation moves.
    #[param(default = 0)]
    random_saturation_prob: f32,
    /// How far the lightness, which runs to 255, may move.
    #[param(default = 0)]
    max_random_illumination: i32,
    /// The chance that the lightness moves.
    #[param(default = 0)]
    random_illumination_prob: f32,
    /// How far a factor on every pixel may be from 1.
    #[param(default = 0)]
    max_random_contrast: f32,
    /// The chance that the factor is applied.
    #[param(default = 0)]
    random_contrast_prob: f32,
    /// The chance that left and right are swapped.
    #[param(default = 0)]
    rand_mirror_prob: f32,
    /// The grey of the padding.
    #[param(default = 127)]
    fill_value: i32,
    #[param(flatten)]
    method: Method,
    #[param(flatten)]
    _shape: ShapeParam,
    /// `force` resizes to `data_shape`. `fit` keeps the proportions, and `shrink` also never enlarges.
    #[param(default = "force")]
    resize_mode: Fitting,
}

impl Augmentation {
    pub fn check(&self) -> Result<()> {
        self.cropping.check().and(self.method.check())
    }

    pub fn apply(
        &self,
        canvas: &mut Canvas,
        boxes: &mut Boxes,
        size: Size,
        twister: &mut Twister,
    ) -> Result<()> {
        self.resize.apply(canvas, &self.method, twister)?;
        self.recolour(canvas, twister)?;
        if happens(self.rand_mirror_prob, twister) {
            canvas.mirror()?;
            boxes.change(Frame::mirrored);
        }
        if self.max_pad_scale > 1.0 && happens(self.rand_pad_prob, twister) {
            self.pad(canvas, boxes, twister)?;
        }
        if let Some(part) = self.cropping.choose(canvas.size(), boxes, twister) {
            canvas.crop(part);
        }
        self.method.resize(canvas, self.fitted(canvas.size(), size), twister)
    }

    fn recolour(&self, canvas: &mut Canvas, twister: &mut Twister) -> Result<()> {
        let changes = [
            (self.max_random_hue as f32, self.random_hue_prob),
            (self.max_random_saturation as f32, self.random_saturation_prob),
            (self.max_random_illumination as f32, self.random_illumination_prob),
            (self.max_random_contrast, self.random_contrast_prob),
        ];
        if !changes.iter().any(|&(_, chance)| chance > 0.0) {
            return Ok(());
        }
        let drawn = changes.map(|(reach, chance)| (twister.between(-1.0, 1.0) * reach, chance));
        let [hue, saturation, lightness, contrast] =
            drawn.map(|(step, chance)| if twister.unit::<f32>() < chance { step } else { 0.0 });
        let (steps, gain) = ([hue, lightness, saturation].map(f32::trunc), 1.0 + contrast);
        if steps != [0.0; 3] {
            canvas.recolour(Change::HlsSteps(steps))?;
        }
        if gain == 1.0 { Ok(()) } else { canvas.recolour(Change::brightness(gain)) }
    }

    fn pad(&self, canvas: &mut Canvas, boxes: &mut Boxes, twister: &mut Twister) -> Result<()> {
        let scale = twister.between(1.0, self.max_pad_scale);
        if scale >= LEAST_PADDING {
            let [left, top] = [(); 2].map(|()| twister.between(0.0, scale - 1.0));
            let Size { width, height } = canvas.size();
            let part = |share: f32, side: usize| (share * side as f32) as u32 as usize;
            let margin = Size::new(part(left, width), part(top, height));
            let size = Size::new(
                margin.width + width + part(scale - 1.0 - left, width),
                margin.height + height + part(scale - 1.0 - top, height),
            );
            canvas.pad(margin, size, self.fill_value)?;
            boxes.change(|object| object.seen_through(Frame::at(-left, -top, scale, scale)));
        }
        Ok(())
    }

    fn fitted(&self, from: Size, room: Size) -> Size {
        let ratio =
            (room.width as f32 / from.width as f32).min(room.height as f32 / from.height as f32);
        let scaled = |side: usize, limit: usize| ((ratio * side as f32) as usize).clamp(1, limit);
        match self.resize_mode {
            Fitting::Force => room,
            Fitting::Shrink if room.covers(from) => from,
            _ => Size::new(scaled(from.width, room.width), scaled(from.height, room.height)),
        }
    }
}
