use rand::Rng;

use super::*;
use crate::testing::{pick, seeded, small_integers};

#[test]
fn every_pass_matches_the_definition_even_far_from_zero() {
    let rng = &mut seeded();
    for trial in 0..200 {
        let dims @ [outer, channels, inner] = match trial % 2 {
            0 => [pick(rng, &[1, 2, 9]), pick(rng, &[1, 3]), pick(rng, &[1, 7, 16, 49, 196, 2500])],
            _ => [pick(rng, &[1, 2, 50, 1100]), pick(rng, &[1, 3, 20, 64, 300]), 1],
        };
        let (len, centre) = (outer * channels * inner, pick(rng, &[0.0, 1e4]));
        let data: Vec<f32> =
            (0..len).map(|_| centre + rng.random_range(-8..8) as f32 / 8.0).collect();
        let (head, means) = (small_integers(rng, len), vec![centre; channels]);
        let sum = |channel: usize, term: &dyn Fn(f64, f64) -> f64| -> f64 {
            let own = (0..outer)
                .flat_map(|i| (0..inner).map(move |j| (i * channels + channel) * inner + j));
            own.map(|i| term(head[i].into(), data[i].into())).sum()
        };
        let limits = if inner == 1 { [-4.0, 50.0] } else { [f32::NEG_INFINITY, f32::INFINITY] };
        let gradient = Sums::Gradient { head: &head, data: &data, means: &means };
        for (sums, other) in [(Sums::Moments(&data), None), (gradient, Some(&head[..]))] {
            let derive = |channel, found: [f64; 2]| {
                if other.is_some() {
                    let dot = sum(channel, &|g, x| g * (x - f64::from(centre)));
                    assert_eq!(found, [sum(channel, &|g, _| g), dot], "{dims:?}");
                } else {
                    let count = (outer * inner) as f64;
                    let mean = sum(channel, &|_, x| x) / count;
                    let variance = sum(channel, &|_, x| (x - mean).powi(2)) / count;
                    assert!(
                        (found[0] - mean).abs() < 1e-6 && (found[1] - variance).abs() < 1e-5,
                        "{dims:?}"
                    );
                }
                let shift = channel as f32;
                (Affine { other_scale: 3.0, mean: centre, scale: 2.0, shift }, [shift; 2])
            };
            let element = |i: usize| {
                let own = (data[i] - centre) * 2.0 + (i / inner % channels) as f32;
                (other.map_or(0.0, |g| 3.0 * g[i]) + own).clamp(limits[0], limits[1])
            };
            for level in Level::all() {
                let mut out = vec![f32::NAN; len];
                let map = Map { x: &data, other, limits, formula: None, out: &mut out };
                let results = run(level, dims, sums, derive, Some(map));
                assert!(results.into_iter().eq((0..channels).map(|channel| [channel as f32; 2])));
                assert!(out.into_iter().eq((0..len).map(element)), "{dims:?} at {level:?}");
            }
        }
    }
}
