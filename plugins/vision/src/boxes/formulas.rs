//! Boxes in compositions, which have gradients.

use remx_sdk::prelude::*;

use super::rectangle::Format;

/// Each of the four numbers of all boxes, in this shape.
pub fn columns(boxes: Value, shape: &[usize]) -> [Value; 4] {
    let split = op("SliceChannel").attr("num_outputs", 4).attr("axis", 1);
    let parts = split.call_all([boxes.reshape(&[boxes.size() / 4, 4])]);
    std::array::from_fn(|index| parts[index].reshape(shape))
}

/// Left, top, right and bottom.
pub fn corners(numbers @ [x, y, width, height]: [Expr; 4], format: Format) -> [Expr; 4] {
    match format {
        Format::Corner => numbers,
        Format::Center => [x - width * 0.5, y - height * 0.5, x + width * 0.5, y + height * 0.5],
    }
}
