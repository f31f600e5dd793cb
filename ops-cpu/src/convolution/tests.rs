//! Every pass against the definition of a convolution.

use rand::Rng;
use rand::rngs::SmallRng;

use remx_sdk::simd::Level;

use super::{Axis, Convolution, Epilogue, Layout, Method};
use crate::tasks::unravel;
use crate::testing::{add_hard_values, assert_within, pick, seeded, small_integers};

/// Calls `visit` with the positions in data, weight and output of every multiplication.
fn for_each_term(conv: &Convolution, mut visit: impl FnMut(usize, usize, usize)) {
    let (down, across) = (conv.height, conv.width);
    let source = |axis: Axis, output: usize, tap: usize| {
        (output * axis.stride + tap * axis.dilation)
            .checked_sub(axis.pad)
            .filter(|&at| at < axis.input)
    };
    for out in 0..conv.batch * conv.filters * conv.output_plane() {
        let [image, filter, y, x] =
            unravel(out, [conv.batch, conv.filters, down.output(), across.output()]);
        let first_plane =
            image * conv.channels + filter / conv.group_filters() * conv.group_channels();
        for tap in 0..conv.taps() {
            let (row, column) =
                (source(down, y, tap / across.kernel), source(across, x, tap % across.kernel));
            let (Some(row), Some(column)) = (row, column) else { continue };
            for channel in 0..conv.group_channels() {
                let data = ((first_plane + channel) * down.input + row) * across.input + column;
                visit(data, (filter * conv.group_channels() + channel) * conv.taps() + tap, out);
            }
        }
    }
}

/// The data gradient, the weight gradient, the output and the bias gradient. Images are in NCHW.
fn passes(
    (level, layout): (Level, Layout),
    conv: &Convolution,
    [data, weight, head]: [&[f32]; 3],
    biases: [Option<&[f32]>; 2],
) -> [Vec<f32>; 4] {
    let transposed = |values: &[f32], [rows, columns]: [usize; 2]| -> Vec<f32> {
        let source = |at| {
            let [matrix, column, row] = unravel(at, [conv.batch, columns, rows]);
            if layout == Layout::Nchw { at } else { (matrix * rows + row) * columns + column }
        };
        (0..values.len()).map(|at| values[source(at)]).collect()
    };
    let data = transposed(data, [conv.channels, conv.input_plane()]);
    let head = transposed(head, [conv.filters, conv.output_plane()]);
    let [mut data_grad, mut weight_grad, mut out] =
        [data.len(), weight.len(), head.len()].map(|len| vec![f32::NAN; len]);
    let [before, after] = biases.map(|shift| Epilogue { shift, ..Epilogue::NOTHING });
    conv.data_gradient(level, layout, [&head, weight], before, &mut data_grad);
    let mut bias_grad = vec![f32::NAN; conv.filters];
    conv.weight_gradient(level, layout, [&head, &data], &mut weight_grad, Some(&mut bias_grad));
    conv.forward(level, layout, [&data, weight], after, &mut out);
    let data_grad = transposed(&data_grad, [conv.input_plane(), conv.channels]);
    [data_grad, weight_grad, transposed(&out, [conv.output_plane(), conv.filters]), bias_grad]
}

fn ways() -> impl Iterator<Item = (Level, Layout)> {
    Level::all().into_iter().flat_map(|level| [(level, Layout::Nchw), (level, Layout::Nhwc)])
}

fn lens(conv: &Convolution) -> [usize; 3] {
    [
        conv.batch * conv.channels * conv.input_plane(),
        conv.filters * conv.group_channels() * conv.taps(),
        conv.batch * conv.filters * conv.output_plane(),
    ]
}

fn check(rng: &mut SmallRng, conv: &Convolution) {
    let [data, weight, head] = lens(conv).map(|len| small_integers(rng, len));
    let biases = [conv.channels, conv.filters]
        .map(|len| rng.random_bool(0.5).then(|| small_integers(rng, len)));
    let mut expected = lens(conv).map(|len| vec![0.0; len]);
    for (result, bias, plane) in
        [(0, &biases[0], conv.input_plane()), (2, &biases[1], conv.output_plane())]
    {
        let planes = expected[result].chunks_mut(plane).zip(bias.iter().flatten().cycle());
        planes.for_each(|(plane, &bias)| plane.fill(bias));
    }
    let [data_grad, weight_grad, out] = &mut expected;
    for_each_term(conv, |d, w, o| {
        out[o] += data[d] * weight[w];
        data_grad[d] += head[o] * weight[w];
        weight_grad[w] += head[o] * data[d];
    });
    let mut bias_grad = vec![0.0; conv.filters];
    for (index, plane) in head.chunks(conv.output_plane()).enumerate() {
        bias_grad[index % conv.filters] += plane.iter().sum::<f32>();
    }
    for way in ways() {
        let actual =
            passes(way, conv, [&data, &weight, &head], biases.each_ref().map(Option::as_deref));
        assert!(actual[3] == bias_grad, "bias gradient in {way:?} of {conv:?}");
        for (i, name) in ["data gradient", "weight gradient", "output"].iter().enumerate() {
            let largest = expected[i].iter().fold(0.0f32, |largest, x| largest.max(x.abs()));
            let tolerance = if super::winograd::is_possible(conv) { 1e-5 * largest } else { 0.0 };
            for (actual, expected) in actual[i].iter().zip(&expected[i]) {
                assert!(
                    (actual - expected).abs() <= tolerance,
                    "{name}: {actual}, not {expected}, in {way:?} of {conv:?}"
                );
            }
        }
    }
}

fn random_axis(rng: &mut SmallRng) -> Axis {
    Axis {
        input: pick(rng, &[1, 1, 2, 3, 5, 7, 8, 12, 14, 19, 28, 40, 300, 500]),
        kernel: pick(rng, &[1, 1, 2, 3, 3, 5, 7]),
        stride: pick(rng, &[1, 1, 1, 2, 3, 9]),
        pad: pick(rng, &[0, 0, 1, 2, 8]),
        dilation: pick(rng, &[1, 1, 1, 2, 6]),
    }
}

/// Checks `count` valid convolutions of moderate cost.
fn check_random(count: usize, draw: impl Fn(&mut SmallRng) -> Convolution) {
    let rng = &mut seeded();
    let cost = |conv: &Convolution| {
        conv.batch * conv.filters * conv.output_plane() * (conv.group_channels() + 8) * conv.taps()
            + conv.batch * conv.channels * conv.input_plane() * 16
    };
    for _ in 0..count {
        let conv = std::iter::repeat_with(|| draw(rng))
            .find(|conv| conv.is_valid() && cost(conv) < 8_000_000);
        check(rng, &conv.unwrap());
    }
}

#[test]
fn random_convolutions_match_the_definition() {
    check_random(500, |rng| {
        let (groups, sizes) =
            (pick(rng, &[1, 1, 1, 2, 3]), [1, 1, 2, 3, 8, 16, 20, 33, 50, 70, 140, 300]);
        Convolution {
            batch: pick(rng, &[1, 1, 1, 2, 3, 5, 11, 37]),
            channels: groups * pick(rng, &sizes),
            filters: groups * pick(rng, &sizes),
            groups,
            height: random_axis(rng),
            width: random_axis(rng),
        }
    });
}

#[test]
fn random_depthwise_convolutions_match_the_definition() {
    check_random(150, |rng| {
        let groups = pick(rng, &[1, 3, 8, 17, 32]);
        let (height, width) = (random_axis(rng), random_axis(rng));
        Convolution {
            batch: pick(rng, &[1, 2, 7]),
            channels: groups,
            filters: groups,
            groups,
            height,
            width,
        }
    });
}

fn takes_tiles(conv: &Convolution) -> bool {
    Method::best_for_one_call(Level::all()[0], conv).tile_side().is_some()
}

#[test]
fn a_data_gradient_has_no_padding_for_an_infinite_weight_to_multiply() {
    let axis = Axis { input: 20, kernel: 3, stride: 1, pad: 1, dilation: 1 };
    for groups in [1, 2, 16] {
        let conv =
            Convolution { batch: 2, channels: 16, filters: 16, groups, height: axis, width: axis };
        let [data, mut weight, head] = lens(&conv).map(|len| vec![1.0; len]);
        weight[0] = f32::INFINITY;
        let mut expected = vec![0.0; data.len()];
        for_each_term(&conv, |d, w, o| expected[d] += head[o] * weight[w]);
        for way in ways() {
            assert!(
                passes(way, &conv, [&data, &weight, &head], [None; 2])[0] == expected,
                "{way:?}"
            );
        }
    }
}

#[test]
fn random_winograd_convolutions_match_the_definition() {
    let rng = &mut seeded();
    let draw = |rng: &mut SmallRng| {
        let [height, width] = [(); 2].map(|()| {
            let input = pick(rng, &[2, 3, 4, 7, 8, 13, 14, 30, 210]);
            Axis { input, kernel: 3, stride: 1, pad: pick(rng, &[0, 1, 1, 2]), dilation: 1 }
        });
        let [channels, filters] = [(); 2].map(|()| pick(rng, &[16, 19, 32, 50, 70, 130]));
        Convolution {
            batch: pick(rng, &[1, 2, 7, 25]),
            channels,
            filters,
            groups: 1,
            height,
            width,
        }
    };
    let affordable = |conv: &Convolution| {
        conv.batch * conv.output_plane() * conv.channels * conv.filters < 2_000_000
    };
    for _ in 0..60 {
        let conv = std::iter::repeat_with(|| draw(rng))
            .find(|conv| conv.is_valid() && takes_tiles(conv) && affordable(conv));
        check(rng, &conv.unwrap());
    }
}

#[test]
fn each_result_of_winograds_method_follows_its_own_terms_beside_hard_values() {
    let rng = &mut seeded();
    for trial in 0..60 {
        let [height, width] = [(); 2].map(|()| {
            let input = if trial % 5 == 4 { 4 } else { pick(rng, &[14, 19]) };
            Axis { input, kernel: 3, stride: 1, pad: pick(rng, &[0, 1, 2]), dilation: 1 }
        });
        let is_small = height.input == 4;
        let (channels, filters) =
            if is_small { (160, 130) } else { (pick(rng, &[16, 19]), pick(rng, &[24, 21])) };
        let batch = if is_small { 3 } else { 5 };
        let conv = Convolution { batch, channels, filters, groups: 1, height, width };
        assert!(is_small || takes_tiles(&conv));
        let lens = lens(&conv);
        let [mut data, mut weight, mut out_grad] = lens.map(|len| small_integers(rng, len));
        // Rounding follows a window's values, so each of those must be in the bound's terms.
        weight.iter_mut().filter(|weight| **weight == 0.0).for_each(|weight| *weight = 1.0);
        // The lower rows of every image are masked, and the hard values are just past their reach.
        if trial % 2 == 0 && !is_small {
            let (rows, columns) = (height.output(), width.output());
            out_grad.chunks_mut(rows * columns).for_each(|plane| plane[5 * columns..].fill(0.0));
            let row = &mut data[(7 - height.pad) * width.input..][..width.input];
            add_hard_values(rng, row);
        } else {
            add_hard_values(rng, &mut data);
        }
        if trial % 3 == 0 {
            // The direct sum would multiply padding by one that is not finite.
            add_hard_values(rng, &mut out_grad);
            out_grad.iter_mut().filter(|x| !x.is_finite()).for_each(|x| *x = 1e7);
        }
        let [mut expected, mut bounds] = [(); 2].map(|()| lens.map(|len| vec![0.0; len]));
        for_each_term(&conv, |d, w, o| {
            let terms = [out_grad[o] * weight[w], out_grad[o] * data[d], data[d] * weight[w]];
            for (result, (at, term)) in [d, w, o].into_iter().zip(terms).enumerate() {
                expected[result][at] += term;
                bounds[result][at] += term.abs();
            }
        });
        for way in ways() {
            let actual = passes(way, &conv, [&data, &weight, &out_grad], [None; 2]);
            for i in 0..3 {
                assert_within(&actual[i], &expected[i], &bounds[i], (trial, i, way, conv));
            }
        }
    }
}
