//! PNG, BMP, PNM and WebP.

use std::io::Cursor;

use image::ImageDecoder;
use image::codecs::{bmp::BmpDecoder, pnm::PnmDecoder};
use remx_sdk::Result;

use super::{Channels, Opened};
use crate::{Image, Size};

pub fn open_png(bytes: &[u8], wanted: Channels) -> Result<Opened<'_>> {
    let mut decoder = png::Decoder::new(Cursor::new(bytes));
    decoder.set_transformations(png::Transformations::EXPAND);
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let mut reader = decoder.read_info()?;
    let size = Size::new(reader.info().width as usize, reader.info().height as usize);
    let decode = move || {
        let (colour, depth) = reader.output_color_type();
        let (channels, is_wide) = (colour.samples(), depth == png::BitDepth::Sixteen);
        let mut image = Image::black(size, channels << u8::from(is_wide))?;
        reader.next_frame(&mut image.samples)?;
        if wanted == Channels::Grey && channels >= 3 {
            let pixels = image.samples.chunks_exact(image.channels);
            let samples = pixels.map(|pixel| png_grey(pixel, is_wide)).collect();
            image = Image { size, channels: 1, samples };
        } else if is_wide {
            image =
                Image { size, channels, samples: image.samples.into_iter().step_by(2).collect() };
        }
        Ok(image)
    };
    Ok(Opened { size, decode: Box::new(decode) })
}

/// libpng's grey: it rounds samples of 16 bits, but truncates those of 8.
fn png_grey(pixel: &[u8], is_wide: bool) -> u8 {
    let mix = |[red, green, blue]: [u32; 3]| 9797 * red + 19234 * green + 3737 * blue;
    if is_wide {
        let sample = |at: usize| u16::from_be_bytes([pixel[at], pixel[at + 1]]).into();
        ((mix([0, 2, 4].map(sample)) + (1 << 14)) >> 23) as u8
    } else {
        (mix([0, 1, 2].map(|at| pixel[at].into())) >> 15) as u8
    }
}

pub fn open_bmp(bytes: &[u8]) -> Result<Opened<'_>> {
    Ok(opened(BmpDecoder::new(Cursor::new(bytes))?))
}

pub fn open_pnm(bytes: &[u8]) -> Result<Opened<'_>> {
    Ok(opened(PnmDecoder::new(bytes)?))
}

fn opened<'a>(decoder: impl ImageDecoder + 'a) -> Opened<'a> {
    let ((width, height), colours) = (decoder.dimensions(), decoder.color_type());
    let size = Size::new(width as usize, height as usize);
    let decode = move || {
        let mut image = Image::black(size, colours.bytes_per_pixel().into())?;
        decoder.read_image(&mut image.samples)?;
        if colours.bytes_per_pixel() > colours.channel_count() {
            let wide = image.samples.as_chunks().0.iter();
            let samples = wide.map(|&bytes| (u16::from_ne_bytes(bytes) >> 8) as u8).collect();
            image = Image { size, channels: colours.channel_count().into(), samples };
        }
        Ok(image)
    };
    Opened { size, decode: Box::new(decode) }
}

pub fn open_webp(bytes: &[u8]) -> Result<Opened<'_>> {
    let mut decoder = image_webp::WebPDecoder::new(Cursor::new(bytes))?;
    let (width, height) = decoder.dimensions();
    let size = Size::new(width as usize, height as usize);
    let decode = move || {
        let mut image = Image::black(size, if decoder.has_alpha() { 4 } else { 3 })?;
        decoder.read_image(&mut image.samples)?;
        Ok(image)
    };
    Ok(Opened { size, decode: Box::new(decode) })
}
