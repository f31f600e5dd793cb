//! Softmax and layer normalization of contiguous lines, each of which is read from memory once.

mod layer_norm;
mod simd;
mod softmax;

pub use self::layer_norm::{layer_norm, layer_norm_f64, layer_norm_gradient};
pub use self::softmax::{Softmax, softmax_gradient, softmax_gradient_here};
use crate::store::Store;
use crate::tasks::{self, Blocks};

/// How many values ahead the next lines are fetched, at least.
const AHEAD: usize = 1024;

/// Calls `body` with blocks of whole lines of `out`: where each starts, and the way to store it.
fn in_blocks(out: &mut [f32], length: usize, body: impl Fn(usize, &mut [f32], &Store) + Sync) {
    let (total, threads) = (out.len(), tasks::threads_for(2 * out.len()));
    let size = Blocks::about(total / length, 8 * threads, 1).size * length;
    tasks::for_each_chunk(threads, out, size, |task, out| {
        body(task * size, out, &Store::for_output(total))
    });
}

/// A gradient of zero stays zero, so that a line of NaN that is masked out later spoils nothing.
#[inline(always)]
fn mul_no_nan(gradient: f32, factor: f32) -> f32 {
    if gradient == 0.0 { 0.0 } else { gradient * factor }
}
