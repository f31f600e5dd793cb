//! The backend's own operators. Only its optimizer calls them, and states their outputs.

mod layer;
mod pooling;
mod row_sums;
mod transpose;

/// The shape that images with the channels last would have with the channels second.
fn channels_second(shape: &[usize]) -> Vec<usize> {
    let mut shape = shape.to_vec();
    shape[1..].rotate_right(1);
    shape
}
