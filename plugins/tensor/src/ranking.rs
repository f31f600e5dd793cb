//! Finds the first elements of each lane in sorted order, with memory for those alone.

use remx_sdk::prelude::*;
use remx_sdk::simd::vectorized;
use remx_tensor_spec::elements::{Elements, Reader};
use remx_tensor_spec::sort_key;

use crate::dims::Lanes;

/// How many elements are compared with one limit.
const RUN: usize = 256;
/// For a `k` up to this, the first limit comes from as many groups of elements.
const GROUPS: usize = 16;

pub struct Ranking {
    pub lanes: Lanes,
    /// How many elements of each lane are wanted.
    pub k: usize,
    pub rising: bool,
}

/// An element's key and its index in one number, which sorts by both.
trait Entry: Ord + Copy + Send {
    fn new(key: i64, index: usize) -> Self;
    fn key(self) -> i64;
    fn index(self) -> i64;
}

const LOW_HALF: i64 = u32::MAX as i64;

/// For keys and indices of 32 bits.
impl Entry for i64 {
    fn new(key: i64, index: usize) -> Self {
        key << 32 | index as i64
    }

    fn key(self) -> i64 {
        self >> 32
    }

    fn index(self) -> i64 {
        self & LOW_HALF
    }
}

impl Entry for i128 {
    fn new(key: i64, index: usize) -> Self {
        i128::from(key) << 64 | index as i128
    }

    fn key(self) -> i64 {
        (self >> 64) as i64
    }

    fn index(self) -> i64 {
        self as i64
    }
}

/// As [`sort_key`], but of no more bits than the element.
#[inline(always)]
fn key<T: Number>(x: T) -> i64 {
    if T::DTYPE != DType::F32 {
        return sort_key(x);
    }
    let x = x.as_f64() as f32;
    let magnitude = x.abs().to_bits() as i32;
    let signed = if x < 0.0 { -magnitude } else { magnitude };
    (if x.is_nan() { i32::MAX } else { signed }).into()
}

/// One task's source of keys, of which the lowest ranks first.
struct Keys<'a, T> {
    ranking: &'a Ranking,
    data: Elements<'a, T>,
    reader: Reader<'a, T>,
    gathered: [T; RUN],
    run: [i64; RUN],
}

impl<T: Number> Keys<'_, T> {
    /// Calls `body` with the index at which each run of a lane starts, and its keys.
    fn visit(&mut self, lane: usize, body: &mut dyn FnMut(usize, &[i64])) {
        let Lanes { length, inner, .. } = self.ranking.lanes;
        let first = lane / inner * length * inner + lane % inner;
        let flip = if self.ranking.rising { 0 } else { !0 };
        for start in (0..length).step_by(RUN) {
            let keys = &mut self.run[..RUN.min(length - start)];
            let values = if inner == 1 {
                self.reader.read(first + start..first + start + keys.len())
            } else {
                for (index, value) in (start..).zip(&mut self.gathered[..keys.len()]) {
                    *value = self.data.get(first + index * inner);
                }
                &self.gathered
            };
            vectorized!(_s => for (out, &x) in keys.iter_mut().zip(values) {
                *out = key(x) ^ flip;
            });
            body(start, keys);
        }
    }
}

/// As [`Keys::visit`], for one lane.
type Visit<'a> = &'a mut dyn FnMut(&mut dyn FnMut(usize, &[i64]));

impl Ranking {
    /// Fills `by_lane` with `k` indices for each lane. Equal elements keep their order.
    pub fn rank<T: Number>(&self, data: Elements<T>, by_lane: &mut [i64]) {
        let (k, length) = (self.k, self.lanes.length);
        let is_narrow = size_of::<T>() == 4 && length as i64 <= LOW_HALF;
        let cost = length.max(1) * if k <= GROUPS { 2 } else { 8 };
        let per_task = parallel::GRAIN.div_ceil(cost);
        parallel::rows(by_lane, per_task * k, per_task * cost, |task, out| {
            let (reader, gathered, run) = (data.reader(), [T::zero(); RUN], [0; RUN]);
            let mut keys = Keys { ranking: self, data, reader, gathered, run };
            let (mut narrow, mut wide) = (Vec::<i64>::new(), Vec::<i128>::new());
            for (lane, out) in (task * per_task..).zip(out.chunks_mut(k)) {
                let visit: Visit = &mut |body| keys.visit(lane, body);
                match is_narrow {
                    true if k == length => order_in_place(visit, out),
                    true => self.lowest(visit, &mut narrow, out),
                    false => self.lowest(visit, &mut wide, out),
                }
            }
        });
    }

    /// Fills `out` with the indices of the `k` lowest keys, in order.
    fn lowest<E: Entry>(&self, visit: Visit, kept: &mut Vec<E>, out: &mut [i64]) {
        let room = (2 * self.k).max(2 * GROUPS);
        let cut = |kept: &mut Vec<E>| {
            let last = *kept.select_nth_unstable(self.k - 1).1;
            kept.truncate(self.k);
            last
        };
        kept.clear();
        scratch::grow(kept, self.lanes.length.min(room + RUN));
        let mut limit = i64::MAX;
        visit(&mut |start, keys| {
            if start == 0 && self.k <= GROUPS && keys.len() >= GROUPS {
                limit = first_limit(keys, self.k);
            }
            for (word, mut marks) in marks_up_to(keys, limit).into_iter().enumerate() {
                while marks != 0 {
                    let at = 64 * word + marks.trailing_zeros() as usize;
                    kept.push(E::new(keys[at], start + at));
                    marks &= marks - 1;
                }
            }
            if kept.len() >= room {
                // A later element with an equal key would lose.
                limit = cut(kept).key().saturating_sub(1);
            }
        });
        if kept.len() > self.k.max(GROUPS) {
            cut(kept);
        }
        sort(kept);
        out.iter_mut().zip(&*kept).for_each(|(out, entry)| *out = entry.index());
    }
}

/// Fills `out` with the indices of all keys in order, where an entry is no larger than an index.
fn order_in_place(visit: Visit, out: &mut [i64]) {
    visit(&mut |start, keys| {
        for ((entry, &key), index) in out[start..].iter_mut().zip(keys).zip(start..) {
            *entry = Entry::new(key, index);
        }
    });
    sort(out);
    out.iter_mut().for_each(|entry| *entry = entry.index());
}

/// A key that `k` of these are at or below, and not many more: the `k`th of the groups' lowest.
fn first_limit(keys: &[i64], k: usize) -> i64 {
    vectorized!(_s => {
        let (mut lowest, mut ranks) = ([i64::MAX; GROUPS], [0; GROUPS]);
        for row in keys.as_chunks::<GROUPS>().0 {
            (0..GROUPS).for_each(|i| lowest[i] = lowest[i].min(row[i]));
        }
        for other in lowest {
            (0..GROUPS).for_each(|i| ranks[i] += usize::from(other <= lowest[i]));
        }
        (0..GROUPS).fold(i64::MAX, |limit, i| limit.min(if ranks[i] >= k { lowest[i] } else { i64::MAX }))
    })
}

/// A bit for each key that is at or below `limit`.
fn marks_up_to(keys: &[i64], limit: i64) -> [u64; RUN / 64] {
    let mut marks = [0; RUN / 64];
    vectorized!(_s => for (marks, keys) in marks.iter_mut().zip(keys.chunks(64)) {
        *marks = (0..keys.len()).fold(0, |marks, i| marks | u64::from(keys[i] <= limit) << i);
    });
    marks
}

/// Many entries are first halved at their medians, until each thread has a part.
fn sort<E: Entry>(entries: &mut [E]) {
    if entries.len() < parallel::GRAIN {
        return entries.sort_unstable();
    }
    let mut parts = vec![entries];
    while parts.len() < parallel::thread_count() && parts[0].len() >= parallel::GRAIN / 2 {
        parallel::each(&mut parts, |part| _ = part.select_nth_unstable(part.len() / 2));
        let halves = parts.into_iter().map(|part| part.split_at_mut(part.len() / 2));
        parts = halves.flat_map(<[_; 2]>::from).collect();
    }
    parallel::each(parts, |part| part.sort_unstable());
}

#[cfg(test)]
mod tests {
    use remx_sdk::rand::{Rng, SeedableRng};
    use remx_sdk::testing::Case;
    use remx_sdk::{DType, Stream};

    #[test]
    fn the_first_k_are_those_of_a_stable_sort() {
        let mut random = Stream::seed_from_u64(1);
        for _ in 0..300 {
            let length = [1, 15, 16, 40, 256, 700, 2500][random.random_range(0..7)];
            let k = [1, 2, 16, 17, 300, length][random.random_range(0..6)].min(length);
            let (inner, rising) = (random.random_range(1..3), random.random::<bool>());
            let dtype = [DType::F32, DType::F16, DType::F64, DType::I32][random.random_range(0..4)];
            let spread = [1, 3, 2000][random.random_range(0..3)];
            let data: Vec<i32> =
                (0..2 * length * inner).map(|_| random.random_range(-spread..spread)).collect();
            let case = Case::new("topk").attr("axis", 1).attr("k", k).attr("is_ascend", rising);
            let out = &case.input_as(dtype, &[2, length, inner], &data).run().unwrap()[0];
            for (block, column) in (0..2 * inner).map(|lane| (lane / inner, lane % inner)) {
                let mut order = Vec::from_iter(0..length);
                let value = |index: usize| data[(block * length + index) * inner + column];
                order.sort_by_key(|&index| if rising { value(index) } else { -value(index) });
                let found = Vec::from_iter((0..k).map(|rank| out[[block, rank, column]] as usize));
                assert_eq!(found, order[..k], "{dtype}, {k} of {length}");
            }
        }
    }
}
