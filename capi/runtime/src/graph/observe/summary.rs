//! The range of an array's finite elements, and how many are not finite.

use half::{bf16, f16};
use remx_abi::DType;

use crate::array::{Array, DeferredError, backlog};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Summary {
    /// Infinite, and in the wrong order, if no element is finite.
    pub range: [f64; 2],
    pub nans: usize,
    pub infinities: usize,
}

impl Summary {
    /// None if it has failed or is still to be computed. Of a sparse array, only what it stores.
    pub fn of(array: &Array) -> Option<Self> {
        let is_pending = backlog::is_in_use() && backlog::blocks(&[(array, false)]);
        // Reading it would take the error away from the user.
        if is_pending || DeferredError::of(array).is_some() {
            return None;
        }
        if array.is_sparse() {
            return Self::of(array.unchecked_parts().ok()?.first()?);
        }
        let summarize = |bytes: &[u8]| match array.dtype() {
            DType::F32 => Some(Self::of_bytes(bytes, |it| f32::from_ne_bytes(it).into())),
            DType::F64 => Some(Self::of_bytes(bytes, f64::from_ne_bytes)),
            DType::F16 => Some(Self::of_bytes(bytes, |it| f16::from_ne_bytes(it).into())),
            DType::BF16 => Some(Self::of_bytes(bytes, |it| bf16::from_ne_bytes(it).into())),
            DType::I64 => Some(Self::of_bytes(bytes, |it| i64::from_ne_bytes(it) as f64)),
            DType::I32 => Some(Self::of_bytes(bytes, |it| i32::from_ne_bytes(it).into())),
            DType::I8 => Some(Self::of_bytes(bytes, |it| i8::from_ne_bytes(it).into())),
            DType::U8 | DType::BOOL => Some(Self::of_bytes(bytes, |[it]| it.into())),
            _ => None,
        };
        array.read(summarize).ok()?
    }

    fn of_bytes<const SIZE: usize>(bytes: &[u8], decode: impl Fn([u8; SIZE]) -> f64) -> Self {
        let (mut low, mut high, mut nans, mut infinities) = (f64::INFINITY, -f64::INFINITY, 0, 0);
        for value in bytes.as_chunks().0.iter().map(|&element| decode(element)) {
            // Nearly every element lies within the range so far.
            if low <= value && value <= high {
            } else if value.is_finite() {
                (low, high) = (low.min(value), high.max(value));
            } else if value.is_nan() {
                nans += 1;
            } else {
                infinities += 1;
            }
        }
        Self { range: [low, high], nans, infinities }
    }
}

#[cfg(test)]
mod tests {
    use remx_abi::Device;

    use super::*;

    #[test]
    fn the_range_leaves_out_what_is_not_finite() {
        let values = [f32::NAN, 2.0, f32::NEG_INFINITY, -3.0, f32::INFINITY];
        let array = Array::allocate(&[5], DType::F32, Device::CPU).unwrap();
        array.set_bytes(bytemuck::cast_slice(&values)).unwrap();
        let expected = Summary { range: [-3.0, 2.0], nans: 1, infinities: 2 };
        assert_eq!(Summary::of(&array), Some(expected));
    }
}
