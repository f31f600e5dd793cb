//! Finds the first elements of each lane in sorted order, with memory for those alone.

use remx_sdk::prelude::*;
use remx_tensor_spec::elements::{Elements, PIECE, pieces};
use remx_tensor_spec::sort_key;

use crate::dims::Lanes;

pub struct Ranking {
    pub lanes: Lanes,
    /// How many elements of each lane are wanted.
    pub k: usize,
    pub rising: bool,
}

/// As [`sort_key`] for a type of 32 bits, in the upper half.
#[inline]
fn short_key<T: Number>(x: T) -> i64 {
    let (float, magnitude) = (x.as_f64(), (x.as_f64() as f32).abs().to_bits() as i32);
    let key = match T::DTYPE.is_float() {
        false => x.as_i64() as i32,
        true if float.is_nan() => i32::MAX,
        true if float < 0.0 => -magnitude,
        true => magnitude,
    };
    i64::from(key) << 32
}

impl Ranking {
    /// Fills `by_lane` with `k` indices for each lane. Equal elements keep their order.
    pub fn rank<T: Number>(&self, data: Elements<T>, by_lane: &mut [i64]) {
        const INDEX: i64 = u32::MAX as i64;
        let (length, flip) = (self.lanes.length, if self.rising { 0 } else { !0 });
        // Then a key and its index share one number, which is sorted where the index is wanted.
        let is_packed = size_of::<T>() == 4 && length as i64 <= INDEX;
        let packed = |x, index: usize| (short_key(x) ^ flip) & !INDEX | index as i64;
        parallel::rows(by_lane, self.k, 8 * length, |lane, first| {
            if !is_packed {
                let pair = |x, index: usize| (sort_key(x) ^ flip, index as i64);
                let lowest = self.lowest(data, lane, pair);
                return first.iter_mut().zip(lowest).for_each(|(out, (_, index))| *out = index);
            }
            if self.k == length {
                self.visit(data, lane, |x, index| first[index] = packed(x, index));
                first.sort_unstable();
            } else {
                first.copy_from_slice(&self.lowest(data, lane, packed));
            }
            first.iter_mut().for_each(|number| *number &= INDEX);
        });
    }

    /// Calls `body` with each element of a lane and its index.
    fn visit<T: Number>(&self, data: Elements<T>, lane: usize, mut body: impl FnMut(T, usize)) {
        let Lanes { length, inner, .. } = self.lanes;
        let first = lane / inner * length * inner + lane % inner;
        if inner > 1 || length < PIECE {
            return (0..length).for_each(|index| body(data.get(first + index * inner), index));
        }
        let mut reader = data.reader();
        for piece in pieces(first..first + length) {
            (piece.start - first..).zip(reader.read(piece)).for_each(|(index, &x)| body(x, index));
        }
    }

    /// The `k` lowest keys of a lane, which are distinct, in order.
    fn lowest<T: Number, K: Ord + Copy>(
        &self,
        data: Elements<T>,
        lane: usize,
        key: impl Fn(T, usize) -> K,
    ) -> Vec<K> {
        let room = (2 * self.k).max(64);
        let (mut kept, mut limit) = (scratch::reserve(room.min(self.lanes.length)), None);
        let cut = |kept: &mut Vec<K>| {
            let last = *kept.select_nth_unstable(self.k - 1).1;
            kept.truncate(self.k);
            last
        };
        self.visit(data, lane, |x, index| {
            let key = key(x, index);
            if limit.is_none_or(|limit| key < limit) {
                kept.push(key);
                if kept.len() == room {
                    limit = Some(cut(&mut kept));
                }
            }
        });
        cut(&mut kept);
        kept.sort_unstable();
        kept
    }
}
