//! Every pass against the definition of a convolution.

use rand::Rng;
use rand::rngs::SmallRng;

use super::{Axis, Convolution, winograd};
use crate::simd::Level;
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

fn check(rng: &mut SmallRng, conv: &Convolution) {
    let data = small_integers(rng, conv.batch * conv.channels * conv.input_plane());
    let weight = small_integers(rng, conv.filters * conv.group_channels() * conv.taps());
    let out_grad = small_integers(rng, conv.batch * conv.filters * conv.output_plane());
    let bias = rng.random_bool(0.5).then(|| small_integers(rng, conv.filters));

    let lens = [out_grad.len(), data.len(), weight.len(), conv.filters];
    let mut expected = lens.map(|len| vec![0.0; len]);
    let [out, data_grad, weight_grad, bias_grad] = &mut expected;
    for_each_term(conv, |d, w, o| {
        out[o] += data[d] * weight[w];
        data_grad[d] += out_grad[o] * weight[w];
        weight_grad[w] += out_grad[o] * data[d];
    });
    for (o, out) in out.iter_mut().enumerate() {
        let filter = o / conv.output_plane() % conv.filters;
        *out += bias.as_ref().map_or(0.0, |bias| bias[filter]);
        bias_grad[filter] += out_grad[o];
    }

    for level in Level::all() {
        let mut actual = lens.map(|len| vec![f32::NAN; len]);
        let [out, data_grad, weight_grad, bias_grad] = &mut actual;
        conv.forward(level, &data, &weight, bias.as_deref(), out);
        conv.data_gradient(level, &out_grad, &weight, data_grad);
        conv.weight_gradient(level, &out_grad, &data, weight_grad, Some(bias_grad));
        for (i, name) in
            ["output", "data gradient", "weight gradient", "bias gradient"].iter().enumerate()
        {
            let largest = expected[i].iter().fold(0.0f32, |largest, x| largest.max(x.abs()));
            let tolerance = if winograd::suits(conv) { 1e-5 * largest } else { 0.0 };
            for (actual, expected) in actual[i].iter().zip(&expected[i]) {
                assert!(
                    (actual - expected).abs() <= tolerance,
                    "{name}: {actual}, not {expected}, at {level:?} of {conv:?}"
                );
            }
        }
    }
}

fn random_axis(rng: &mut SmallRng) -> Axis {
    Axis {
        input: pick(rng, &[0, 1, 1, 2, 3, 5, 7, 8, 12, 14, 19, 28, 40, 300, 500]),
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
            (pick(rng, &[1, 1, 1, 2, 3]), [0, 1, 1, 2, 3, 8, 16, 20, 33, 50, 70, 140, 300]);
        Convolution {
            batch: pick(rng, &[0, 1, 1, 1, 2, 3, 5, 11, 37]),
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
            .find(|conv| conv.is_valid() && winograd::suits(conv) && affordable(conv));
        check(rng, &conv.unwrap());
    }
}

#[test]
fn each_result_of_winograds_method_follows_its_own_terms_beside_hard_values() {
    let rng = &mut seeded();
    for trial in 0..60 {
        let [height, width] = [(); 2].map(|()| {
            let input = pick(rng, &[14, 19]);
            Axis { input, kernel: 3, stride: 1, pad: pick(rng, &[0, 1, 2]), dilation: 1 }
        });
        let (channels, filters) = (pick(rng, &[16, 19]), pick(rng, &[16, 21]));
        let conv = Convolution { batch: 3, channels, filters, groups: 1, height, width };
        assert!(winograd::suits(&conv));
        let lens = [
            3 * channels * conv.input_plane(),
            filters * channels * 9,
            3 * filters * conv.output_plane(),
        ];
        let [mut data, weight, mut out_grad] = lens.map(|len| small_integers(rng, len));
        // The lower rows of every image are masked, and the hard values are just past their reach.
        if trial % 2 == 0 {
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
        for level in Level::all() {
            let mut actual = lens.map(|len| vec![f32::NAN; len]);
            let [data_grad, weight_grad, out] = &mut actual;
            conv.data_gradient(level, &out_grad, &weight, data_grad);
            conv.weight_gradient(level, &out_grad, &data, weight_grad, None);
            conv.forward(level, &data, &weight, None, out);
            for i in 0..3 {
                assert_within(&actual[i], &expected[i], &bounds[i], (trial, i, level, conv));
            }
        }
    }
}
