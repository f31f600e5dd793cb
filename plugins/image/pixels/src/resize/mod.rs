//! Resizing, as a pass along each row and then one down the columns.

mod bilinear;
mod interpolation;
mod separable;
mod taps;

use std::ops::Range;

pub use interpolation::Interpolation;
use remx_sdk::{Result, scratch};
pub use separable::Sample;
use taps::{Axis, Taps};

use crate::{Image, Rect, Size, View};

/// The plan of a resize, which serves any number of images.
pub struct Resampling {
    across: Taps,
    down: Taps,
    /// A factor on each result.
    scale: f32,
    method: Method,
}

#[derive(PartialEq)]
enum Method {
    Pick,
    /// Bytes, with two taps on each axis.
    Bilinear,
    Separable,
}

impl Resampling {
    /// For the part `window` of the result. `T` is the type of the samples.
    pub fn new<T: Sample>(from: Size, to: Size, mode: Interpolation, window: Rect) -> Result<Self> {
        let (from, to, Rect { x, y, size }) = (from.checked()?, to.checked()?, window);
        let axes = [
            Axis { from: from.width, to: to.width, window: x..x + size.width },
            Axis { from: from.height, to: to.height, window: y..y + size.height },
        ];
        let plan = |taps: &dyn Fn(&Axis) -> Taps, method| {
            let [across, down] = axes.each_ref().map(taps);
            Self { across, down, scale: 1.0, method }
        };
        // Halving by area is the same as halving linearly, which is faster.
        let halves = axes.iter().all(|axis| axis.from == 2 * axis.to);
        let mode = if halves && mode == Interpolation::Area { Interpolation::Linear } else { mode };
        Ok(match mode {
            _ if mode == Interpolation::Nearest || from == to => plan(&Taps::nearest, Method::Pick),
            Interpolation::Area if axes.iter().all(|axis| axis.from % axis.to == 0) => {
                let scale = 1.0 / (from.area() / to.area()) as f32;
                Self { scale, ..plan(&Taps::blocks, Method::Separable) }
            }
            Interpolation::Area if from.covers(to) => plan(&Taps::covered, Method::Separable),
            _ => {
                let is_bilinear = T::IS_BYTE && mode.support() == 2;
                let method = if is_bilinear { Method::Bilinear } else { Method::Separable };
                let mut plan = plan(&|axis| Taps::filtered(axis, mode), method);
                if T::IS_BYTE {
                    plan.across.round_weights();
                    plan.down.round_weights();
                }
                plan
            }
        })
    }

    /// The size of the window.
    pub fn size(&self) -> Size {
        Size::new(self.across.count(), self.down.count())
    }

    pub fn to_image(&self, source: View) -> Result<Image> {
        let mut image = Image::black(self.size(), source.channels)?;
        self.write_bytes(source, 0, &mut image.samples);
        Ok(image)
    }

    /// Fills `out` with rows of the window, from `first_row` on.
    pub fn write<T: Sample>(&self, source: View<T>, first_row: usize, out: &mut [T]) {
        match self.method {
            Method::Pick => self.pick(source, first_row, out),
            _ => separable::resize(self, source, first_row, out),
        }
    }

    /// As [`Resampling::write`], but faster.
    pub fn write_bytes(&self, source: View, first_row: usize, out: &mut [u8]) {
        match self.method {
            Method::Bilinear => bilinear::resize(self, source, first_row, out),
            _ => self.write(source, first_row, out),
        }
    }

    /// As [`Resampling::write`], for a plan of [`Interpolation::Nearest`] and any type.
    pub fn pick<T: Copy>(&self, source: View<T>, first_row: usize, out: &mut [T]) {
        fn gather<T: Copy, const N: usize>(columns: &[usize], row: &[T], out: &mut [T]) {
            let (pixels, out) = (row.as_chunks::<N>().0, out.as_chunks_mut().0);
            out.iter_mut().zip(columns).for_each(|(out, &x)| *out = pixels[x]);
        }
        let columns: Vec<usize> = scratch::collect(self.across.iter().map(|taps| taps[0].source));
        let rows = self.down.iter().skip(first_row).map(|taps| source.row(taps[0].source));
        for (out, row) in out.chunks_exact_mut(columns.len() * source.channels).zip(rows) {
            match source.channels {
                1 => gather::<T, 1>(&columns, row, out),
                3 => gather::<T, 3>(&columns, row, out),
                count => (out.chunks_mut(count).zip(&columns))
                    .for_each(|(out, x)| out.copy_from_slice(&row[x * count..][..count])),
            }
        }
    }

    /// The transpose: adds each pixel of `resized` to the pixels of `out` that it was made from.
    pub fn spread(&self, resized: View<f64>, out_width: usize, out: &mut [f64]) {
        let channels = resized.channels;
        let mut widened = scratch::filled(0.0, out_width * channels);
        let add = |to: &mut [f64], from: &[f64], weight: f32| {
            to.iter_mut().zip(from).for_each(|(to, from)| *to += from * f64::from(weight));
        };
        for (y, rows) in self.down.iter().enumerate() {
            widened.fill(0.0);
            for (pixel, taps) in resized.row(y).chunks(channels).zip(self.across.iter()) {
                for tap in taps {
                    add(&mut widened[tap.source * channels..], pixel, tap.weight);
                }
            }
            for tap in rows {
                add(&mut out[tap.source * widened.len()..], &widened, tap.weight * self.scale);
            }
        }
    }

    /// The samples of each source row that are read.
    fn source_samples(&self, channels: usize) -> Range<usize> {
        let columns = self.across.sources();
        columns.start * channels..columns.end * channels
    }
}

/// Each pass along a row handles this many channels at once, and writes as many.
const LANES: usize = 4;

/// The source rows that were last resized along their length.
struct RowCache<T> {
    samples: Vec<T>,
    rows: Vec<Option<usize>>,
    stride: usize,
}

impl<T: Copy + Default> RowCache<T> {
    /// It holds any `count` consecutive rows.
    fn new(count: usize, length: usize) -> Self {
        let stride = length + LANES;
        Self {
            samples: scratch::filled(T::default(), count * stride),
            rows: scratch::filled(None, count),
            stride,
        }
    }

    /// The place to write row `y` to, unless it is there already.
    #[inline(always)]
    fn missing(&mut self, y: usize) -> Option<&mut [T]> {
        let slot = y % self.rows.len();
        let is_missing = self.rows[slot].replace(y) != Some(y);
        is_missing.then(|| &mut self.samples[slot * self.stride..][..self.stride])
    }

    #[inline(always)]
    fn row(&self, y: usize) -> &[T] {
        &self.samples[y % self.rows.len() * self.stride..][..self.stride]
    }
}
