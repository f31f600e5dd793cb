//! An image while it is being augmented.

use remx_pixels::colour::{Change, mean_luma};
use remx_pixels::{Border, Image, Interpolation, Rect, Resampling, Size, View};
use remx_pixels::{round_to_byte, warp_affine};
use remx_sdk::Result;

/// A crop costs nothing, and a resize waits, so that it computes only what a later crop keeps.
pub struct Canvas {
    image: Image,
    crop: Rect,
    resize: Option<Resize>,
}

struct Resize {
    size: Size,
    mode: Interpolation,
    crop: Rect,
}

impl From<Image> for Canvas {
    fn from(image: Image) -> Self {
        Self { crop: image.size.into(), image, resize: None }
    }
}

impl Canvas {
    /// One without pixels, which follows only how its size changes.
    pub fn outline(size: Size) -> Self {
        Image { size, channels: 0, samples: Vec::new() }.into()
    }

    fn is_outline(&self) -> bool {
        self.image.channels == 0
    }

    /// Gives an outline this size, and says whether it is one.
    fn outlines(&mut self, size: Size) -> bool {
        if self.is_outline() {
            *self = Self::outline(size);
        }
        self.is_outline()
    }

    pub fn size(&self) -> Size {
        self.resize.as_ref().map_or(self.crop.size, |resize| resize.crop.size)
    }

    pub fn crop(&mut self, rect: Rect) {
        let crop = self.resize.as_mut().map_or(&mut self.crop, |resize| &mut resize.crop);
        *crop = Rect { x: crop.x + rect.x, y: crop.y + rect.y, size: rect.size };
    }

    pub fn resize(&mut self, size: Size, mode: Interpolation) -> Result<()> {
        if size != self.size() && !self.outlines(size) {
            self.view()?;
            self.resize = Some(Resize { size: size.checked()?, mode, crop: size.into() });
        }
        Ok(())
    }

    pub fn view(&mut self) -> Result<View<'_>> {
        if let Some(Resize { size, mode, crop }) = self.resize.take() {
            let plan = Resampling::new::<u8>(self.crop.size, size, mode, crop)?;
            *self = plan.to_image(self.image.view().crop(self.crop))?.into();
        }
        Ok(self.image.view().crop(self.crop))
    }

    fn image(&mut self) -> Result<&mut Image> {
        if self.view()?.size != self.image.size {
            *self = self.view()?.to_image()?.into();
        }
        Ok(&mut self.image)
    }

    /// A grey pixel, which is transparent if it can be.
    fn filling(&self, value: i32) -> Vec<u8> {
        let grey = value.clamp(0, 255) as u8;
        [grey, grey, grey, 0][..self.image.channels].into()
    }

    /// Places the image after the top left `margin` of one of this size.
    pub fn pad(&mut self, margin: Size, size: Size, fill: i32) -> Result<()> {
        if self.outlines(size) {
            return Ok(());
        }
        let (mut padded, fill) = (Image::black(size, self.image.channels)?, self.filling(fill));
        Border::Constant.surround(self.view()?, margin, &fill, size.width, &mut padded.samples);
        *self = padded.into();
        Ok(())
    }

    pub fn warp(
        &mut self,
        matrix: [[f64; 3]; 2],
        size: Size,
        mode: Interpolation,
        fill: i32,
    ) -> Result<()> {
        if self.outlines(size) {
            return Ok(());
        }
        let fill = self.filling(fill);
        *self = warp_affine(self.view()?, matrix, size, mode, &fill)?.into();
        Ok(())
    }

    pub fn mirror(&mut self) -> Result<()> {
        if self.is_outline() {
            return Ok(());
        }
        let mut mirrored = Image::black(self.size(), self.image.channels)?;
        self.view()?.mirror_into(&mut mirrored.samples);
        *self = mirrored.into();
        Ok(())
    }

    pub fn recolour(&mut self, change: Change) -> Result<()> {
        if !self.is_outline() {
            let image = self.image()?;
            change.apply(&mut image.samples, image.channels, round_to_byte);
        }
        Ok(())
    }

    pub fn mean_luma(&mut self) -> Result<f32> {
        if self.is_outline() {
            return Ok(0.0);
        }
        self.image().map(|image| mean_luma(&image.samples, image.channels))
    }
}
