//! Bytes as the values that the instructions multiply: two channels, as `i16`, in the bits of one `f32`.

use remx_sdk::simd::{Level, vectorized};

use super::Bytes;
use crate::low_precision::SIGN;
use crate::scratch::Scratch;
use crate::tasks::{self, Blocks};

/// From `[filters, channels, taps]` of int8 to the same of values, with zeros for missing channels.
pub fn weights(weight: &[u8], [channels, taps]: [usize; 2]) -> Scratch {
    let window = channels.div_ceil(2) * taps;
    let mut out = Scratch::lasting(weight.len() / (channels * taps) * window);
    tasks::for_each_chunk(tasks::threads_for(weight.len()), &mut out, window, |filter, out| {
        let own = &weight[filter * channels * taps..][..channels * taps];
        for (own, out) in own.chunks(2 * taps).zip(out.chunks_mut(taps)) {
            for (tap, out) in out.iter_mut().enumerate() {
                let half = |at: usize| u32::from(own.get(at).map_or(0, |&byte| byte as i8 as u16));
                *out = f32::from_bits(half(tap) | half(taps + tap) << 16);
            }
        }
    });
    out
}

/// Pixels as whole pairs of `i16`.
pub fn pairs(level: Level, data: Bytes, channels: usize) -> Scratch {
    let (pairs, pixels) = (channels.div_ceil(2), data.bytes.len() / channels);
    let threads = tasks::threads_for(data.bytes.len() / 2);
    let (mut out, blocks) = (Scratch::new(pixels * pairs), Blocks::about(pixels, threads, 1));
    let flip = if data.is_signed { SIGN } else { 0 };
    tasks::for_each_chunk(threads, &mut out, blocks.size * pairs, |task, out| {
        let from = &data.bytes[blocks.get(task).start * channels..][..out.len() / pairs * channels];
        // SAFETY: any bits are an `i16` as well as an `f32`.
        let out = unsafe { out.align_to_mut::<i16>().1 };
        let (from_step, step) =
            if channels == 2 * pairs { (from.len(), out.len()) } else { (channels, 2 * pairs) };
        // What follows an odd number of channels meets a weight of zero.
        vectorized!(level, _s => for (from, out) in from.chunks(from_step).zip(out.chunks_mut(step)) {
            for (byte, out) in from.iter().zip(out) {
                *out = i16::from(byte ^ flip) - i16::from(flip);
            }
        })
    });
    out
}
