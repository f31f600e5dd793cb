//! The last step: pixels become the planes of an example.

use remx_pixels::{Size, View, round_to_byte, vectorized};
use remx_sdk::{DType, Twister};

use crate::buffer::Slot;

pub enum Mean {
    Levels([f32; 4]),
    /// Planes of this size, which covers an example.
    Image(Vec<f32>, Size),
}

/// `((pixel - mean) * contrast + illumination) * scale / deviation`.
pub struct Normalization {
    pub mean: Mean,
    pub deviations: [f32; 4],
    pub scale: f32,
    /// The contrast is drawn within the first of 1, and the illumination within the second of 0.
    /// MXNet draws them even if these are 0, unless it has no use for them.
    pub lighting: Option<[f32; 2]>,
    pub mirrors: bool,
    pub mirrors_at_random: bool,
}

/// What has been drawn for one example.
#[derive(Clone, Copy)]
pub struct Drawn {
    is_mirrored: bool,
    gain: f32,
    bias: f32,
}

impl Default for Normalization {
    fn default() -> Self {
        let (mean, deviations) = (Mean::Levels([0.0; 4]), [1.0; 4]);
        Self {
            mean,
            deviations,
            scale: 1.0,
            lighting: None,
            mirrors: false,
            mirrors_at_random: false,
        }
    }
}

impl Normalization {
    /// What an integer type can take: uint8 only mirrors, and int8 also subtracts a whole mean.
    pub fn restricted_to(self, dtype: DType) -> Self {
        let mean = match (dtype, self.mean) {
            (DType::U8, _) => Mean::Levels([0.0; 4]),
            (DType::I8, Mean::Levels(levels)) => Mean::Levels(levels.map(f32::round)),
            (DType::I8, Mean::Image(planes, size)) => {
                Mean::Image(planes.into_iter().map(f32::round).collect(), size)
            }
            (_, mean) => return Self { mean, ..self },
        };
        let Self { mirrors, mirrors_at_random, .. } = self;
        let lighting = (dtype == DType::I8).then_some([0.0; 2]);
        Self { mean, lighting, mirrors, mirrors_at_random, ..Self::default() }
    }

    pub fn draw(&self, twister: &mut Twister) -> Drawn {
        let is_mirrored = self.mirrors_at_random && twister.chance(0.5) || self.mirrors;
        let draw = |reaches: [f32; 2]| reaches.map(|reach| twister.between(-reach, reach));
        let [contrast, illumination] = self.lighting.map_or([0.0; 2], draw);
        Drawn { is_mirrored, gain: (1.0 + contrast) * self.scale, bias: illumination * self.scale }
    }

    pub fn write(&self, image: View, drawn: Drawn, out: Slot) {
        match out.dtype {
            DType::F32 => self.planes(image, drawn, bytemuck::cast_slice_mut(out.bytes), |x| x),
            DType::U8 => self.planes(image, drawn, out.bytes, round_to_byte),
            DType::I8 => self.planes(image, drawn, out.bytes, |x| round_to_byte(x + 128.0) ^ 128),
            _ => {
                let mut values = vec![0.0; image.size.area() * image.channels];
                self.planes(image, drawn, &mut values, |x| x);
                out.fill(&values);
            }
        }
    }

    fn planes<T>(&self, image: View, drawn: Drawn, out: &mut [T], store: impl Fn(f32) -> T) {
        let Drawn { is_mirrored, gain, bias } = drawn;
        let Size { width, height } = image.size;
        let level_rows;
        let (means, plane_stride, row_stride) = match &self.mean {
            Mean::Image(planes, size) => (planes, size.area(), size.width),
            Mean::Levels(levels) => {
                level_rows = levels.map(|level| vec![level; width]).concat();
                (&level_rows, width, 0)
            }
        };
        let mut row = vec![0; width * image.channels];
        for y in 0..height {
            image.split_row(y, &mut row);
            for (channel, pixels) in row.chunks_exact(width).enumerate() {
                let out = &mut out[(channel * height + y) * width..][..width];
                let means = &means[channel * plane_stride + y * row_stride..];
                let (gain, bias) =
                    (gain / self.deviations[channel], bias / self.deviations[channel]);
                let store = &store;
                vectorized(
                    #[inline(always)]
                    move || {
                        for ((out, &pixel), mean) in out.iter_mut().zip(pixels).zip(means) {
                            *out = store((f32::from(pixel) - mean) * gain + bias);
                        }
                        if is_mirrored {
                            out.reverse();
                        }
                    },
                );
            }
        }
    }
}
