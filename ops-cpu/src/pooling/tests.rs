//! Every method against the definition of pooling.

use rand::Rng;

use remx_sdk::simd::Level;

use super::{PlaneMethod, Pooling, Reduction, Span};
use crate::tasks::unravel;
use crate::testing::{pick, seeded, small_integers};

fn spans(len: usize, [kernel, stride, pad]: [usize; 3]) -> Vec<Span> {
    let kernel = kernel.min(len + 2 * pad);
    let clip = |place: usize| place.saturating_sub(pad).min(len);
    let starts = (0..=len + 2 * pad - kernel).step_by(stride);
    starts
        .map(|start| Span { covered: clip(start)..clip(start + kernel), divisor: kernel })
        .collect()
}

fn reference(pooling: &Pooling, channels: usize, head: &[f32], data: &[f32]) -> [Vec<f32>; 2] {
    let (mut out, mut grad) = (vec![0.0; head.len()], vec![0.0; data.len()]);
    let ([slices, rows, columns], [depth, height, width]) = (&pooling.spans, pooling.size);
    for (index, out) in out.iter_mut().enumerate() {
        let [image, k, i, j, channel] =
            unravel(index, [usize::MAX, slices.len(), rows.len(), columns.len(), channels]);
        let lines = slices[k]
            .covered
            .clone()
            .flat_map(|z| rows[i].covered.clone().map(move |y| (image * depth + z) * height + y));
        let places = lines.flat_map(|line| {
            columns[j].covered.clone().map(move |x| (line * width + x) * channels + channel)
        });
        let divisor = (slices[k].divisor * rows[i].divisor * columns[j].divisor) as f32;
        if pooling.reduction == Reduction::Max {
            let beats = |a: f32, b: f32| a > b || (a.is_nan() && !b.is_nan());
            let best = places
                .reduce(|best, next| if beats(data[next], data[best]) { next } else { best })
                .unwrap();
            *out = data[best];
            grad[best] += head[index];
        } else {
            *out = places.clone().map(|place| data[place]).sum::<f32>() / divisor;
            places.for_each(|place| grad[place] += head[index] / divisor);
        }
    }
    [out, grad]
}

#[test]
fn random_poolings_match_the_definition() {
    let (rng, mut methods) = (&mut seeded(), Vec::new());
    for _ in 0..600 {
        let size = [(); 2].map(|()| pick(rng, &[1, 2, 3, 7, 14, 16, 17, 28, 33, 70]));
        let window =
            pick(rng, &[[2, 2, 0], [2, 2, 0], [3, 2, 1], [3, 1, 1], [2, 3, 0], [99, 1, 0]]);
        let reduction = pick(rng, &[Reduction::Max, Reduction::Mean]);
        let depth = if size[0] * size[1] < 100 { pick(rng, &[1, 1, 4]) } else { 1 };
        let slices = spans(depth, if depth == 1 { [1, 1, 0] } else { window });
        let windows = [slices, spans(size[0], window), spans(size[1], window)];
        let pooling = Pooling::new(reduction, [depth, size[0], size[1]], windows);
        let (images, channels) =
            pick(rng, &[(1, 1), (3, 1), (8, 1), (37, 1), (1, 3), (5, 8), (2, 75)]);
        methods.extend((channels == 1).then_some(pooling.plane_method));
        let [mut data, head] =
            pooling.plane_lens().map(|len| small_integers(rng, images * len * channels));
        let rate = pick(rng, &[0.0, 0.02, 0.9]);
        for x in &mut data {
            if rng.random_bool(rate) {
                *x = pick(rng, &[f32::NAN, f32::NEG_INFINITY, f32::NEG_INFINITY]);
            }
        }
        let expected = reference(&pooling, channels, &head, &data);
        for level in Level::all() {
            let (mut out, mut grad) = (vec![77.0; head.len()], vec![77.0; data.len()]);
            if channels == 1 {
                pooling.forward_planes(level, &data, &mut out);
                pooling.gradient_planes(level, [&head, &data], &mut grad);
            } else {
                pooling.forward(level, &data, channels, &mut out);
                pooling.gradient(level, [&head, &data], channels, &mut grad);
                // As two threads would share it.
                let (line_len, lines) = (size[1] * channels, images * depth * size[0]);
                let mut halves = vec![77.0; data.len()];
                for own in [0..lines / 3, lines / 3..lines] {
                    let part = &mut halves[own.start * line_len..own.end * line_len];
                    pooling.gradient_lines(level, [&head, &data], channels, own, part);
                }
                assert!(halves == grad);
            }
            let same = |(a, b): (&f32, &f32)| a == b || (a.is_nan() && b.is_nan());
            assert!(
                out.iter().zip(&expected[0]).all(same),
                "output: {size:?} {window:?} {reduction:?} {level:?}"
            );
            assert!(grad == expected[1], "gradient: {size:?} {window:?} {reduction:?} {level:?}");
        }
    }
    assert!(
        [PlaneMethod::Halving, PlaneMethod::WholePlane, PlaneMethod::AsChannels]
            .iter()
            .all(|method| methods.contains(method))
    );
}
