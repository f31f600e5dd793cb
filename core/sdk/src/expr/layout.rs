//! How broadcast inputs line up with a result.

use remx_abi::{Result, Tuple, ensure};

/// The shape that all of `shapes` broadcast to.
pub fn broadcast_shape<'a>(shapes: impl IntoIterator<Item = &'a [usize]>) -> Result<Vec<usize>> {
    let mut joint: Vec<usize> = Vec::new();
    for shape in shapes {
        let fits =
            joint.iter().rev().zip(shape.iter().rev()).all(|(&a, &b)| a == b || a == 1 || b == 1);
        ensure!(fits, "shapes {} and {} cannot be broadcast together", Tuple(&joint), Tuple(shape));
        joint.splice(0..0, std::iter::repeat_n(1, shape.len().saturating_sub(joint.len())));
        for (joint, &dim) in
            joint.iter_mut().rev().zip(shape.iter().rev()).filter(|(_, dim)| **dim != 1)
        {
            *joint = dim;
        }
    }
    Ok(joint)
}

/// A result's axes, merged wherever every input allows it, and each input's steps along them.
#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    /// Outermost first. There is at least one.
    pub dims: Vec<usize>,
    /// For each input, in elements: 0 where it is repeated. The last is 0 or 1.
    pub strides: Vec<Vec<usize>>,
}

impl Layout {
    /// Fails unless each input broadcasts to `result`.
    pub fn new(inputs: &[&[usize]], result: &[usize]) -> Result<Self> {
        let from_end = |shape: &[usize], back: usize| {
            shape.len().checked_sub(back + 1).map_or(1, |i| shape[i])
        };
        for &input in inputs {
            let fits = (0..input.len())
                .all(|back| [1, from_end(result, back)].contains(&from_end(input, back)));
            ensure!(fits, "shape {} cannot be broadcast to {}", Tuple(input), Tuple(result));
        }
        let mut dims: Vec<usize> = Vec::new();
        let mut strides = vec![Vec::new(); inputs.len()];
        let mut steps = vec![1; inputs.len()];
        for back in (0..result.len()).filter(|&back| from_end(result, back) != 1) {
            let length = from_end(result, back);
            let repeats = |input: usize| from_end(inputs[input], back) == 1;
            let continues = |input: usize| (strides[input].last() == Some(&0)) == repeats(input);
            match dims.last_mut() {
                Some(inner) if (0..inputs.len()).all(continues) => *inner *= length,
                _ => {
                    dims.push(length);
                    (0..inputs.len())
                        .for_each(|i| strides[i].push(if repeats(i) { 0 } else { steps[i] }));
                }
            }
            (0..inputs.len()).filter(|&i| !repeats(i)).for_each(|i| steps[i] *= length);
        }
        if dims.is_empty() {
            return Ok(Self { dims: vec![1], strides: vec![vec![0]; inputs.len()] });
        }
        dims.reverse();
        strides.iter_mut().for_each(|strides| strides.reverse());
        Ok(Self { dims, strides })
    }

    /// The number of elements of the result.
    pub fn size(&self) -> usize {
        self.dims.iter().product()
    }

    /// The element of an input that element `index` of the result reads.
    pub fn offset(&self, input: usize, mut index: usize) -> usize {
        let mut offset = 0;
        for (&dim, &stride) in self.dims.iter().zip(&self.strides[input]).rev() {
            offset += index % dim * stride;
            index /= dim;
        }
        offset
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{ArrayD, IxDyn};
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn offsets_agree_with_ndarray_on_random_shapes() {
        let mut random = crate::Stream::seed_from_u64(2);
        for _ in 0..300 {
            let result: Vec<usize> =
                (0..random.random_range(0..5)).map(|_| random.random_range(1..4)).collect();
            let mut input = || -> Vec<usize> {
                let skipped = random.random_range(0..=result.len());
                result[skipped..].iter().map(|&dim| if random.random() { dim } else { 1 }).collect()
            };
            let inputs = [input(), input()];
            let layout = Layout::new(&[&inputs[0], &inputs[1]], &result).unwrap();
            for (index, shape) in inputs.iter().enumerate() {
                let numbered =
                    ArrayD::from_shape_vec(IxDyn(shape), (0..shape.iter().product()).collect());
                let expected: Vec<usize> =
                    numbered.unwrap().broadcast(IxDyn(&result)).unwrap().iter().copied().collect();
                let offsets: Vec<usize> =
                    (0..layout.size()).map(|i| layout.offset(index, i)).collect();
                assert_eq!(offsets, expected, "{inputs:?} to {result:?}");
            }
        }
    }
}
