use remx_sdk::prelude::*;

/// `corner` is (left, top, right, bottom) and `center` is (x, y, width, height).
#[derive(Choice, Clone, Copy, PartialEq)]
pub enum Format {
    Corner,
    Center,
}

/// A parameter that is a limit if it is positive.
pub fn limit(count: i32) -> usize {
    if count > 0 { count as usize } else { usize::MAX }
}

#[derive(Params)]
pub struct Suppression {
    /// A box is dropped if it overlaps a better one by more than this.
    #[param(default = 0.5)]
    pub overlap_thresh: f32,
    /// A box is dropped unless its score is more than this.
    #[param(default = 0)]
    pub valid_thresh: f32,
    /// Considers only so many of the best boxes. -1 is all, and 0 leaves the data as it is.
    #[param(default = -1)]
    pub topk: i32,
    /// The place of the four coordinates in a row.
    #[param(default = 2, max = i32::MAX)]
    pub coord_start: usize,
    /// The place of the score in a row.
    #[param(default = 1)]
    pub score_index: usize,
    /// The place of the class in a row, or -1.
    #[param(default = -1)]
    pub id_index: i32,
    /// Boxes of this class are dropped.
    #[param(default = -1)]
    pub background_id: i32,
    /// Lets a box suppress those of other classes too.
    #[param(default = false)]
    pub force_suppress: bool,
    /// `corner` is (left, top, right, bottom) and `center` is (x, y, width, height).
    #[param(default = "corner")]
    pub in_format: Format,
    /// The format of the result.
    #[param(default = "corner")]
    pub out_format: Format,
}

#[derive(Params)]
pub struct Matching {
    /// Makes the lowest score the best.
    #[param(default = false)]
    pub is_ascend: bool,
    /// Only scores that are better than this can match.
    pub threshold: f32,
    /// The most matches in each matrix, if it is positive.
    #[param(default = -1)]
    pub topk: i32,
}
