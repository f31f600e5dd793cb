//! Skips a costly side of a `SELECT` in the tiles where no element takes it.

use remx_sdk::expr::{Primitive, Scalar};
use remx_sdk::simd::{Level, vectorized};

use super::primitives::{Operand, cost};
use super::program::{Action, Step};

/// One side of the selections by one condition.
#[derive(Clone, Copy, PartialEq)]
pub struct Branch {
    /// The step that computes it.
    pub condition: usize,
    /// Whether it is the side for a condition that is not 0.
    holds: bool,
}

impl Branch {
    /// It stops at the first block that takes the branch, so mixed data costs next to nothing.
    ///
    /// # Safety
    /// `condition` must have `len` values, unless it is uniform.
    pub unsafe fn is_taken<T: Scalar>(
        self,
        level: Level,
        condition: Operand<T>,
        len: usize,
    ) -> bool {
        let len = if condition.is_uniform { 1 } else { len };
        // SAFETY: the caller's promise.
        let values = unsafe { std::slice::from_raw_parts(condition.values, len) };
        vectorized!(level, _s => {
            let ((blocks, rest), takes) = (values.as_chunks::<64>(), |&x: &T| (x != T::zero()) == self.holds);
            for block in blocks {
                if block.iter().fold(false, |any, x| any | takes(x)) {
                    return true;
                }
            }
            rest.iter().any(takes)
        })
    }
}

/// Gives its `branch` to each step that only one costly branch reads.
pub fn mark<T>(steps: &mut [Step<T>], results: &[usize]) {
    // For each step that is read, the branch that all its readers so far are in.
    let mut readers: Vec<Option<Option<Branch>>> = vec![None; steps.len()];
    results.iter().for_each(|&result| readers[result] = Some(None));
    let mut costly = Vec::new();
    for (index, step) in steps.iter_mut().enumerate().rev() {
        let Action::Compute { primitive, operands, .. } = step.action else { continue };
        step.branch = readers[index].flatten().filter(|branch| branch.condition < index);
        costly.extend(step.branch.filter(|_| cost(primitive) >= cost(Primitive::EXP)));
        for (position, operand) in operands.into_iter().enumerate() {
            let branch = match (primitive, position) {
                (Primitive::SELECT, 1..) => {
                    Some(Branch { condition: operands[0], holds: position == 1 })
                }
                _ => step.branch,
            };
            readers[operand] =
                Some(branch.filter(|_| readers[operand].is_none_or(|it| it == branch)));
        }
    }
    steps.iter_mut().for_each(|step| step.branch = step.branch.filter(|it| costly.contains(it)));
}
