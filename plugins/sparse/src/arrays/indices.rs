use std::ops::{Deref, DerefMut};

use remx_sdk::prelude::*;

use super::Dense;

/// A list of int64. Unlike a long `Vec`, it takes its memory from the host's pool.
pub struct Indices(pub Dense);

impl Indices {
    /// The contents are arbitrary.
    pub fn allocate(length: usize) -> Result<Self> {
        Dense::allocate(&[length], DType::I64).map(Self)
    }

    pub fn collect(values: impl ExactSizeIterator<Item = i64>) -> Result<Self> {
        let mut list = Self::allocate(values.len())?;
        list.iter_mut().zip(values).for_each(|(place, value)| *place = value);
        Ok(list)
    }

    pub fn copy_of(values: &[i64]) -> Result<Self> {
        Self::collect(values.iter().copied())
    }

    /// 0, 1, 2 and so on.
    pub fn counting(length: usize) -> Result<Self> {
        Self::collect((0..length).map(|index| index as i64))
    }

    /// The same memory, up to `length`.
    pub fn first(&self, length: usize) -> Result<Self> {
        self.0.view(&[length]).map(Self)
    }

    pub fn alias(&self) -> Result<Self> {
        self.0.alias().map(Self)
    }
}

impl Deref for Indices {
    type Target = [i64];

    fn deref(&self) -> &[i64] {
        self.0.slice()
    }
}

impl DerefMut for Indices {
    fn deref_mut(&mut self) -> &mut [i64] {
        self.0.slice_mut()
    }
}
