//! What lies outside an image.

use remx_sdk::{Result, bail};

use crate::{Size, View};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Border {
    Constant,
    /// `aaa|abc|ccc`
    Replicate,
    /// `cba|abc|cba`
    Reflect,
    /// `abc|abc|abc`
    Wrap,
    /// `cb|abc|ba`
    ReflectInside,
}

impl Border {
    /// By OpenCV's `BORDER_` numbers.
    pub fn from_code(code: i32) -> Result<Self> {
        /// It only matters to views of larger images.
        const ISOLATED: i32 = 16;
        Ok(match code & !ISOLATED {
            0 => Self::Constant,
            1 => Self::Replicate,
            2 => Self::Reflect,
            3 => Self::Wrap,
            4 => Self::ReflectInside,
            _ => bail!("{code} is not a kind of border; use 0 to 4"),
        })
    }

    /// The place in the image that `position` shows. None for the constant.
    fn source(self, position: isize, length: usize) -> Option<usize> {
        let within = |period: usize| position.rem_euclid(period.max(1) as isize) as usize;
        let last = length.checked_sub(1)?;
        match self {
            Self::Constant => usize::try_from(position).ok().filter(|&place| place < length),
            Self::Replicate => Some(position.clamp(0, last as isize) as usize),
            Self::Wrap => Some(within(length)),
            Self::Reflect => Some(within(2 * length).min(2 * length - 1 - within(2 * length))),
            Self::ReflectInside => Some(within(2 * last).min(2 * last - within(2 * last))),
        }
    }

    /// Fills `out`, which is `width` pixels wide, with `image` after the top left `margin` and the
    /// border around it. `constant` is one pixel.
    pub fn surround<T: Copy>(
        self,
        image: View<T>,
        margin: Size,
        constant: &[T],
        width: usize,
        out: &mut [T],
    ) {
        let (channels, size) = (image.channels, image.size);
        let constant_row = constant.repeat(width);
        let inside = margin.width * channels..(margin.width + size.width) * channels;
        let column = |x: usize| self.source(x as isize - margin.width as isize, size.width);
        let outside = (0..margin.width).chain(margin.width + size.width..width);
        let repeated: Vec<_> = outside.filter_map(|x| Some((x, column(x)?))).collect();
        for (y, out) in out.chunks_exact_mut(width * channels).enumerate() {
            let Some(y) = self.source(y as isize - margin.height as isize, size.height) else {
                out.copy_from_slice(&constant_row);
                continue;
            };
            let row = image.row(y);
            out[..inside.start].copy_from_slice(&constant_row[..inside.start]);
            out[inside.clone()].copy_from_slice(row);
            out[inside.end..].copy_from_slice(&constant_row[inside.end..]);
            for (to, from) in &repeated {
                out[to * channels..][..channels]
                    .copy_from_slice(&row[from * channels..][..channels]);
            }
        }
    }
}
