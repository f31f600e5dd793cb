//! Linear interpolation along one axis, with the different borders that the operators have.

use remx_sdk::prelude::*;

/// What a stencil yields at a place between pixels.
#[derive(Clone, Copy, PartialEq)]
pub enum Quantity {
    Value,
    /// The derivative along the height, or along the width.
    DerivativeDown,
    DerivativeAcross,
}

/// The two pixels around a place, as indices with weights.
#[derive(Clone, Copy, Default)]
pub struct Between<T> {
    pub value: [(usize, T); 2],
    pub derivative: [(usize, T); 2],
}

impl<T: Float> Between<T> {
    /// Beyond the axis there are zeros.
    #[inline]
    pub fn padded(place: T, length: usize) -> Self {
        if !(place >= -T::one() && place < T::of_i64(length as i64)) {
            return Self::default();
        }
        let low = if place < T::zero() { -1 } else { place.as_i64() };
        let fraction = place - T::of_i64(low);
        let tap = |index: i64, weight: T| match index as usize {
            index if index < length => (index, weight),
            _ => (0, T::zero()),
        };
        Self {
            value: [tap(low, T::one() - fraction), tap(low + 1, fraction)],
            derivative: [tap(low, -T::one()), tap(low + 1, T::one())],
        }
    }

    /// Beyond the axis its ends go on.
    #[inline]
    pub fn clamped(place: T, length: usize) -> Self {
        let end = match length.checked_sub(1) {
            None => return Self::default(),
            Some(_) if place < T::zero() => 0,
            Some(last) if place >= T::of_i64(last as i64) => last,
            Some(_) => return Self::padded(place, length),
        };
        Self { value: [(end, T::one()), (0, T::zero())], ..Self::default() }
    }
}

impl Quantity {
    /// The weights of the rows and of the columns.
    #[inline]
    pub fn of<T: Float>(self, down: Between<T>, across: Between<T>) -> [[(usize, T); 2]; 2] {
        match self {
            Self::Value => [down.value, across.value],
            Self::DerivativeDown => [down.derivative, across.value],
            Self::DerivativeAcross => [down.value, across.derivative],
        }
    }
}

/// Adds a sample to the weights of an axis. Samples come in order, so only two pixels can recur.
#[inline]
pub fn merge<T: Float>(taps: &mut Vec<(usize, T)>, sample: [(usize, T); 2]) {
    for (pixel, weight) in sample {
        match taps.iter_mut().rev().take(2).find(|tap| tap.0 == pixel) {
            Some(tap) => tap.1 += weight,
            None if weight == T::zero() => {}
            None => taps.push((pixel, weight)),
        }
    }
}
