//! The first page of a TIFF file.

use std::io::Cursor;

use oxiarc_tiff::{
    Decoder, ExtraSamples, ImageInfo, Limits, PhotometricInterpretation as Photometric, Samples,
    Warning, colour,
};
use remx_sdk::{Result, bail};

use super::orientation::{turn_upright, upright_size};
use super::{Opened, map_pixels};
use crate::{Image, MAX_PIXELS, Size};

pub fn open(bytes: &[u8]) -> Result<Opened<'_>> {
    let limits = Limits::default()
        .with_max_image_bytes(8 * MAX_PIXELS)
        .with_decoding_buffer_size(8 * MAX_PIXELS)
        .with_intermediate_buffer_size(8 * MAX_PIXELS)
        .with_ifd_value_size(bytes.len());
    let mut decoder = Decoder::new(Cursor::new(bytes))?.with_limits(limits);
    let info = decoder.info()?.clone();
    let stored = Size::new(info.width as usize, info.height as usize);
    let orientation = info.orientation.to_u16().try_into().unwrap_or(1);
    let decode = move || {
        let (about_header, samples) = (decoder.warnings().len(), decoder.read_image()?);
        // The library only warns of a last strip that is too short, and leaves its pixels black.
        if let Some(Warning::SpecViolation { message }) = decoder.warnings().get(about_header) {
            bail!("it is cut short: {message}");
        }
        turn_upright(to_image(&info, stored, samples)?, orientation)
    };
    Ok(Opened { size: upright_size(stored, orientation), decode: Box::new(decode) })
}

fn to_image(info: &ImageInfo, size: Size, samples: Samples) -> Result<Image> {
    let (channels, bits) = (usize::from(info.samples_per_pixel), info.uniform_bit_depth());
    let is_plain = matches!(
        (info.photometric, channels),
        (Photometric::BlackIsZero, 1 | 2) | (Photometric::Rgb, 3 | 4) | (Photometric::Separated, 4)
    );
    let samples = match samples {
        Samples::U8(samples) if is_plain && bits == Some(8) => samples,
        Samples::U16(wide) if is_plain && bits == Some(16) => {
            wide.iter().map(|sample| (sample >> 8) as u8).collect()
        }
        Samples::U8(_) | Samples::U16(_) => {
            let image = Image { size, channels: 4, samples: colour::to_rgba8(info, &samples)? };
            let has_alpha = !info.extra_samples.is_empty();
            return if has_alpha {
                Ok(image)
            } else {
                map_pixels(&image, |[r, g, b, _]| [r, g, b])
            };
        }
        _ => bail!("its samples are not unsigned integers of up to 16 bits"),
    };
    let image = Image { size, channels, samples };
    let has_straight_alpha = info.extra_samples == [ExtraSamples::UnassociatedAlpha];
    match (info.photometric, channels, bits) {
        (Photometric::Separated, ..) => map_pixels(&image, from_inks),
        (_, 4, Some(8)) if has_straight_alpha => map_pixels(&image, over_black),
        _ => Ok(image),
    }
}

/// libtiff multiplies the colours by the alpha.
fn over_black([red, green, blue, alpha]: [u8; 4]) -> [u8; 4] {
    let dimmed = |sample: u8| ((u32::from(sample) * u32::from(alpha) + 127) / 255) as u8;
    [dimmed(red), dimmed(green), dimmed(blue), alpha]
}

fn from_inks([cyan, magenta, yellow, black]: [u8; 4]) -> [u8; 3] {
    [cyan, magenta, yellow].map(|ink| (u32::from(!ink) * u32::from(!black) / 255) as u8)
}
