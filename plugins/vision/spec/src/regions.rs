use remx_sdk::prelude::*;

/// The most bins along an axis.
pub const MOST_BINS: i32 = 4096;

#[derive(Params)]
pub struct Grid {
    /// The height and width of the result.
    #[param(min = 1, max = MOST_BINS)]
    pub pooled_size: Vec<usize>,
    /// The size of the data relative to the image in which the regions are given.
    #[param(min = 0)]
    pub spatial_scale: f32,
}

impl Grid {
    pub fn bins(&self) -> Result<[usize; 2]> {
        let count = self.pooled_size.len();
        self.pooled_size[..]
            .try_into()
            .map_err(|_| error!("pooled_size must have 2 numbers, not {count}"))
    }
}

#[derive(Params)]
pub struct Align {
    #[param(flatten)]
    pub grid: Grid,
    /// The number of samples along each axis of a bin. By default there is about one for each pixel.
    #[param(default = -1)]
    pub sample_ratio: i32,
    /// Gives each bin a channel of its own, so that the output has fewer channels.
    #[param(default = false)]
    pub position_sensitive: bool,
    /// Takes a pixel's centre to be at 0.5, and lets a region be smaller than a pixel.
    #[param(default = false)]
    pub aligned: bool,
}
