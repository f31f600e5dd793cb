use std::ops::Range;
use std::sync::Mutex;

use remx_sdk::half::bf16;

use super::*;
use crate::convolution::{Axis, Convolution};
use crate::tasks::unravel;
use crate::testing::{pick, seeded, small_integers};

/// Keeps the sums as they are.
struct Sums(Multiplier, usize, Mutex<Vec<f32>>);

impl Output for Sums {
    fn expect(&self, _: Range<usize>, _: Range<usize>) {}

    unsafe fn store(&self, sums: &[f32], pixels: Range<usize>, filters: Range<usize>) {
        let Self(multiplier, step, all) = self;
        for (pixel, row) in pixels.zip(sums.chunks(multiplier.panel_width())) {
            for (filter, &sum) in filters.clone().zip(row) {
                let is_integer = multiplier.kind == Kind::Bytes;
                let sum = if is_integer { sum.to_bits() as i32 as f32 } else { sum };
                all.lock().unwrap()[pixel * step + filter] = sum;
            }
        }
    }
}

/// Those of this CPU, the portable units, and the model of the tiles.
fn multipliers(kind: Kind) -> Vec<Multiplier> {
    let mut all: Vec<_> =
        Level::all().into_iter().filter_map(|it| simd::detect(it, kind)).collect();
    all.extend(all.last().map(|&last| Multiplier { tiles: Some(Tiles::Model), ..last }));
    all
}

fn by_definition(conv: &Convolution, data: &[f32], weight: &[f32]) -> Vec<f32> {
    let Convolution { batch, channels, filters, height, width, .. } = *conv;
    let extents = [batch, height.output(), width.output(), filters];
    let window = [conv.group_channels(), height.kernel, width.kernel];
    let size: usize = window.iter().product();
    let inside = |axis: Axis, place: usize, tap: usize| {
        let padded = place * axis.stride + tap * axis.dilation;
        padded.checked_sub(axis.pad).filter(|&place| place < axis.input)
    };
    let sum = |[image, y, x, filter]: [usize; 4]| {
        let term = |index: usize| {
            let [channel, down, across] = unravel(index, window);
            let row = image * height.input + inside(height, y, down)?;
            let pixel = row * width.input + inside(width, x, across)?;
            let channel = channel + filter / conv.group_filters();
            Some(data[pixel * channels + channel] * weight[filter * size + index])
        };
        (0..size).filter_map(term).sum()
    };
    (0..extents.iter().product()).map(|at| sum(unravel(at, extents))).collect()
}

#[test]
fn every_multiplier_gives_the_sums_of_random_layers() {
    let rng = &mut seeded();
    for trial in 0..90 {
        let kind = if trial % 3 == 0 { Kind::Bfloat16 } else { Kind::Bytes };
        let (is_depthwise, is_pointwise) = (trial % 3 == 2, trial % 4 == 0);
        let [height, width] = [[1, 5], [9, 37]].map(|inputs| {
            let (kernel, dilation) = (pick(rng, &[1usize, 2, 3, 3, 5]), pick(rng, &[1, 1, 2]));
            let (input, stride) = (pick(rng, &inputs), pick(rng, &[1, 2]));
            let pad = ((kernel - 1) * dilation).div_ceil(2);
            let plain = Axis { input, kernel: 1, stride: 1, pad: 0, dilation: 1 };
            if is_pointwise { plain } else { Axis { input, kernel, stride, pad, dilation } }
        });
        let channels = pick(rng, if is_pointwise { &[64, 70, 128] } else { &[1, 3, 16, 35] });
        let filters = if is_depthwise { channels } else { pick(rng, &[1, 24, 48, 70]) };
        let groups = if is_depthwise { channels } else { 1 };
        let conv =
            Convolution { batch: pick(rng, &[1, 2]), channels, filters, groups, height, width };
        let is_signed = kind == Kind::Bytes && trial % 5 < 2;
        let mut data = small_integers(rng, conv.batch * conv.input_plane() * channels);
        data.iter_mut().for_each(|x| *x = if is_signed { *x * 42.0 } else { x.abs() * 64.0 });
        let weight = small_integers(rng, filters * conv.group_channels() * conv.taps());
        let expected = by_definition(&conv, &data, &weight);
        let [data, weight] = [data, weight].map(|values| -> Vec<u8> {
            match kind {
                Kind::Bytes => values.iter().map(|&x| x as i32 as u8).collect(),
                _ => values.iter().flat_map(|&x| bf16::from_f32(x).to_ne_bytes()).collect(),
            }
        });
        for multiplier in multipliers(kind) {
            let sums = Sums(multiplier, filters, vec![f32::NAN; expected.len()].into());
            let data = Data { bytes: &data, is_shifted: multiplier.shifts(is_signed) };
            // SAFETY: the output checks its own bounds.
            unsafe {
                if is_depthwise {
                    let weights = depthwise::Weights::pack(multiplier, &conv, &weight);
                    depthwise::multiply(&conv, data, &weights, &sums)
                } else {
                    multiply(&conv, data, &Weights::pack(multiplier, &conv, &weight), &sums)
                }
            }
            assert!(*sums.2.lock().unwrap() == expected, "{multiplier:?}: {conv:?}");
        }
    }
}

#[test]
fn the_sample_that_checks_amx_is_exact_and_differs_by_row() {
    // SAFETY: any CPU has the model.
    let [bytes, halves] =
        [Kind::Bytes, Kind::Bfloat16].map(|it| unsafe { tiles::sample::<tiles::Model>(it) });
    assert!(halves.iter().map(|&bits| f32::from_bits(bits)).all(|sum| sum == sum.round()));
    assert!([bytes, halves].iter().all(|sums| sums[..48] != sums[64..112]));
}
