//! SSD's random crops: samplers propose a crop until one suits the objects.

use remx_pixels::{Rect, Size};
use remx_sdk::Twister;
use remx_sdk::prelude::*;

use super::boxes::{Boxes, Frame};

#[derive(Choice)]
enum Keep {
    Center,
    Overlap,
}

/// Each tuple has one item for all the samplers, or one for each.
#[derive(Params)]
pub struct Cropping {
    /// The chance that an image is cropped.
    #[param(default = 0)]
    rand_crop_prob: f32,
    /// For each sampler, the least scale of a crop.
    #[param(default = "(0,)", min = 0)]
    min_crop_scales: Vec<f32>,
    /// The most of that scale.
    #[param(default = "(1,)", max = 1)]
    max_crop_scales: Vec<f32>,
    /// For each sampler, the least ratio of a crop's width to its height.
    #[param(default = "(1,)", min = 0)]
    min_crop_aspect_ratios: Vec<f32>,
    /// The most of that ratio.
    #[param(default = "(1,)")]
    max_crop_aspect_ratios: Vec<f32>,
    /// For each sampler, the least intersection over union of the crop with some object.
    #[param(default = "(0,)")]
    min_crop_overlaps: Vec<f32>,
    /// The most of that overlap.
    #[param(default = "(1,)")]
    max_crop_overlaps: Vec<f32>,
    /// For each sampler, the least share of the crop that the object covers.
    #[param(default = "(0,)")]
    min_crop_sample_coverages: Vec<f32>,
    /// The most of that share.
    #[param(default = "(1,)")]
    max_crop_sample_coverages: Vec<f32>,
    /// For each sampler, the least share of the object that the crop covers.
    #[param(default = "(0,)")]
    min_crop_object_coverages: Vec<f32>,
    /// The most of that share.
    #[param(default = "(1,)")]
    max_crop_object_coverages: Vec<f32>,
    /// How many samplers there are. They are tried in random order.
    #[param(default = 1, max = 1024)]
    num_crop_sampler: usize,
    /// Which objects a crop keeps: those whose centre it holds, or those that it overlaps enough.
    #[param(default = "center")]
    crop_emit_mode: Keep,
    /// The share of an object that is not enough in the mode `overlap`.
    #[param(default = 0.3, min = 0)]
    emit_overlap_thresh: f32,
    /// For each sampler, how many crops it proposes.
    #[param(default = "(25,)", max = 1000000)]
    max_crop_trials: Vec<usize>,
}

fn item<T: Copy>(tuple: &[T], sampler: usize) -> T {
    tuple[sampler % tuple.len()]
}

impl Cropping {
    fn limits(&self) -> [(&str, &[f32], &[f32]); 5] {
        [
            ("scales", &self.min_crop_scales, &self.max_crop_scales),
            ("aspect_ratios", &self.min_crop_aspect_ratios, &self.max_crop_aspect_ratios),
            ("overlaps", &self.min_crop_overlaps, &self.max_crop_overlaps),
            ("sample_coverages", &self.min_crop_sample_coverages, &self.max_crop_sample_coverages),
            ("object_coverages", &self.min_crop_object_coverages, &self.max_crop_object_coverages),
        ]
    }

    pub fn check(&self) -> Result<()> {
        let count = self.num_crop_sampler;
        let fits = |length: usize| count == 0 || length == 1 || length == count;
        ensure!(fits(self.max_crop_trials.len()), "max_crop_trials must have 1 or {count} items");
        for (name, least, most) in self.limits() {
            let names = format!("min_crop_{name} and max_crop_{name}");
            ensure!(fits(least.len()) && fits(most.len()), "{names} must have 1 or {count} items");
            let ascends = (0..count).all(|sampler| item(least, sampler) <= item(most, sampler));
            ensure!(ascends, "{names} are in the wrong order");
        }
        Ok(())
    }

    /// The part of the image to keep, if any. The boxes are changed to fit it.
    pub fn choose(&self, size: Size, boxes: &mut Boxes, twister: &mut Twister) -> Option<Rect> {
        (self.num_crop_sampler > 0 && happens(self.rand_crop_prob, twister)).then_some(())?;
        let mut samplers: Vec<usize> = (0..self.num_crop_sampler).collect();
        twister.shuffle(&mut samplers);
        let trials = |sampler| std::iter::repeat_n(sampler, item(&self.max_crop_trials, sampler));
        let (crop, pixels) = samplers.into_iter().flat_map(trials).find_map(|sampler| {
            let [scales, ratios, coverages @ ..] =
                self.limits().map(|(_, least, most)| (item(least, sampler), item(most, sampler)));
            let crop = propose(size, scales, ratios, twister);
            let objects = || boxes.objects.iter().map(|(frame, _)| *frame);
            let suits = objects().any(|object| is_covered(object, crop, coverages))
                && objects().any(|object| self.keeps(object, crop));
            Some((crop, in_pixels(crop, size)?)).filter(|_| suits || boxes.objects.is_empty())
        })?;
        boxes.objects.retain(|&(object, _)| self.keeps(object, crop));
        boxes.change(|object| object.seen_through(crop));
        Some(pixels)
    }

    fn keeps(&self, object: Frame, crop: Frame) -> bool {
        match self.crop_emit_mode {
            Keep::Center => crop.holds_centre_of(object),
            Keep::Overlap => crop.shared_area(object) / object.area() > self.emit_overlap_thresh,
        }
    }
}

/// Nothing is drawn for what cannot happen.
pub fn happens(chance: f32, twister: &mut Twister) -> bool {
    chance > 0.0 && twister.unit::<f32>() < chance
}

fn propose(size: Size, scales: (f32, f32), ratios: (f32, f32), twister: &mut Twister) -> Frame {
    let (scale, own_ratio) =
        (twister.between(scales.0, scales.1), size.width as f32 / size.height as f32);
    let least = (ratios.0 / own_ratio).max(scale * scale);
    let most = (ratios.1 / own_ratio).min(1.0 / (scale * scale));
    let stretch = twister.between(least, most).sqrt();
    let (width, height) = ((scale * stretch).min(1.0), (scale / stretch).min(1.0));
    Frame::at(twister.between(0.0, 1.0 - width), twister.between(0.0, 1.0 - height), width, height)
}

fn is_covered(object: Frame, crop: Frame, limits: [(f32, f32); 3]) -> bool {
    let shared = crop.shared_area(object);
    let wholes = [crop.area() + object.area() - shared, crop.area(), object.area()];
    let is_within =
        |(whole, (least, most)): (f32, _)| (least..=most).contains(&(shared / whole).min(1.0));
    wholes.into_iter().zip(limits).all(is_within)
}

/// None if it holds no pixel.
fn in_pixels(crop: Frame, whole: Size) -> Option<Rect> {
    let along = |start: f32, length: f32, side: usize| {
        let start = ((start * side as f32) as usize).min(side);
        (start, ((length * side as f32) as usize).min(side - start))
    };
    let (x, width) = along(crop.left, crop.width(), whole.width);
    let (y, height) = along(crop.top, crop.height(), whole.height);
    (width * height > 0).then_some(Rect { x, y, size: Size::new(width, height) })
}
