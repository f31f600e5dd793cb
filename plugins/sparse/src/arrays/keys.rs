//! Lists of keys. A key is the index of a stored row, or the flat index of a stored CSR element.

use std::ops::Range;

use remx_sdk::Result;

use super::{ABSENT, Indices};

/// The keys of either of two rising lists, and where each is in the one and in the other.
pub fn merge(one: &[i64], other: &[i64]) -> Result<[Indices; 3]> {
    let room = || Indices::allocate(one.len() + other.len());
    let mut lists = [room()?, room()?, room()?];
    let [all, left, right] = lists.each_mut().map(|list| &mut **list);
    let (mut i, mut j, mut count) = (0, 0, 0);
    while i < one.len() || j < other.len() {
        let [a, b] = [one.get(i), other.get(j)].map(|key| key.copied().unwrap_or(i64::MAX));
        // No branch depends on the keys, since none could be predicted.
        (all[count], left[count], right[count]) =
            (a.min(b), i as i64 | -i64::from(a > b), j as i64 | -i64::from(b > a));
        (i, j, count) = (i + usize::from(a <= b), j + usize::from(b <= a), count + 1);
    }
    let [all, left, right] = lists.map(|list| list.first(count));
    Ok([all?, left?, right?])
}

/// Where each of the `wanted` keys is in `stored`, or [`ABSENT`]. Both rise.
pub fn positions(wanted: &[i64], stored: &[i64]) -> Result<Indices> {
    if stored.len() / 16 > wanted.len() {
        return Indices::collect(wanted.iter().map(|&key| position(key, stored)));
    }
    let mut list = Indices::collect(std::iter::repeat_n(ABSENT, wanted.len()))?;
    let (found, mut i, mut j) = (&mut *list, 0, 0);
    while let (Some(&a), Some(&b)) = (wanted.get(i), stored.get(j)) {
        found[i] = j as i64 | -i64::from(a != b);
        (i, j) = (i + usize::from(a <= b), j + usize::from(b <= a));
    }
    Ok(list)
}

pub fn position(key: i64, stored: &[i64]) -> i64 {
    stored.binary_search(&key).map_or(ABSENT, |position| position as i64)
}

/// The ranges between neighbouring `starts`.
pub fn ranges(starts: &[i64]) -> impl ExactSizeIterator<Item = Range<usize>> {
    starts.windows(2).map(|ends| ends[0] as usize..ends[1] as usize)
}

/// The positions in a list of indices, sorted by index.
pub struct Groups {
    /// The indices that occur, rising.
    pub indices: Indices,
    /// Where the positions of each index start, and last their count.
    pub starts: Indices,
    /// Those of one index rise, so that sums do not depend on the threads.
    pub positions: Indices,
}

impl Groups {
    /// The indices go from 0 up to `limit`.
    pub fn new(indices: &[i64], limit: usize) -> Result<Self> {
        let positions = radix_order(indices, limit)?;
        let mut lists =
            [Indices::allocate(indices.len() + 1)?, Indices::allocate(indices.len() + 1)?];
        let [distinct, starts] = lists.each_mut().map(|list| &mut **list);
        let (mut count, mut last) = (0, ABSENT);
        for (start, &position) in (0..).zip(&*positions) {
            let index = indices[position as usize];
            (distinct[count], starts[count]) = (index, start);
            count += usize::from(index != std::mem::replace(&mut last, index));
        }
        starts[count] = indices.len() as i64;
        Ok(Self { indices: lists[0].first(count)?, starts: lists[1].first(count + 1)?, positions })
    }
}

/// A stable radix sort, with no more buckets than are worth their cost.
fn radix_order(indices: &[i64], limit: usize) -> Result<Indices> {
    let bits = limit.max(2).next_power_of_two().ilog2();
    let width = bits.div_ceil(bits.div_ceil(indices.len().clamp(1 << 8, 1 << 14).ilog2()));
    let (mut order, mut sorted) =
        (Indices::counting(indices.len())?, Indices::allocate(indices.len())?);
    for shift in (0..bits).step_by(width as usize) {
        let digit = |index: i64| (index >> shift) as usize & ((1 << width) - 1);
        let (mut next, out) = (vec![0usize; 1 << width], &mut *sorted);
        indices.iter().for_each(|&index| next[digit(index)] += 1);
        next.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        for &position in &*order {
            let place = &mut next[digit(indices[position as usize])];
            out[*place] = position;
            *place += 1;
        }
        std::mem::swap(&mut order, &mut sorted);
    }
    Ok(order)
}
