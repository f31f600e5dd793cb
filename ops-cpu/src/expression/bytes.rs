//! Formulas that only copy or fill, which need no compute type.

use remx_sdk::RawTensor;

use crate::tasks::{self, Blocks};

/// A multiple of every element size and of the cache line.
const UNIT: usize = 64;

pub enum Bytes {
    /// From this input, which has the target's size and type.
    Copy(usize),
    /// With the element in the leading bytes of this word.
    Fill(u64),
}

impl Bytes {
    /// # Safety
    /// See [`Compiled::run`](super::Compiled::run).
    pub unsafe fn run(&self, inputs: &[RawTensor], target: &RawTensor) {
        let (count, size) = (target.shape.iter().product::<usize>(), target.dtype.size());
        let threads = tasks::threads_for(count * size / 16);
        let blocks = Blocks::about(count, threads, UNIT);
        tasks::run(threads, blocks.count(), |task| {
            let block = blocks.get(task);
            let (start, len) = (block.start * size, block.len());
            // SAFETY: the block is inside both tensors, which are aligned and either one or apart.
            unsafe {
                let to = target.data.add(start);
                match *self {
                    Self::Copy(input) if inputs[input].data == target.data => {}
                    Self::Copy(input) => {
                        to.copy_from_nonoverlapping(inputs[input].data.add(start), len * size)
                    }
                    Self::Fill(0) => to.write_bytes(0, len * size),
                    Self::Fill(word) if size == 1 => fill::<u8>(word, to, len),
                    Self::Fill(word) if size == 2 => fill::<u16>(word, to, len),
                    Self::Fill(word) if size == 4 => fill::<u32>(word, to, len),
                    Self::Fill(word) => fill::<u64>(word, to, len),
                }
            }
        });
    }
}

/// # Safety
/// `T` must be an unsigned integer, and `to` have room for `len` of them.
unsafe fn fill<T: Copy>(word: u64, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise, and no such `T` is larger than the word.
    unsafe {
        std::slice::from_raw_parts_mut(to.cast::<T>(), len).fill(std::mem::transmute_copy(&word))
    }
}
