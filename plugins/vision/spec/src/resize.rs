use remx_sdk::prelude::*;

#[derive(Choice, Clone, Copy, PartialEq)]
pub enum ResizeMode {
    Size,
    OddScale,
    Like,
    ToEvenDown,
    ToEvenUp,
    ToOddDown,
    ToOddUp,
}

#[derive(Params)]
pub struct Resize {
    /// The new height, in the mode `size` without `scale_height`.
    #[param(default = 1, min = 1, max = i32::MAX)]
    pub height: usize,
    /// The new width, in the mode `size` without `scale_width`.
    #[param(default = 1, min = 1, max = i32::MAX)]
    pub width: usize,
    /// The factor of the height.
    #[param(min = 0)]
    pub scale_height: Option<f32>,
    /// The factor of the width.
    #[param(min = 0)]
    pub scale_width: Option<f32>,
    /// How the new size is found. `odd_scale` makes an odd length `n` into `(n - 1) * scale + 1`,
    /// `like` takes that input's size, and the others move each length to an even or an odd one.
    #[param(default = "size")]
    pub mode: ResizeMode,
    /// Makes the centres of the corner pixels coincide. Otherwise the images' edges do.
    #[param(default = true)]
    pub align_corners: bool,
}
