//! The axes of a loop, as kernels take them.

const MOST_AXES: usize = 8;

/// `Walk` in `prelude.cu`. The innermost axis is first.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Walk {
    pub rank: usize,
    pub dims: [usize; MOST_AXES],
    pub steps: [[i64; MOST_AXES]; 2],
}

impl Walk {
    /// From each axis' length and its steps in two arrays, outermost first. Axes are merged where
    /// both arrays allow it; none if too many are left.
    pub fn new(axes: impl DoubleEndedIterator<Item = (usize, [i64; 2])>) -> Option<Self> {
        let mut walk = Self::default();
        for (length, steps) in axes.rev().filter(|(length, _)| *length != 1) {
            let continues = |last: &usize| {
                (0..2).all(|i| walk.steps[i][*last] * walk.dims[*last] as i64 == steps[i])
            };
            if let Some(last) = walk.rank.checked_sub(1).filter(continues) {
                walk.dims[last] *= length;
                continue;
            }
            *walk.dims.get_mut(walk.rank)? = length;
            (0..2).for_each(|i| walk.steps[i][walk.rank] = steps[i]);
            walk.rank += 1;
        }
        Some(walk)
    }

    pub fn count(&self) -> usize {
        self.dims[..self.rank].iter().product()
    }

    /// Whether the innermost axis has adjacent elements in both arrays.
    pub fn has_rows(&self) -> bool {
        self.rank == 0 || self.steps.iter().all(|steps| steps[0] == 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn axes_merge_only_where_both_arrays_continue() {
        let walk =
            Walk::new([(2, [24, 12]), (1, [0, 0]), (3, [4, 4]), (4, [1, 1])].into_iter()).unwrap();
        assert_eq!((walk.rank, &walk.dims[..2], walk.steps[0][1]), (2, &[12, 2][..], 24));
        assert_eq!(Walk::new((0..9).map(|axis| (2, [1 << axis, 1]))), None);
    }
}
