//! Every method against the definition of pooling.

use rand::Rng;

use super::{Method, Pooling, Reduction, Span};
use crate::simd::Level;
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

fn reference(pooling: &Pooling, head: &[f32], data: &[f32]) -> [Vec<f32>; 2] {
    let (mut out, mut grad) = (vec![0.0; head.len()], vec![0.0; data.len()]);
    for (index, out) in out.iter_mut().enumerate() {
        let [plane, i, j] = unravel(index, [usize::MAX, pooling.rows.len(), pooling.columns.len()]);
        let row = |y| {
            pooling.columns[j]
                .covered
                .clone()
                .map(move |x| (plane * pooling.height + y) * pooling.width + x)
        };
        let places = pooling.rows[i].covered.clone().flat_map(row);
        if pooling.reduction == Reduction::Max {
            let beats = |a: f32, b: f32| a > b || (a.is_nan() && !b.is_nan());
            let best = places
                .reduce(|best, next| if beats(data[next], data[best]) { next } else { best })
                .unwrap();
            *out = data[best];
            grad[best] += head[index];
        } else {
            *out = places.clone().map(|place| data[place]).sum::<f32>() / pooling.divisor(i, j);
            places.for_each(|place| grad[place] += head[index] / pooling.divisor(i, j));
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
        let pooling = Pooling::new(reduction, size, size.map(|len| spans(len, window))).unwrap();
        methods.push(pooling.method);
        let (planes, (input, output)) = (pick(rng, &[0, 1, 3, 8, 21]), pooling.plane_lens());
        let (head, mut data) =
            (small_integers(rng, planes * output), small_integers(rng, planes * input));
        let rate = pick(rng, &[0.0, 0.02, 0.9]);
        for x in &mut data {
            if rng.random_bool(rate) {
                *x = pick(rng, &[f32::NAN, f32::NEG_INFINITY, f32::NEG_INFINITY]);
            }
        }
        let expected = reference(&pooling, &head, &data);
        for level in Level::all() {
            let (mut out, mut grad) = (vec![77.0; head.len()], vec![77.0; data.len()]);
            pooling.forward(level, &data, &mut out);
            pooling.backward(level, &head, &data, &mut grad);
            let same = |(a, b): (&f32, &f32)| a == b || (a.is_nan() && b.is_nan());
            assert!(
                out.iter().zip(&expected[0]).all(same),
                "output: {size:?} {window:?} {reduction:?} {level:?}"
            );
            assert!(grad == expected[1], "gradient: {size:?} {window:?} {reduction:?} {level:?}");
        }
    }
    assert!(
        [Method::Halving, Method::WholePlane, Method::Windows]
            .iter()
            .all(|method| methods.contains(method))
    );
}
