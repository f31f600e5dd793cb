//! JPEG, through a port of the library that stock MXNet uses, which gives the same pixels.

use libjpeg_turbo_rs::{ColorSpace, Decoder, PixelFormat};
use remx_sdk::{Result, ensure};

use super::{Channels, Opened, map_pixels};
use crate::{Image, Interpolation, Resampling, Size, View};

pub fn open(bytes: &[u8], wanted: Channels, upright: bool) -> Result<Opened<'_>> {
    let mut decoder = Decoder::new(bytes)?;
    let header = decoder.header();
    let (width, height) = (header.width(), header.height());
    let format = match (header.components.len(), wanted) {
        (4, _) => PixelFormat::Cmyk,
        (1, _) | (_, Channels::Grey) => PixelFormat::Grayscale,
        _ => PixelFormat::Rgb,
    };
    decoder.set_output_format(format);
    let orientation = decoder.exif_orientation().filter(|_| upright).unwrap_or(1);
    let is_sideways = (5..=8).contains(&orientation);
    let size = if is_sideways { Size::new(height, width) } else { Size::new(width, height) };
    let decode = move || {
        let decoded = match format {
            PixelFormat::Cmyk if !has_usual_sampling(&decoder) => decode_ink_by_ink(decoder)?,
            _ => {
                let decoded = decoder.decode_image()?;
                let channels = decoded.pixel_format.bytes_per_pixel();
                Image { size: Size::new(width, height), channels, samples: decoded.data }
            }
        };
        let image = turn_upright(decoded, orientation)?;
        if format == PixelFormat::Cmyk { map_pixels(&image, from_inks) } else { Ok(image) }
    };
    Ok(Opened { size, decode: Box::new(decode) })
}

/// How densely each component is sampled.
fn samplings(decoder: &Decoder) -> Vec<Size> {
    let components = decoder.header().components.iter();
    components
        .map(|c| Size::new(c.horizontal_sampling.into(), c.vertical_sampling.into()))
        .collect()
}

/// The only layouts of four components that the library assembles correctly.
fn has_usual_sampling(decoder: &Decoder) -> bool {
    matches!(samplings(decoder)[..], [a, b, c, d] if a == d && b == c && a.covers(b))
}

fn decode_ink_by_ink(decoder: Decoder) -> Result<Image> {
    let is_inks = decoder.jpeg_color_space() == ColorSpace::Cmyk;
    ensure!(is_inks, "this subsampling of YCCK is not supported");
    let (samplings, raw) = (samplings(&decoder), decoder.decode_raw()?);
    let mut image = Image::black(Size::new(raw.width, raw.height), samplings.len())?;
    let widest = samplings.iter().fold(1, |most, sampling| sampling.width.max(most));
    let tallest = samplings.iter().fold(1, |most, sampling| sampling.height.max(most));
    for (ink, sampling) in samplings.iter().enumerate() {
        let (across, down) = (widest / sampling.width, tallest / sampling.height);
        let is_whole = (across * sampling.width, down * sampling.height) == (widest, tallest);
        ensure!(is_whole, "fractional subsampling is not supported");
        let from = Size::new(raw.width.div_ceil(across), raw.height.div_ceil(down));
        let to = Size::new(from.width * across, from.height * down);
        let stored = Size::new(raw.plane_widths[ink], raw.plane_heights[ink]);
        let plane = Resampling::new::<u8>(from, to, Interpolation::Linear, image.size.into())?
            .to_image(View::new(&raw.planes[ink], stored, 1).crop(from.into()))?;
        let samples = image.samples[ink..].iter_mut().step_by(image.channels);
        samples.zip(plane.samples).for_each(|(to, from)| *to = from);
    }
    Ok(image)
}

/// `orientation` is EXIF's, from 1 to 8.
fn turn_upright(image: Image, orientation: u8) -> Result<Image> {
    if !(2..=8).contains(&orientation) {
        return Ok(image);
    }
    let (Size { width, height }, channels) = (image.size, image.channels);
    let is_sideways = orientation >= 5;
    let size = if is_sideways { Size::new(height, width) } else { image.size };
    let mut upright = Image::black(size, channels)?;
    for (row, out) in upright.rows_mut().enumerate() {
        for (column, out) in out.chunks_exact_mut(channels).enumerate() {
            let (x, y) = if is_sideways { (row, column) } else { (column, row) };
            let x = if matches!(orientation, 2 | 3 | 7 | 8) { width - 1 - x } else { x };
            let y = if matches!(orientation, 3 | 4 | 6 | 7) { height - 1 - y } else { y };
            out.copy_from_slice(&image.samples[(y * width + x) * channels..][..channels]);
        }
    }
    Ok(upright)
}

/// Adobe stores each ink inverted.
fn from_inks([cyan, magenta, yellow, black]: [u8; 4]) -> [u8; 3] {
    [cyan, magenta, yellow].map(|ink| black - ((u32::from(!ink) * u32::from(black)) >> 8) as u8)
}
