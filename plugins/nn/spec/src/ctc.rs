use remx_sdk::prelude::*;

#[derive(Choice, Clone, Copy, PartialEq)]
pub enum Blank {
    First,
    Last,
}

#[derive(Params)]
pub struct CtcLoss {
    /// Takes `data_lengths`. Otherwise every sequence fills the time axis.
    #[param(default = false)]
    pub use_data_lengths: bool,
    /// Takes `label_lengths`. Otherwise a label ends at its first padding value.
    #[param(default = false)]
    pub use_label_lengths: bool,
    /// The blank's class. With `first`, labels are padded with 0; with `last`, with -1.
    #[param(default = "first")]
    pub blank_label: Blank,
}

impl CtcLoss {
    /// The blank's class, and what labels are padded with.
    pub fn blank_and_padding(&self, classes: usize) -> (usize, i64) {
        if self.blank_label == Blank::First { (0, 0) } else { (classes - 1, -1) }
    }
}
