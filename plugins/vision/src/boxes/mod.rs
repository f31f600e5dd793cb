//! Bounding boxes: comparing, coding, matching and suppressing them.

mod coding;
mod formulas;
mod matching;
mod multibox;
mod multibox_target;
mod proposal;
mod rectangle;
mod suppression;

use remx_sdk::scratch;
use remx_vision_spec::limit;

/// The indices of the `limit` highest scores, from the highest down. Ties keep their order, and NaN
/// comes last.
fn ranked(scores: impl Iterator<Item = (usize, f64)>, limit: usize) -> Vec<usize> {
    // An integer that falls as the score rises.
    let key = |score: f64| match (score + 0.0).to_bits() {
        _ if score.is_nan() => u64::MAX,
        bits if score < 0.0 => bits,
        bits => !bits & (u64::MAX >> 1),
    };
    let mut pairs: Vec<(u64, usize)> =
        scratch::collect(scores.map(|(index, score)| (key(score), index)));
    if limit < pairs.len() {
        pairs.select_nth_unstable(limit);
        pairs.truncate(limit);
    }
    pairs.sort_unstable();
    scratch::collect(pairs.into_iter().map(|(_, index)| index))
}
