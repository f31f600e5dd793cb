//! The orientation tag of TIFF and EXIF, from 1 to 8.

use remx_sdk::Result;

use crate::{Image, Size};

pub fn upright_size(stored: Size, orientation: u8) -> Size {
    if (5..=8).contains(&orientation) { Size::new(stored.height, stored.width) } else { stored }
}

pub fn turn_upright(image: Image, orientation: u8) -> Result<Image> {
    if !(2..=8).contains(&orientation) {
        return Ok(image);
    }
    let (Size { width, height }, channels) = (image.size, image.channels);
    let is_sideways = orientation >= 5;
    let mut upright = Image::black(upright_size(image.size, orientation), channels)?;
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
