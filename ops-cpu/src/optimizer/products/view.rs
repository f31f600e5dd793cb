//! Arithmetic on strided views of an array's elements.

use remx_tensor_spec::Strided;
use smallvec::SmallVec;

use crate::matrix::Batch;

type Axes = SmallVec<[[usize; 2]; 6]>;

/// Elements in an order. The shape that they are given does not matter, so a reshape changes nothing.
#[derive(Clone, Debug, PartialEq)]
pub struct View {
    offset: usize,
    /// Lengths and strides, outermost first. No length is 1, and no two axes could be one.
    axes: Axes,
}

impl View {
    fn new(offset: usize, given: impl IntoIterator<Item = [usize; 2]>) -> Self {
        let mut axes = Axes::new();
        for [length, stride] in given.into_iter().filter(|&[length, _]| length != 1) {
            match axes.last_mut() {
                Some(outer) if outer[1] == length * stride => *outer = [outer[0] * length, stride],
                _ => axes.push([length, stride]),
            }
        }
        Self { offset, axes }
    }

    pub fn whole(size: usize) -> Self {
        Self::new(0, [[size, 1]])
    }

    /// None if it is empty or runs backward.
    pub fn of(Strided { offset, dims, strides }: &Strided) -> Option<Self> {
        let axis = |(&length, &stride): (&usize, &i64)| {
            Some([length, stride.try_into().ok()?]).filter(|_| length > 0)
        };
        let axes: Axes = dims.iter().zip(strides).map(axis).collect::<Option<_>>()?;
        Some(Self::new((*offset).try_into().ok()?, axes))
    }

    pub fn size(&self) -> usize {
        self.axes.iter().map(|[length, _]| length).product()
    }

    /// The axis along which `stride` elements of this view lie, and how many positions that is.
    fn axis_at(&self, mut stride: usize) -> Option<(usize, usize)> {
        for (axis, &[length, _]) in self.axes.iter().enumerate().rev() {
            if stride < length {
                return Some((axis, stride));
            }
            stride = stride.is_multiple_of(length).then_some(stride / length)?;
        }
        None
    }

    /// The elements that `part` selects from this view's, if those are regular too.
    pub fn select(&self, part: &Self) -> Option<Self> {
        let (mut offset, mut rest) = (self.offset, part.offset);
        // The furthest position on each axis, which must not carry over into the next.
        let mut furthest: SmallVec<[usize; 6]> = SmallVec::from_elem(0, self.axes.len());
        for (position, &[length, stride]) in furthest.iter_mut().zip(&self.axes).rev() {
            (*position, rest) = (rest % length, rest / length);
            offset += *position * stride;
        }
        let mut axes = Axes::new();
        for &[mut length, mut stride] in part.axes.iter().rev() {
            while length > 1 && stride > 0 {
                let (axis, step) = self.axis_at(stride)?;
                let [room, own_stride] = self.axes[axis];
                let count = length.min(room.div_ceil(step));
                length.is_multiple_of(count).then_some(())?;
                axes.push([count, step * own_stride]);
                furthest[axis] += (count - 1) * step;
                (length, stride) = (length / count, stride * count);
            }
            axes.push([length, 0]);
        }
        let fits = furthest.iter().zip(&self.axes).all(|(position, [length, _])| position < length);
        (fits && rest == 0).then(|| Self::new(offset, axes.into_iter().rev()))
    }

    /// The same elements in the order of their addresses.
    fn sorted(&self) -> Self {
        let mut axes = self.axes.clone();
        axes.sort_by_key(|&[_, stride]| std::cmp::Reverse(stride));
        Self::new(self.offset, axes)
    }

    /// For a permutation of an array, the one that undoes it.
    pub fn inverse(&self) -> Option<Self> {
        let mut inner = self.size();
        let weigh = |&[length, stride]: &[usize; 2]| {
            inner /= length;
            (std::cmp::Reverse(stride), [length, inner])
        };
        let mut axes: SmallVec<[_; 6]> = self.axes.iter().map(weigh).collect();
        axes.sort();
        Self::cover(&[self], self.size()).then(|| Self::new(0, axes.iter().map(|axis| axis.1)))
    }

    /// Whether the parts hold each element of an array once. It knows only parts of one form that
    /// are evenly spaced.
    pub fn cover(parts: &[&Self], size: usize) -> bool {
        let mut parts: SmallVec<[Self; 3]> = parts.iter().map(|part| part.sorted()).collect();
        parts.sort_by_key(|part| part.offset);
        let distance = parts.get(1).map_or(0, |second| second.offset);
        let is_regular = |(index, part): (usize, &Self)| {
            part.offset == index * distance && part.axes == parts[0].axes
        };
        let all = Self::new(0, parts[0].axes.iter().copied().chain([[parts.len(), distance]]));
        parts.iter().enumerate().all(is_regular) && all.sorted() == Self::whole(size)
    }

    /// As `count` matrices of some array, if their rows and their columns are evenly spaced. An axis
    /// of length 1 gets the step that it has in a dense matrix.
    pub fn as_batch(&self, [count, rows, columns]: [usize; 3]) -> Option<Batch> {
        let along = |length, stride| self.select(&Self::new(0, [[length, stride]]));
        let step = |view: Self, dense| match view.axes[..] {
            [] => Some(dense),
            [[_, stride]] => Some(stride),
            _ => None,
        };
        let steps = [step(along(rows, columns)?, columns)?, step(along(columns, 1)?, 1)?];
        let axes = along(count, rows * columns)?.axes;
        let all = axes.iter().copied().chain([[rows, steps[0]], [columns, steps[1]]]);
        (Self::new(self.offset, all) == *self).then(|| {
            let (offset, axes) = (self.offset, axes.to_vec());
            Batch { array: 0, offset, axes, shape: [rows, columns], steps }
        })
    }
}

#[cfg(test)]
mod tests {
    use rand::Rng;
    use rand::seq::SliceRandom;

    use super::*;
    use crate::testing::{pick, seeded};

    fn positions(view: &View) -> Vec<usize> {
        view.axes.iter().fold(vec![view.offset], |starts, &[length, stride]| {
            starts.iter().flat_map(|start| (0..length).map(move |i| start + i * stride)).collect()
        })
    }

    /// A permutation of `size` elements, of which it may take a part, or repeat one.
    fn random_view(rng: &mut impl Rng, mut size: usize, is_whole: bool) -> View {
        let mut dims = Vec::new();
        while size > 1 {
            let divisors: Vec<usize> = (2..=size).filter(|&it| size.is_multiple_of(it)).collect();
            dims.push(divisors[rng.random_range(0..divisors.len())]);
            size /= dims[dims.len() - 1];
        }
        let mut view = Strided::whole(&dims);
        for axis in (0..dims.len()).filter(|_| !is_whole) {
            let (start, step) = (rng.random_range(0..dims[axis]), rng.random_range(0..3));
            if rng.random_bool(0.3) {
                let most = (dims[axis] - 1 - start).checked_div(step).map_or(3, |steps| steps + 1);
                view = view.stepped(axis, start as i64, rng.random_range(1..=most), step as i64);
            }
        }
        let mut order: Vec<usize> = (0..dims.len()).collect();
        order.shuffle(rng);
        View::of(&view.permuted(&order)).unwrap()
    }

    #[test]
    fn views_of_views_have_the_right_elements() {
        let (rng, mut regular) = (&mut seeded(), 0);
        for _ in 0..5000 {
            let size = pick(rng, &[1, 24, 36, 64, 120]);
            let outer = random_view(rng, size, false);
            let (all, part) = (positions(&outer), random_view(rng, outer.size(), false));
            if let Some(view) = outer.select(&part) {
                assert!(
                    positions(&view).into_iter().eq(positions(&part).into_iter().map(|i| all[i]))
                );
                regular += 1;
            }
            let (columns, rows) = (pick(rng, &[1, 2, 3, 4]), pick(rng, &[1, 2, 3]));
            let shape = [all.len() / (rows * columns), rows, columns];
            let fits = all.len().is_multiple_of(rows * columns);
            if let Some(it) = fits.then(|| outer.as_batch(shape)).flatten() {
                let place = |[b, i, j]: [usize; 3]| it.start(b) + i * it.steps[0] + j * it.steps[1];
                assert!((0..all.len()).all(|i| all[i] == place(crate::tasks::unravel(i, shape))));
            }
            let mut sorted = all.clone();
            sorted.sort_unstable();
            assert_eq!(View::cover(&[&outer], size), sorted.into_iter().eq(0..size));
        }
        assert!(regular > 3000, "{regular}");
    }

    #[test]
    fn a_permutation_and_its_inverse_cancel() {
        let rng = &mut seeded();
        for _ in 0..500 {
            let view = random_view(rng, 120, true);
            let (there, back) = (positions(&view), positions(&view.inverse().unwrap()));
            assert!(back.into_iter().map(|i| there[i]).eq(0..120));
        }
    }

    #[test]
    fn parts_cover_an_array_only_if_they_are_apart() {
        let third = |index| View::of(&Strided::whole(&[4, 3, 5]).narrowed(1, index, 1)).unwrap();
        assert!(View::cover(&[&third(2), &third(0), &third(1)], 60));
        assert!(!View::cover(&[&third(0), &third(0), &third(1)], 60));
        assert!(!View::cover(&[&third(0), &third(1)], 60));
    }
}
