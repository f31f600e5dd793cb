//! `aug_default`: resize, warp, pad, crop and recolour, in that order.

use remx_pixels::colour::Change;
use remx_pixels::{Rect, Size};
use remx_sdk::Twister;
use remx_sdk::params::{Attrs, ParamInfo};
use remx_sdk::prelude::*;

use super::canvas::Canvas;
use super::params::{FirstResize, Method, ShapeParam};

const UNLIMITED: f32 = 1e10;
const CROP_TRIALS: usize = 10;

#[derive(Params)]
pub struct Augmentation {
    #[param(flatten)]
    resize: FirstResize,
    /// Crops at a random place, not at the centre.
    #[param(default = false)]
    rand_crop: bool,
    /// Crops a part of random area and aspect ratio, and resizes it to `data_shape`.
    #[param(default = false)]
    random_resized_crop: bool,
    /// Rotates by a random number of degrees within this of 0.
    #[param(default = 0)]
    max_rotate_angle: i32,
    /// The most of a random aspect ratio. Without `min_aspect_ratio`, how far it may be from 1.
    #[param(default = 0)]
    max_aspect_ratio: f32,
    /// The least of a random aspect ratio.
    min_aspect_ratio: Option<f32>,
    /// Shears by a random ratio within this of 0.
    #[param(default = 0)]
    max_shear_ratio: f32,
    /// The longest side of a square of random size, which is cropped and resized to `data_shape`.
    #[param(default = -1)]
    max_crop_size: i32,
    /// The shortest side of that square.
    #[param(default = -1)]
    min_crop_size: i32,
    /// The most of a random factor on both sides.
    #[param(default = 1)]
    max_random_scale: f32,
    /// The least of that factor.
    #[param(default = 1)]
    min_random_scale: f32,
    /// The largest share of the image that `random_resized_crop` takes.
    #[param(default = 1)]
    max_random_area: f32,
    /// The smallest such share.
    #[param(default = 1)]
    min_random_area: f32,
    /// The longest that a side may be after scaling and rotating.
    #[param(default = 1e10)]
    max_img_size: f32,
    /// The shortest that a side may be after scaling and rotating.
    #[param(default = 0)]
    min_img_size: f32,
    /// Multiplies the brightness by a random number within this of 1.
    #[param(default = 0)]
    brightness: f32,
    /// Multiplies the contrast by a random number within this of 1.
    #[param(default = 0)]
    contrast: f32,
    /// Multiplies the saturation by a random number within this of 1.
    #[param(default = 0)]
    saturation: f32,
    /// The standard deviation of AlexNet's lighting noise.
    #[param(default = 0)]
    pca_noise: f32,
    /// Adds a random number within this of 0 to the hue, which runs to 180.
    #[param(default = 0)]
    random_h: i32,
    /// Adds a random number within this of 0 to the saturation, which runs to 255.
    #[param(default = 0)]
    random_s: i32,
    /// Adds a random number within this of 0 to the lightness, which runs to 255.
    #[param(default = 0)]
    random_l: i32,
    /// If it is positive, rotates by this many degrees, in place of `max_rotate_angle`.
    #[param(default = -1)]
    rotate: i32,
    /// The grey of what a warp or `pad` uncovers.
    #[param(default = 255)]
    fill_value: i32,
    #[param(flatten)]
    _shape: ShapeParam,
    #[param(flatten)]
    method: Method,
    /// Adds a border of this width before cropping.
    #[param(default = 0)]
    pad: i32,
    #[param(flatten)]
    angles: RotateList,
}

/// `rotate_list="0,90"` rotates by one of those angles. MXNet does not list it.
struct RotateList(Vec<i32>);

impl Params for RotateList {
    fn parse(attrs: &mut Attrs) -> Result<Self> {
        let text: String = attrs.parse("rotate_list", Some(""))?;
        let angles = text.trim_matches(['(', ')', '[', ']', ' ']).split_terminator(',');
        let angles = angles.map(|angle| angle.trim().parse().ok()).collect::<Option<_>>();
        angles.map(Self).ok_or_else(|| error!("rotate_list must be integers, not '{text}'"))
    }

    fn describe(_: &mut Vec<ParamInfo>) {}
}

impl Augmentation {
    pub fn check(&self) -> Result<()> {
        let (least, most) = (self.min_crop_size, self.max_crop_size);
        ensure!(
            !self.crops_squares() || (1..=most).contains(&least),
            "min_crop_size is {least}, but must be from 1 to max_crop_size, which is {most}"
        );
        if self.random_resized_crop {
            ensure!(
                !(self.scales() || self.crops_squares() || self.rand_crop),
                "random_resized_crop conflicts with min_random_scale, max_random_scale, \
                 min_crop_size, max_crop_size and rand_crop"
            );
            let (least, most) = self.aspect_ratios();
            ensure!(
                0.0 < least && least <= most,
                "min_aspect_ratio and max_aspect_ratio give ratios from {least} to {most}"
            );
            ensure!(
                self.min_random_area <= self.max_random_area,
                "min_random_area must not exceed max_random_area"
            );
        }
        self.method.check()
    }

    fn aspect_ratios(&self) -> (f32, f32) {
        let most = self.max_aspect_ratio;
        self.min_aspect_ratio.map_or((1.0 - most, 1.0 + most), |least| (least, most))
    }

    fn scales(&self) -> bool {
        (self.min_random_scale, self.max_random_scale) != (1.0, 1.0)
    }

    fn crops_squares(&self) -> bool {
        (self.min_crop_size, self.max_crop_size) != (-1, -1)
    }

    pub fn apply(&self, canvas: &mut Canvas, size: Size, twister: &mut Twister) -> Result<()> {
        self.resize.apply(canvas, &self.method, twister)?;
        self.warp(canvas, twister)?;
        if let Ok(pad @ 1..) = usize::try_from(self.pad) {
            let Size { width, height } = canvas.size();
            let padded = Size::new(width + 2 * pad, height + 2 * pad);
            canvas.pad(Size::new(pad, pad), padded, self.fill_value)?;
        }
        if let Some(part) = self.part_to_resize(canvas.size(), twister)? {
            canvas.crop(part);
            self.method.resize(canvas, size, twister)?;
        } else {
            self.enlarge_to_cover(canvas, size, twister)?;
            canvas.crop(place(size, canvas.size(), self.rand_crop, twister));
        }
        self.recolour(canvas, twister)
    }

    fn warp(&self, canvas: &mut Canvas, twister: &mut Twister) -> Result<()> {
        let (least, most) =
            if self.random_resized_crop { (1.0, 1.0) } else { self.aspect_ratios() };
        let rotates = self.max_rotate_angle > 0 || self.rotate > 0 || !self.angles.0.is_empty();
        let distorts = self.max_shear_ratio > 0.0 || self.scales() || (least, most) != (1.0, 1.0);
        if !rotates && !distorts && (self.min_img_size, self.max_img_size) == (0.0, UNLIMITED) {
            return Ok(());
        }
        let shear = twister.between(-self.max_shear_ratio, self.max_shear_ratio);
        let reach = self.max_rotate_angle.max(0);
        let drawn = twister.below(2 * reach as usize + 1) as f64 - f64::from(reach);
        let degrees = match &self.angles.0[..] {
            [] if self.rotate > 0 => self.rotate.into(),
            [] => drawn,
            angles => angles[twister.below(angles.len())].into(),
        };
        let (sine, cosine) = f64::to_radians(degrees).sin_cos();
        let (sine, cosine) = (sine as f32, cosine as f32);
        let [scale, ratio] =
            [(self.min_random_scale, self.max_random_scale), (least, most)].map(|(low, high)| {
                if self.random_resized_crop { 1.0 } else { twister.between(low, high) }
            });
        let across = 2.0 * scale / (1.0 + ratio);
        let down = ratio * across;
        let linear = [
            [across * cosine - shear * sine * down, across * sine + shear * cosine * down],
            [-sine * down, cosine * down],
        ];
        let from = canvas.size();
        let sides = [from.width as f32, from.height as f32];
        let new_sides =
            sides.map(|side| (scale * side).min(self.max_img_size).max(self.min_img_size));
        // The centre stays the centre.
        let matrix = [0, 1].map(|axis| {
            let [by_x, by_y] = linear[axis];
            [by_x, by_y, (new_sides[axis] - (by_x * sides[0] + by_y * sides[1])) / 2.0]
                .map(f64::from)
        });
        let size = Size::new(new_sides[0] as usize, new_sides[1] as usize);
        canvas.warp(matrix, size, self.method.choose(from, size, twister), self.fill_value)
    }

    /// None if the crop is to have the size of an example.
    fn part_to_resize(&self, whole: Size, twister: &mut Twister) -> Result<Option<Rect>> {
        if self.crops_squares() {
            let (least, most) = (self.min_crop_size as usize, self.max_crop_size as usize);
            let fits = whole.covers(Size::new(most, most));
            ensure!(fits, "it has {whole} pixels, too few for a max_crop_size of {most}");
            let side = least + twister.below(most - least + 1);
            return Ok(Some(place(Size::new(side, side), whole, self.rand_crop, twister)));
        }
        let (areas, ratios) = ((self.min_random_area, self.max_random_area), self.aspect_ratios());
        if !self.random_resized_crop || [areas, ratios] == [(1.0, 1.0); 2] {
            return Ok(None);
        }
        Ok((0..CROP_TRIALS).find_map(|_| {
            let area = whole.area() as f32 * twister.between(areas.0, areas.1);
            let ratio = twister.between(ratios.0, ratios.1);
            let [a, b] = [area * ratio, area / ratio].map(|square| square.sqrt().round() as usize);
            let size = if twister.unit::<f32>() <= 0.5 { Size::new(a, b) } else { Size::new(b, a) };
            (size.area() > 0 && whole.covers(size)).then(|| place(size, whole, true, twister))
        }))
    }

    fn enlarge_to_cover(
        &self,
        canvas: &mut Canvas,
        size: Size,
        twister: &mut Twister,
    ) -> Result<()> {
        let mode = self.method.choose(canvas.size(), size, twister);
        let scaled = |side: usize, from: usize, to: usize| {
            ((to as f32 / from as f32 * side as f32) as usize).max(side)
        };
        let Size { width, height } = canvas.size();
        if height < size.height {
            canvas.resize(Size::new(scaled(width, height, size.height), size.height), mode)?;
        }
        let Size { width, height } = canvas.size();
        if width < size.width {
            canvas.resize(Size::new(size.width, scaled(height, width, size.width)), mode)?;
        }
        Ok(())
    }

    fn recolour(&self, canvas: &mut Canvas, twister: &mut Twister) -> Result<()> {
        type Jitter = fn(f32, &mut Canvas) -> Result<Change>;
        let jitters: [(f32, Jitter); 3] = [
            (self.brightness, |gain, _| Ok(Change::brightness(gain))),
            (self.contrast, |gain, canvas| Ok(Change::contrast(gain, canvas.mean_luma()?))),
            (self.saturation, |gain, _| Ok(Change::saturation(gain))),
        ];
        if jitters.iter().any(|&(reach, _)| reach > 0.0) {
            let mut drawn = jitters
                .map(|(reach, jitter)| (reach, 1.0 + twister.between(-reach, reach), jitter));
            twister.shuffle(&mut drawn);
            for (_, gain, jitter) in drawn.into_iter().filter(|&(reach, ..)| reach > 0.0) {
                let change = jitter(gain, canvas)?;
                canvas.recolour(change)?;
            }
        }
        let reaches = [self.random_h, self.random_s, self.random_l];
        if reaches != [0; 3] {
            // Two draws make the extremes rarer, as in MXNet.
            let [hue, saturation, lightness] = reaches.map(|reach| {
                let share = (twister.unit::<f32>() + 4.0 * twister.unit::<f32>()) / 5.0;
                (share * reach as f32 * 2.0 - reach as f32).trunc()
            });
            canvas.recolour(Change::HlsSteps([hue, lightness, saturation]))?;
        }
        if self.pca_noise > 0.0 {
            let mut steps = [self.pca_noise; 3];
            steps.iter_mut().zip(twister.normals::<f32>()).for_each(|(step, draw)| *step *= draw);
            canvas.recolour(Change::lighting(steps))?;
        }
        Ok(())
    }
}

/// A rectangle of this size within `whole`.
fn place(size: Size, whole: Size, at_random: bool, twister: &mut Twister) -> Rect {
    let mut offset = |slack: usize| if at_random { twister.below(slack + 1) } else { slack / 2 };
    Rect { y: offset(whole.height - size.height), x: offset(whole.width - size.width), size }
}
