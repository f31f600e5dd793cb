//! The last step: pixels become the planes of an example.

use remx_pixels::{Size, View, round_to_byte, vectorized};
use remx_sdk::{DType, Stream};

use crate::buffer::Slot;
use crate::random::Draw;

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
    /// The contrast is drawn within this of 1.
    pub contrast: f32,
    /// The illumination is drawn within this of 0.
    pub illumination: f32,
    pub mirror_chance: f32,
}

impl Default for Normalization {
    fn default() -> Self {
        let (mean, deviations) = (Mean::Levels([0.0; 4]), [1.0; 4]);
        Self { mean, deviations, scale: 1.0, contrast: 0.0, illumination: 0.0, mirror_chance: 0.0 }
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
        Self { mean, mirror_chance: self.mirror_chance, ..Self::default() }
    }

    pub fn write(&self, image: View, stream: &mut Stream, out: Slot) {
        match out.dtype {
            DType::F32 => self.planes(image, stream, bytemuck::cast_slice_mut(out.bytes), |x| x),
            DType::U8 => self.planes(image, stream, out.bytes, round_to_byte),
            DType::I8 => self.planes(image, stream, out.bytes, |x| round_to_byte(x + 128.0) ^ 128),
            _ => {
                let mut values = vec![0.0; image.size.area() * image.channels];
                self.planes(image, stream, &mut values, |x| x);
                out.fill(&values);
            }
        }
    }

    fn planes<T>(&self, image: View, stream: &mut Stream, out: &mut [T], store: impl Fn(f32) -> T) {
        let is_mirrored = stream.chance(self.mirror_chance);
        let gain = (1.0 + stream.within(self.contrast)) * self.scale;
        let bias = stream.within(self.illumination) * self.scale;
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
