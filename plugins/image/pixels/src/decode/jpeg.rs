//! JPEG, through a port of the library that stock MXNet uses, which gives the same pixels.

use libjpeg_turbo_rs::{ColorSpace, DecodeWarning, Decoder, PixelFormat};
use remx_sdk::{Result, bail, ensure};

use super::orientation::{turn_upright, upright_size};
use super::{Channels, Opened, map_pixels};
use crate::{Image, Interpolation, Resampling, Size, View};

const START_OF_SCAN: [u8; 2] = [0xFF, 0xDA];
const END_OF_IMAGE: [u8; 2] = [0xFF, 0xD9];

/// Whether its last scan has no end. The data of a scan can hold neither marker.
pub fn is_cut_short(bytes: &[u8]) -> bool {
    let last = bytes.windows(2).rfind(|pair| *pair == START_OF_SCAN || *pair == END_OF_IMAGE);
    last.is_some_and(|marker| marker == START_OF_SCAN)
}

pub fn open(bytes: &[u8], wanted: Channels, upright: bool, is_cut: bool) -> Result<Opened<'_>> {
    if !is_cut {
        return open_ended(bytes, wanted, upright, false);
    }
    let ended = [bytes, &END_OF_IMAGE].concat();
    let size = open_ended(&ended, wanted, upright, true)?.size;
    let decode = move || (open_ended(&ended, wanted, upright, true)?.decode)();
    Ok(Opened { size, decode: Box::new(decode) })
}

fn open_ended(bytes: &[u8], wanted: Channels, upright: bool, was_cut: bool) -> Result<Opened<'_>> {
    let mut decoder = Decoder::new(bytes)?;
    let header = decoder.header();
    let (width, height) = (header.width(), header.height());
    let format = match (header.components.len(), wanted) {
        (4, _) => PixelFormat::Cmyk,
        (1, _) | (_, Channels::Grey) => PixelFormat::Grayscale,
        _ => PixelFormat::Rgb,
    };
    decoder.set_output_format(format);
    decoder.set_lenient(was_cut);
    let orientation = decoder.exif_orientation().filter(|_| upright).unwrap_or(1);
    let size = upright_size(Size::new(width, height), orientation);
    let decode = move || {
        let decoded = match format {
            PixelFormat::Cmyk if !has_usual_sampling(&decoder) => decode_ink_by_ink(decoder)?,
            _ => {
                let decoded = decoder.decode_image()?;
                check_damage(&decoded.warnings)?;
                let channels = decoded.pixel_format.bytes_per_pixel();
                Image { size: Size::new(width, height), channels, samples: decoded.data }
            }
        };
        let image = turn_upright(decoded, orientation)?;
        if format == PixelFormat::Cmyk { map_pixels(&image, from_inks) } else { Ok(image) }
    };
    Ok(Opened { size, decode: Box::new(decode) })
}

/// The blocks that a file lacks at its end are grey. It must not be mostly those.
fn check_damage(warnings: &[DecodeWarning]) -> Result<()> {
    for warning in warnings {
        match *warning {
            DecodeWarning::ExtraneousData { .. } => {}
            DecodeWarning::TruncatedData { decoded_mcus, total_mcus } => ensure!(
                decoded_mcus >= total_mcus / 2,
                "it is cut short after {decoded_mcus} of its {total_mcus} blocks"
            ),
            _ => bail!("{warning}"),
        }
    }
    Ok(())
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
    let (samplings, (raw, warnings)) = (samplings(&decoder), decoder.decode_raw_with_warnings()?);
    check_damage(&warnings)?;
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

/// Adobe stores each ink inverted.
fn from_inks([cyan, magenta, yellow, black]: [u8; 4]) -> [u8; 3] {
    [cyan, magenta, yellow].map(|ink| black - ((u32::from(!ink) * u32::from(black)) >> 8) as u8)
}
