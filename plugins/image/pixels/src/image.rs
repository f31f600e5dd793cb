//! Sizes, images and views of them.

use std::fmt;

use remx_sdk::{Result, ensure, error};

use crate::vectorized;

/// The most pixels that an image may have: 16384 by 16384.
pub const MAX_PIXELS: usize = 1 << 28;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    pub width: usize,
    pub height: usize,
}

impl Size {
    pub fn new(width: usize, height: usize) -> Self {
        Self { width, height }
    }

    pub fn area(self) -> usize {
        self.width.saturating_mul(self.height)
    }

    /// Refuses an image that is empty or over the limit.
    pub fn checked(self) -> Result<Self> {
        ensure!(self.area() > 0, "an image of {self} pixels is empty");
        ensure!(
            self.area() <= MAX_PIXELS,
            "an image of {self} pixels is too large; the limit is {MAX_PIXELS} pixels"
        );
        Ok(self)
    }

    pub fn covers(self, other: Self) -> bool {
        self.width >= other.width && self.height >= other.height
    }

    /// The same proportions, with the shorter side that long.
    pub fn with_short_side(self, length: usize) -> Self {
        let short = self.width.min(self.height).max(1);
        let scaled = |side: usize| side.saturating_mul(length) / short;
        Self::new(scaled(self.width), scaled(self.height))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.width, self.height)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rect {
    pub x: usize,
    pub y: usize,
    pub size: Size,
}

impl From<Size> for Rect {
    fn from(size: Size) -> Self {
        Self { x: 0, y: 0, size }
    }
}

#[derive(Clone)]
pub struct Image {
    pub size: Size,
    pub channels: usize,
    pub samples: Vec<u8>,
}

impl Image {
    pub fn black(size: Size, channels: usize) -> Result<Self> {
        let samples = bytemuck::try_zeroed_vec(size.checked()?.area() * channels)
            .map_err(|()| error!("out of memory for an image of {size} pixels"))?;
        Ok(Self { size, channels, samples })
    }

    pub fn view(&self) -> View<'_> {
        View::new(&self.samples, self.size, self.channels)
    }

    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut [u8]> {
        self.samples.chunks_exact_mut(self.size.width * self.channels)
    }
}

/// A rectangle of an image's pixels.
#[derive(Clone, Copy)]
pub struct View<'a, T = u8> {
    samples: &'a [T],
    stride: usize,
    pub size: Size,
    pub channels: usize,
}

impl<'a, T: Copy> View<'a, T> {
    pub fn new(samples: &'a [T], size: Size, channels: usize) -> Self {
        Self { samples, stride: size.width * channels, size, channels }
    }

    #[inline]
    pub fn row(&self, y: usize) -> &'a [T] {
        &self.samples[y * self.stride..][..self.size.width * self.channels]
    }

    pub fn crop(&self, rect: Rect) -> Self {
        let corner = Size::new(rect.x + rect.size.width, rect.y + rect.size.height);
        assert!(self.size.covers(corner), "a crop lies inside its image");
        let samples = &self.samples[rect.y * self.stride + rect.x * self.channels..];
        Self { samples, size: rect.size, ..*self }
    }

    /// Writes row `y` as one run of samples for each channel.
    pub fn split_row(&self, y: usize, out: &mut [T]) {
        let (row, width) = (self.row(y), self.size.width);
        match self.channels {
            1 => out.copy_from_slice(row),
            3 => {
                let (red, rest) = out.split_at_mut(width);
                let (green, blue) = rest.split_at_mut(width);
                let targets = red.iter_mut().zip(green).zip(blue);
                vectorized(
                    #[inline(always)]
                    || {
                        for (((red, green), blue), pixel) in targets.zip(row.as_chunks().0) {
                            [*red, *green, *blue] = *pixel;
                        }
                    },
                );
            }
            count => {
                for (channel, out) in out.chunks_exact_mut(width).enumerate() {
                    out.iter_mut()
                        .zip(row.chunks(count))
                        .for_each(|(to, from)| *to = from[channel]);
                }
            }
        }
    }

    /// Writes the view with left and right swapped.
    pub fn mirror_into(&self, out: &mut [T]) {
        fn reverse<T: Copy, const N: usize>(row: &[T], out: &mut [T]) {
            let pixels = row.as_chunks::<N>().0.iter().rev();
            out.as_chunks_mut().0.iter_mut().zip(pixels).for_each(|(out, pixel)| *out = *pixel);
        }
        for (y, out) in out.chunks_exact_mut(self.size.width * self.channels).enumerate() {
            match self.channels {
                1 => reverse::<T, 1>(self.row(y), out),
                3 => reverse::<T, 3>(self.row(y), out),
                count => (out.chunks_mut(count).zip(self.row(y).rchunks(count)))
                    .for_each(|(out, pixel)| out.copy_from_slice(pixel)),
            }
        }
    }
}

impl View<'_> {
    pub fn to_image(&self) -> Result<Image> {
        let mut image = Image::black(self.size, self.channels)?;
        image.rows_mut().enumerate().for_each(|(y, out)| out.copy_from_slice(self.row(y)));
        Ok(image)
    }
}
