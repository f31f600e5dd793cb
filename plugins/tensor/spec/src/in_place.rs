//! Assignments that touch only the assigned elements when the output is the first input.

use remx_sdk::kernel::{Kernel, Request};
use remx_sdk::prelude::*;

/// Fewer elements than this are not worth a thread.
pub const TASK: usize = 4 * parallel::GRAIN;

pub fn copy_all<T: Copy + Send + Sync>(source: &[T], target: &mut [T]) {
    parallel::rows(target, TASK, TASK, |index, part| {
        part.copy_from_slice(&source[index * TASK..][..part.len()]);
    });
}

/// An operator's own kernel, declared safe in place. It must reach input 0 by [`start_from_input`].
pub struct InPlace<P>(P);

impl<P: Operator + Params> Kernel for InPlace<P> {
    const IN_PLACE: bool = true;

    fn prepare(request: &Request) -> Result<Option<Self>> {
        // Another input like the output could be the output too, as in `a[::-1] = a`.
        let is_safe = !request.inputs()[1..].contains(&request.outputs()[0]);
        is_safe.then(|| request.params().map(Self)).transpose()
    }

    fn run(&self, call: &Call) -> Result<()> {
        self.0.compute(call)
    }
}

/// The output, holding the elements of input 0.
#[allow(clippy::mut_from_ref)]
pub fn start_from_input<'a, T: Bits>(call: &'a Call) -> &'a mut [T] {
    let out = call.output_slice::<T>(0);
    if call.raw(In(0)).data != out.as_mut_ptr().cast() {
        copy_all(call.input_slice(0), out);
    }
    out
}
