//! The parameters that all the image iterators have.

use remx_pixels::{Channels, Interpolation, Size};
use remx_sdk::Twister;
use remx_sdk::prelude::*;

use super::canvas::Canvas;

#[derive(Params)]
pub struct ShapeParam {
    /// The shape of one example: (channels, height, width). There are 1, 3 or 4 channels.
    #[param(min = 1)]
    data_shape: Vec<usize>,
}

impl ShapeParam {
    pub fn parts(&self) -> Result<(Channels, Size)> {
        let shape = Tuple(&self.data_shape);
        let [channels, height, width] = self.data_shape[..] else {
            bail!("data_shape must be (channels, height, width), not {shape}")
        };
        let channels = [Channels::Grey, Channels::Rgb, Channels::Rgba]
            .into_iter()
            .find(|&known| known as usize == channels)
            .ok_or_else(|| error!("data_shape is {shape}, but an image has 1, 3 or 4 channels"))?;
        Ok((channels, Size::new(width, height).checked().map_err(|e| e.within("data_shape"))?))
    }
}

#[derive(Params)]
pub struct ThreadParams {
    /// How many threads decode, at most. With `ctx='cpu'` all the cores do.
    #[param(default = 4, min = 1)]
    pub preprocess_threads: usize,
    #[param(flatten)]
    _verbose: Verbose,
}

/// MXNet lists it up to three times.
#[derive(Params)]
pub struct Verbose {
    /// Has no effect.
    #[param(name = "verbose", default = true)]
    _verbose: bool,
}

#[derive(Params)]
pub struct ChunkParams {
    /// For `shuffle` without an index: reads chunks of this many megabytes in random order, each
    /// shuffled. With 0, chunks of 64 are shuffled but keep their order.
    #[param(default = 0)]
    pub shuffle_chunk_size: u64,
    /// The seed of the chunks' order.
    #[param(default = 0)]
    pub shuffle_chunk_seed: i32,
}

#[derive(Params)]
pub struct ShuffleParams {
    /// Gives each epoch an order of its own.
    #[param(default = false)]
    pub shuffle: bool,
    /// The seed of the order.
    #[param(default = 0)]
    pub seed: i32,
    #[param(flatten)]
    _verbose: Verbose,
}

#[derive(Params)]
pub struct MeanParams {
    /// A file with an image to subtract. If it does not exist, the mean of the data is saved there.
    #[param(default = "")]
    pub mean_img: String,
    /// What is subtracted from the red channel, or from the only one.
    #[param(default = 0)]
    mean_r: f32,
    /// What is subtracted from the green channel.
    #[param(default = 0)]
    mean_g: f32,
    /// What is subtracted from the blue channel.
    #[param(default = 0)]
    mean_b: f32,
    /// What is subtracted from the alpha channel.
    #[param(default = 0)]
    mean_a: f32,
}

impl MeanParams {
    pub fn levels(&self) -> [f32; 4] {
        [self.mean_r, self.mean_g, self.mean_b, self.mean_a]
    }
}

#[derive(Params)]
pub struct FirstResize {
    /// First scales the shorter side to this length. -1 does not.
    #[param(default = -1, min = -1)]
    resize: i32,
}

impl FirstResize {
    pub fn apply(&self, canvas: &mut Canvas, method: &Method, twister: &mut Twister) -> Result<()> {
        let Ok(length) = usize::try_from(self.resize) else { return Ok(()) };
        let size = canvas.size().with_short_side(length);
        method.resize(canvas, size, twister).map_err(|error| error.within("resize"))
    }
}

#[derive(Params)]
pub struct Method {
    /// 0 nearest, 1 linear, 2 cubic, 3 area, 4 Lanczos, 9 by the change of size, 10 any at random.
    #[param(default = 1)]
    inter_method: i32,
}

impl Method {
    pub fn check(&self) -> Result<()> {
        let code = self.inter_method;
        ensure!(matches!(code, 0..=4 | 9 | 10), "inter_method must be 0 to 4, 9 or 10, not {code}");
        Ok(())
    }

    pub fn choose(&self, from: Size, to: Size, twister: &mut Twister) -> Interpolation {
        match self.inter_method {
            9 if to.width > from.width && to.height > from.height => Interpolation::Cubic,
            9 if to.width < from.width && to.height < from.height => Interpolation::Area,
            9 => Interpolation::Linear,
            10 => Interpolation::ALL[twister.below(Interpolation::ALL.len())],
            code => Interpolation::ALL[code as usize],
        }
    }

    pub fn resize(&self, canvas: &mut Canvas, size: Size, twister: &mut Twister) -> Result<()> {
        canvas.resize(size, self.choose(canvas.size(), size, twister))
    }
}

/// How many times `aug_seq` names the iterator's augmenter.
pub fn augmenter_count(aug_seq: &str, name: &str) -> Result<usize> {
    let names: Vec<&str> = aug_seq.split(',').map(str::trim).filter(|n| !n.is_empty()).collect();
    match names.iter().find(|&&other| other != name) {
        Some(other) => bail!("aug_seq names '{other}', but this iterator's augmenter is '{name}'"),
        None => Ok(names.len()),
    }
}
