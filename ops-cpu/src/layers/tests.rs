use rand::Rng;

use super::*;
use crate::conv::Axis;
use crate::testing::{pick, seeded, small_integers};

fn by_definition(conv: &Convolution, data: &[f32], weight: &[f32], finish: &Finish) -> Vec<f32> {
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
        let total = (0..size).filter_map(term).sum::<f32>() * or(finish.scale, filter, 1.0)
            + or(finish.shift, filter, 0.0)
            + or(finish.addend, at, 0.0);
        total.clamp(finish.limits[0], finish.limits[1])
    };
    (0..extents.iter().product()).map(element).collect()
}

#[test]
fn every_method_matches_the_definition_on_random_layers() {
    let rng = &mut seeded();
    for trial in 0..240 {
        let is_plain = trial % 4 == 0;
        let [height, width] = [(); 2].map(|()| Axis {
            input: pick(rng, &[1, 3, 4, 7, 13]),
            kernel: if is_plain { 3 } else { pick(rng, &[1, 1, 2, 3, 5]) },
            stride: if is_plain { 1 } else { pick(rng, &[1, 1, 2, 3]) },
            pad: pick(rng, &[0, 1, 1, 3]),
            dilation: if is_plain { 1 } else { pick(rng, &[1, 1, 2]) },
        });
        let (groups, channels, filters) = match trial % 4 {
            0 => (1, pick(rng, &[16, 48]), pick(rng, &[16, 80])),
            1 => (pick(rng, &[2, 16, 37, 150]), 1, 1),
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
        let finish = Finish {
            scale: scale.as_deref(),
            shift: shift.as_deref(),
            addend: addend.as_deref(),
            limits: pick(rng, &[Finish::NOTHING.limits, [0.0, 60.0]]),
        };
        let expected = by_definition(&conv, &data, &weight, &finish);
        for level in Level::all() {
            let mut methods = vec![Method::Direct, Method::best(level, &conv)];
            if winograd::is_possible(level, &conv) {
                methods.extend([Method::SmallTiles, Method::LargeTiles]);
            }
            for method in methods {
                let (weights, mut out) =
                    (&method.pack(level, &conv, &weight), vec![f32::NAN; outputs]);
                method.run(level, &Layer { conv, data: &data, weights, finish }, &mut out);
                let slack = if method == Method::LargeTiles { 0.01 } else { 0.0 };
                let is_close = out.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= slack);
                assert!(is_close, "{method:?} at {level:?}: {conv:?}");
            }
        }
    }
}
