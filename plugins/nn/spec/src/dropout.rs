use remx_sdk::prelude::*;

#[derive(Choice, Clone, Copy, Debug, PartialEq)]
pub enum DropoutMode {
    Training,
    Always,
}

/// One input and one output. It is a composition, so a backend has nothing to override: the input
/// itself when inactive, otherwise an expression of the input and a random mask of bytes.
#[derive(Params, Clone, Debug)]
pub struct Dropout {
    /// The probability that an element is dropped.
    #[param(default = 0.5, min = 0, max = 1)]
    pub p: f32,
    /// Whether to drop only in training, or always.
    #[param(default = "training")]
    pub mode: DropoutMode,
    /// The axes along which the same elements are dropped.
    #[param(default = "()")]
    pub axes: Vec<i64>,
    /// Has no effect.
    #[param(default = false)]
    pub cudnn_off: Option<bool>,
}

/// How MXNet draws a mask on the CPU. A GPU has its own way.
#[derive(Choice, Clone, Copy, Debug, PartialEq)]
pub enum MaskDraws {
    /// A float32 for each element, from the parallel twisters.
    Single,
    /// A float64, for data of any other type.
    Double,
    /// A float32 from the serial twister, between the layers of `RNN`.
    Serial,
}

/// Of `_dropout_mask`, which gives 0 with probability `p`, otherwise 1.
#[derive(Params)]
pub struct DropoutMask {
    pub p: f32,
    #[param(default = "single")]
    pub draws: MaskDraws,
}
