//! Image files. Each format is opened in two steps, so that its size is checked before any pixel is.

mod formats;
mod jpeg;
mod orientation;
mod tiff;

use remx_sdk::{Result, bail, ensure, warn};

use crate::{Image, Size};

/// The channels that a caller wants.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Channels {
    Grey = 1,
    /// An alpha channel is dropped.
    Rgb = 3,
    /// The file must have an alpha channel.
    Rgba = 4,
}

/// A format's decoder, with the header read. It may give one to four channels.
struct Opened<'a> {
    size: Size,
    decode: Box<dyn FnOnce() -> Result<Image> + 'a>,
}

/// An image file whose header has been read.
pub struct Encoded<'a> {
    format: &'static str,
    opened: Opened<'a>,
    channels: Channels,
    is_cut_short: bool,
}

impl<'a> Encoded<'a> {
    /// `upright` applies a JPEG's EXIF orientation. A TIFF's is always applied, as in MXNet.
    pub fn open(bytes: &'a [u8], channels: Channels, upright: bool) -> Result<Self> {
        let mut is_cut_short = false;
        let (format, opened) = match bytes {
            [] => bail!("the image is empty"),
            [0xFF, 0xD8, ..] => {
                is_cut_short = jpeg::is_cut_short(bytes);
                ("JPEG", jpeg::open(bytes, channels, upright, is_cut_short))
            }
            [0x89, b'P', b'N', b'G', ..] => ("PNG", formats::open_png(bytes, channels)),
            [b'B', b'M', ..] => ("BMP", formats::open_bmp(bytes)),
            [b'P', b'1'..=b'7', ..] => ("PNM", formats::open_pnm(bytes)),
            [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => {
                ("TIFF", tiff::open(bytes))
            }
            [b'R', b'I', b'F', b'F', ..] => ("WebP", formats::open_webp(bytes)),
            _ => {
                remx_files::refuse_foreign(bytes)?;
                bail!("it is not a JPEG, PNG, BMP, PNM, TIFF or WebP image")
            }
        };
        let opened = opened.map_err(|error| error.within(format_args!("bad {format} header")))?;
        opened.size.checked()?;
        Ok(Self { format, opened, channels, is_cut_short })
    }

    pub fn size(&self) -> Size {
        self.opened.size
    }

    /// `name` is for a warning.
    pub fn decode(self, name: impl std::fmt::Display) -> Result<Image> {
        let (format, size) = (self.format, self.size());
        let image = (self.opened.decode)()
            .map_err(|error| error.within(format_args!("cannot decode the {format} image")))?;
        ensure!(
            image.size == size && image.samples.len() == size.area() * image.channels,
            "the {format} image does not have the size that its header states"
        );
        if self.is_cut_short {
            warn(&format!("{name}: the JPEG image is cut short, so its last pixels may be wrong"));
        }
        convert(image, self.channels)
    }
}

fn convert(image: Image, wanted: Channels) -> Result<Image> {
    match (image.channels, wanted) {
        (count, _) if count == wanted as usize => Ok(image),
        (2, Channels::Grey) => map_pixels(&image, |[grey, _]| [grey]),
        (3, Channels::Grey) => map_pixels(&image, |rgb| [grey(rgb)]),
        (4, Channels::Grey) => map_pixels(&image, |[r, g, b, _]| [grey([r, g, b])]),
        (1, Channels::Rgb) => map_pixels(&image, |[grey]| [grey; 3]),
        (2, Channels::Rgb) => map_pixels(&image, |[grey, _]| [grey; 3]),
        (4, Channels::Rgb) => map_pixels(&image, |[r, g, b, _]| [r, g, b]),
        (2, Channels::Rgba) => map_pixels(&image, |[grey, alpha]| [grey, grey, grey, alpha]),
        (count, _) => bail!("the image has {count} channels, but {} are needed", wanted as usize),
    }
}

fn map_pixels<const FROM: usize, const TO: usize>(
    image: &Image,
    convert: impl Fn([u8; FROM]) -> [u8; TO],
) -> Result<Image> {
    let mut result = Image::black(image.size, TO)?;
    let pixels = result.samples.as_chunks_mut().0.iter_mut().zip(image.samples.as_chunks().0);
    pixels.for_each(|(to, from)| *to = convert(*from));
    Ok(result)
}

/// BT.601 luma, with 14 binary places.
fn grey(rgb: [u8; 3]) -> u8 {
    let [red, green, blue] = rgb.map(u32::from);
    ((4899 * red + 9617 * green + 1868 * blue + (1 << 13)) >> 14) as u8
}
