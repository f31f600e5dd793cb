//! The first page of a TIFF file.

use std::io::Cursor;

use remx_sdk::{Result, bail};
use tiff::ColorType;
use tiff::decoder::{Decoder, DecodingResult, Limits};
use tiff::tags::Tag;

use super::{Opened, map_pixels};
use crate::{Image, MAX_PIXELS, Size};

const STRAIGHT_ALPHA: u16 = 2;

pub fn open(bytes: &[u8]) -> Result<Opened<'_>> {
    let mut limits = Limits::default();
    limits.decoding_buffer_size = 8 * MAX_PIXELS;
    let mut decoder = Decoder::new(Cursor::new(bytes))?.with_limits(limits);
    let (width, height) = decoder.dimensions()?;
    let (size, colours) = (Size::new(width as usize, height as usize), decoder.colortype()?);
    let channels = match colours {
        ColorType::Gray(1 | 8 | 16) => 1,
        ColorType::Multiband { bit_depth: 8 | 16, num_samples: 2 } => 2,
        ColorType::RGB(8 | 16) => 3,
        ColorType::RGBA(8 | 16) | ColorType::CMYK(8 | 16) => 4,
        _ => bail!("the colour type {colours:?} is not supported"),
    };
    let extra_samples = decoder.find_tag_unsigned_vec::<u16>(Tag::ExtraSamples)?;
    let has_straight_alpha = extra_samples.is_some_and(|kinds| kinds == [STRAIGHT_ALPHA]);
    let decode = move || {
        let mut decoded = DecodingResult::U8(Vec::new());
        let layout = decoder.read_image_to_buffer(&mut decoded)?;
        let mut samples = match decoded {
            DecodingResult::U8(bits) if colours == ColorType::Gray(1) => unpack(&bits, size.width),
            DecodingResult::U8(samples) => samples,
            DecodingResult::U16(wide) => wide.iter().map(|sample| (sample >> 8) as u8).collect(),
            _ => bail!("its samples are not unsigned integers"),
        };
        if layout.planes > 1 && samples.len() == size.area() * channels {
            let interleaved = |at: usize| samples[at % channels * size.area() + at / channels];
            samples = (0..samples.len()).map(interleaved).collect();
        }
        let image = Image { size, channels, samples };
        match colours {
            ColorType::CMYK(_) => map_pixels(&image, from_inks),
            ColorType::RGBA(8) if has_straight_alpha => map_pixels(&image, over_black),
            _ => Ok(image),
        }
    };
    Ok(Opened { size, decode: Box::new(decode) })
}

fn unpack(bits: &[u8], width: usize) -> Vec<u8> {
    let rows = bits.chunks_exact(width.div_ceil(8));
    rows.flat_map(|row| (0..width).map(|x| (row[x / 8] >> (7 - x % 8) & 1) * 255)).collect()
}

/// libtiff multiplies the colours by the alpha.
fn over_black([red, green, blue, alpha]: [u8; 4]) -> [u8; 4] {
    let dimmed = |sample: u8| ((u32::from(sample) * u32::from(alpha) + 127) / 255) as u8;
    [dimmed(red), dimmed(green), dimmed(blue), alpha]
}

fn from_inks([cyan, magenta, yellow, black]: [u8; 4]) -> [u8; 3] {
    [cyan, magenta, yellow].map(|ink| (u32::from(!ink) * u32::from(!black) / 255) as u8)
}
