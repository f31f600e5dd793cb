//! The backend's own operators. Only its optimizer calls them, and states their outputs.

mod batch_norm;
pub mod bfloat16_layer;
mod byte_steps;
mod convolution_gradient;
mod formula;
mod geometry;
mod group_norm;
mod integer_layer;
mod layer;
mod pixel_sums;
mod pooling;
mod products;
mod row_sums;
mod transpose;
mod widened;

use remx_sdk::prelude::*;

pub use self::formula::FormulaParams;
pub use self::products::Json;
use crate::convolution::bytes::Bytes;

/// The shape that NHWC images would have in NCHW.
fn nchw_shape(shape: &[usize]) -> Vec<usize> {
    let mut shape = shape.to_vec();
    shape[1..].rotate_right(1);
    shape
}

/// An input that is int8 or uint8.
fn bytes<'a>(call: &'a Call, input: usize) -> Bytes<'a> {
    let tensor = call.raw(In(input));
    // SAFETY: the input has at least that many bytes, and nothing writes them during the call.
    let bytes = unsafe { std::slice::from_raw_parts(tensor.data, call.size(In(input))) };
    Bytes { bytes, is_signed: tensor.dtype == DType::I8 }
}
