//! Bytes as the values that the instructions multiply: several channels in the bits of one `f32`.

use remx_sdk::simd::{Level, vectorized};

use super::Bytes;
use crate::scratch::Scratch;
use crate::tasks::{self, Blocks};

pub const QUAD: usize = 4;
/// Flipping this bit of a signed byte gives an unsigned one that is so much larger.
pub const SIGN: u8 = 128;

/// From `[filters, channels, taps]` of int8 to the same of values, with zeros for missing channels.
pub fn weights(per_lane: usize, weight: &[u8], [channels, taps]: [usize; 2]) -> Scratch {
    let (bits, window) = (32 / per_lane, channels.div_ceil(per_lane) * taps);
    let mut out = Scratch::lasting(weight.len() / (channels * taps) * window);
    tasks::for_each_chunk(tasks::threads_for(weight.len()), &mut out, window, |filter, out| {
        let own = &weight[filter * channels * taps..][..channels * taps];
        for (own, out) in own.chunks(per_lane * taps).zip(out.chunks_mut(taps)) {
            for (tap, out) in out.iter_mut().enumerate() {
                let field = |i: usize| {
                    let integer = own.get(i * taps + tap).map_or(0, |&byte| byte as i8 as u32);
                    (integer & (u32::MAX >> (32 - bits))) << (i * bits)
                };
                *out = f32::from_bits((0..per_lane).map(field).sum());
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

/// Pixels as whole quads of unsigned bytes.
pub fn quads(data: Bytes, channels: usize) -> Scratch {
    let (quads, pixels) = (channels.div_ceil(QUAD), data.bytes.len() / channels);
    let flip = u32::from_ne_bytes([if data.is_signed { SIGN } else { 0 }; QUAD]);
    let (mut out, threads) = (Scratch::new(pixels * quads), tasks::threads_for(data.bytes.len()));
    let blocks = Blocks::about(pixels, threads, 1);
    tasks::for_each_chunk(threads, &mut out, blocks.size * quads, |task, out| {
        let from = &data.bytes[blocks.get(task).start * channels..];
        // The bytes past a pixel's channels meet weights of zero, so they may be the next pixel's.
        let quad = |at: usize| {
            let last = || std::array::from_fn(|i| from.get(at + i).map_or(0, |byte| *byte));
            let bytes = from[at..].first_chunk().map_or_else(last, |bytes| *bytes);
            f32::from_bits(u32::from_ne_bytes(bytes) ^ flip)
        };
        if quads == 1 || channels.is_multiple_of(QUAD) {
            let step = channels.min(QUAD);
            out.iter_mut().enumerate().for_each(|(index, out)| *out = quad(index * step));
        } else {
            for (pixel, out) in out.chunks_mut(quads).enumerate() {
                out.iter_mut()
                    .enumerate()
                    .for_each(|(i, out)| *out = quad(pixel * channels + i * QUAD));
            }
        }
    });
    out
}
