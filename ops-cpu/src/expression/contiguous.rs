//! A formula for another kernel to apply to the values that it has in the cache.

use remx_sdk::expr::{Formula, Layout};
use remx_sdk::simd::Level;
use remx_sdk::{DType, RawTensor};
use smallvec::SmallVec;

use super::program::Program;

/// A formula of contiguous `f32` operands, which runs on the calling thread.
pub struct Contiguous(Program<f32>);

impl Contiguous {
    /// The longest operands. They are long enough to pay for a call.
    pub const LONGEST: usize = 2048;

    pub fn new(level: Level, formula: &Formula) -> Self {
        let strides = vec![vec![1]; formula.input_count()];
        Self(Program::new(level, formula, Layout { dims: vec![Self::LONGEST], strides }))
    }

    /// # Safety
    /// There must be an address for each input and for each result, with `len` values. A target may
    /// overlap only an input of the same address.
    pub unsafe fn run(&self, inputs: &[*mut f32], targets: &[*mut f32], len: usize) {
        assert!(len <= Self::LONGEST);
        let tensor =
            |data: &*mut f32| RawTensor { data: data.cast(), shape: &[], dtype: DType::F32 };
        let [inputs, targets]: [SmallVec<[_; 4]>; 2] =
            [inputs, targets].map(|all| all.iter().map(tensor).collect());
        // SAFETY: the caller's promise.
        unsafe { self.0.run_range(&inputs, &targets, 0..len, &mut |_, _| ()) }
    }
}
