use rand::Rng;
use remx_sdk::DType;
use remx_sdk::simd::Level;

use super::bytes::{self, Bytes, Requantize, Weights};
use super::*;
use crate::testing::{add_hard_values, assert_within, pick, seeded, small_integers};

fn by_definition(
    conv: &Convolution,
    data: &[f32],
    weight: &[f32],
    epilogue: &Epilogue,
) -> Vec<f32> {
    let Convolution { batch, channels, filters, height, width, .. } = *conv;
    let extents = [batch, height.output(), width.output(), filters];
    let element = |at: usize| {
        let [image, y, x, filter] = crate::tasks::unravel(at, extents);
        let first_channel = filter / conv.group_filters() * conv.group_channels();
        let window = [conv.group_channels(), height.kernel, width.kernel];
        let size: usize = window.iter().product();
        let term = |index: usize| {
            let [channel, down, across] = crate::tasks::unravel(index, window);
            let inside = |axis: Axis, place: usize, tap: usize| {
                let padded = place * axis.stride + tap * axis.dilation;
                padded.checked_sub(axis.pad).filter(|&place| place < axis.input)
            };
            let pixel = (image * height.input + inside(height, y, down)?) * width.input
                + inside(width, x, across)?;
            Some(data[pixel * channels + first_channel + channel] * weight[filter * size + index])
        };
        let or = |values: Option<&[f32]>, index: usize, other| values.map_or(other, |v| v[index]);
        let total = (0..size).filter_map(term).sum::<f32>() * or(epilogue.scale, filter, 1.0)
            + or(epilogue.shift, filter, 0.0)
            + or(epilogue.addend, at, 0.0);
        total.clamp(epilogue.limits[0], epilogue.limits[1])
    };
    (0..extents.iter().product()).map(element).collect()
}

fn run(
    level: Level,
    method: Method,
    conv: Convolution,
    operands: [&[f32]; 2],
    epilogue: Epilogue,
) -> Vec<f32> {
    let (data, filters) = (operands[0], Filters::new(operands[1]));
    let weights = &super::Weights::new(level, method, &conv, filters);
    let mut out = vec![f32::NAN; conv.batch * conv.output_plane() * conv.filters];
    Operands { conv, data, filters, weights, epilogue }.run(level, Layout::Nhwc, &mut out);
    out
}

#[test]
fn each_output_follows_its_own_window_beside_hard_values() {
    let rng = &mut seeded();
    for trial in 0..60 {
        let is_depthwise = trial % 4 == 0;
        let [height, width] = [(); 2].map(|()| Axis {
            input: pick(rng, &[3, 7, 13, 38]),
            kernel: 3,
            stride: 1,
            pad: if is_depthwise { 1 } else { pick(rng, &[0, 1, 1, 3]) },
            dilation: 1,
        });
        let groups = if is_depthwise { 16 } else { 1 };
        let conv = Convolution { batch: 2, channels: 16, filters: 16, groups, height, width };
        let mut data = small_integers(rng, 2 * conv.input_plane() * 16);
        add_hard_values(rng, &mut data);
        let weight = small_integers(rng, 16 * conv.group_channels() * 9);
        let sizes: Vec<f32> = data.iter().map(|x| x.abs()).collect();
        let epilogue = Epilogue { limits: [-20.0, f32::INFINITY], ..Epilogue::NOTHING };
        let expected = by_definition(&conv, &data, &weight, &epilogue);
        let bounds = by_definition(&conv, &sizes, &vec![1.0; weight.len()], &Epilogue::NOTHING);
        for level in Level::all() {
            let tiles = [Method::SmallTiles, Method::LargeTiles];
            for &method in if is_depthwise { &[Method::Depthwise][..] } else { &tiles } {
                let out = run(level, method, conv, [&data, &weight], epilogue);
                assert_within(&out, &expected, &bounds, (method, level, conv));
            }
        }
    }
}

#[test]
fn every_method_matches_the_definition_on_random_layers() {
    let rng = &mut seeded();
    for trial in 0..400 {
        let (is_plain, is_common) = (trial % 4 == 0, trial % 8 == 1);
        let [height, width] = [(); 2].map(|()| Axis {
            input: pick(rng, &[1, 3, 4, 7, 13, 16]),
            kernel: if is_plain { 3 } else { pick(rng, &[1, 1, 2, 3, 5, 7]) },
            stride: if is_plain { 1 } else { pick(rng, &[1, 1, 2, 3]) },
            pad: pick(rng, &[0, 1, 1, 3]),
            dilation: if is_plain { 1 } else { pick(rng, &[1, 1, 2]) },
        });
        let [height, width] = [height, width].map(|axis| match is_common {
            true => Axis { kernel: 3, pad: 1, dilation: 1, ..axis },
            false => axis,
        });
        let (groups, channels, filters) = match trial % 4 {
            0 => (1, pick(rng, &[16, 19, 48]), pick(rng, &[16, 27, 80])),
            1 => (pick(rng, &[2, 16, 48, 37, 150]), 1, pick(rng, &[1, 1, 1, 2, 3])),
            2 if trial % 40 == 2 => (1, 2100, pick(rng, &[5, 64])),
            _ => (pick(rng, &[1, 1, 3]), pick(rng, &[1, 3, 33]), pick(rng, &[1, 8, 19, 48, 130])),
        };
        let (batch, channels, filters) = (pick(rng, &[1, 2]), groups * channels, groups * filters);
        let conv = Convolution { batch, channels, filters, groups, height, width };
        if !conv.is_valid() {
            continue;
        }
        let outputs = batch * conv.output_plane() * filters;
        let data = small_integers(rng, batch * conv.input_plane() * channels);
        let weight = small_integers(rng, filters * conv.group_channels() * conv.taps());
        let [scale, shift, addend] = [filters, filters, outputs]
            .map(|len| rng.random_bool(0.5).then(|| small_integers(rng, len)));
        let epilogue = Epilogue {
            scale: scale.as_deref(),
            shift: shift.as_deref(),
            addend: addend.as_deref(),
            limits: pick(rng, &[Epilogue::NOTHING.limits, [0.0, 60.0]]),
            formula: None,
        };
        let expected = by_definition(&conv, &data, &weight, &epilogue);
        for level in Level::all() {
            let mut methods = vec![Method::Direct, Method::best(level, &conv)];
            if winograd::is_possible(&conv) {
                methods.extend([Method::SmallTiles, Method::LargeTiles]);
            }
            for method in methods {
                let out = run(level, method, conv, [&data, &weight], epilogue);
                let slack = if method == Method::LargeTiles { 0.01 } else { 0.0 };
                let is_close = out.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= slack);
                assert!(is_close, "{method:?} at {level:?}: {conv:?}");
            }
        }
    }
}

fn ways_for_bytes(conv: &Convolution) -> Vec<(Level, Method)> {
    if conv.groups > 1 {
        return Level::all().into_iter().map(|level| (level, Method::Depthwise)).collect();
    }
    let mut ways = Vec::new();
    for level in Level::all().into_iter().map(Level::for_bytes) {
        ways.push((level, Method::Direct));
        let pairs = Convolution { channels: conv.channels.div_ceil(2), ..*conv };
        if level.integers_per_lane() == 2 && winograd::is_possible(&pairs) {
            ways.extend([(level, Method::SmallTiles), (level, Method::LargeTiles)]);
        }
    }
    ways
}

#[test]
fn sums_of_bytes_are_exact_on_random_layers() {
    let rng = &mut seeded();
    for trial in 0..120 {
        let is_plain = trial % 4 == 0;
        let [height, width] = [(); 2].map(|()| Axis {
            input: pick(rng, &[3, 4, 9]),
            kernel: if is_plain { 3 } else { pick(rng, &[1, 3]) },
            stride: if is_plain { 1 } else { pick(rng, &[1, 2]) },
            pad: pick(rng, &[0, 1, 4]),
            dilation: 1,
        });
        let (channels, filters) = match is_plain {
            true => (pick(rng, &[31, 48]), pick(rng, &[16, 40])),
            false => (pick(rng, &[1, 3, 6, 32, 51]), pick(rng, &[1, 16, 70])),
        };
        let (groups, filters) = if trial % 4 == 1 { (channels, channels) } else { (1, filters) };
        let conv = Convolution { batch: 2, channels, filters, groups, height, width };
        let outputs = 2 * conv.output_plane() * filters;
        let sizes =
            [2 * conv.input_plane() * channels, filters * channels / groups * conv.taps(), outputs];
        let [data, weight, addend] =
            sizes.map(|len| (0..len).map(|_| rng.random()).collect::<Vec<u8>>());
        let floats = |bytes: &[u8], is_signed| -> Vec<f32> {
            bytes.iter().map(|&b| if is_signed { (b as i8).into() } else { b.into() }).collect()
        };
        let (is_signed, limits) =
            (rng.random(), pick(rng, &[Epilogue::NOTHING.limits, [-0.6, 70.5]]));
        let (bias, factor) = (small_integers(rng, filters), vec![0.002; filters]);
        let sums = by_definition(
            &conv,
            &floats(&data, is_signed),
            &floats(&weight, true),
            &Epilogue::NOTHING,
        );
        let scaled = |(at, (sum, addend)): (usize, (&f32, f32))| {
            let total = (sum + bias[at % filters]) * 0.002 + addend * 0.25;
            total.clamp(limits[0], limits[1]).round_ties_even() as i8
        };
        let expected: Vec<i8> =
            sums.iter().zip(floats(&addend, is_signed)).enumerate().map(scaled).collect();
        for (level, method) in ways_for_bytes(&conv) {
            let (weights, data) =
                (Weights::pack(level, method, &conv, &weight), Bytes { bytes: &data, is_signed });
            let addend = Some((Bytes { bytes: &addend, is_signed }, 0.25));
            let steps = Requantize { bias: &bias, factor: &factor, addend, limits };
            let (mut whole, mut rounded) = (vec![0f32; outputs], vec![0i8; outputs]);
            // SAFETY: both have room for all results.
            unsafe {
                bytes::run(&conv, data, &weights, None, (whole.as_mut_ptr().cast(), DType::F32));
                bytes::run(
                    &conv,
                    data,
                    &weights,
                    Some(steps),
                    (rounded.as_mut_ptr().cast(), DType::I8),
                );
            }
            assert!(whole == sums, "{method:?} at {level:?}: {conv:?}");
            assert!(rounded == expected, "{method:?} at {level:?}: {conv:?}");
        }
    }
}

#[test]
fn the_largest_sums_of_bytes_are_exact() {
    let rng = &mut seeded();
    let axis = Axis { input: 6, kernel: 3, stride: 1, pad: 0, dilation: 1 };
    // Large tiles hold the sums of 112 channels at most, and small ones those of 1808.
    for channels in [112, 128, 1808, 1840] {
        let conv =
            Convolution { batch: 1, channels, filters: 16, groups: 1, height: axis, width: axis };
        for (trial, is_signed) in (0..8).zip([false, true].into_iter().cycle()) {
            let ends = if is_signed { [-128, 127] } else { [255, 0] };
            let mut draw = |ends: [i32; 2]| if trial < 2 { ends[0] } else { pick(rng, &ends) };
            let (image, kernel) =
                ([(); 36].map(|()| draw(ends)), [(); 9].map(|()| draw([-128, 127])));
            let data: Vec<u8> = image.iter().flat_map(|&x| vec![x as u8; channels]).collect();
            let weight = kernel.map(|x| x as u8).repeat(16 * channels);
            let sum = |at: usize| {
                let corner = at / 16 / 4 * 6 + at / 16 % 4;
                let term = |tap: usize| kernel[tap] * image[corner + tap / 3 * 6 + tap % 3];
                (0..9).map(term).sum::<i32>() * channels as i32
            };
            let expected: Vec<i32> = (0..16 * 16).map(sum).collect();
            for (level, method) in ways_for_bytes(&conv) {
                let (weights, mut out) = (Weights::pack(level, method, &conv, &weight), [0; 256]);
                let (data, to) = (Bytes { bytes: &data, is_signed }, out.as_mut_ptr().cast());
                // SAFETY: it has room for all results.
                unsafe { bytes::run(&conv, data, &weights, None, (to, DType::I32)) };
                assert!(out == expected[..], "{method:?} at {level:?}: {channels} channels");
            }
        }
    }
}
