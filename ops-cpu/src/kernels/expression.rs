//! The kernel of every expression operator.

use remx_sdk::expr::Layout;
use remx_sdk::kernel::{ANY_EXPRESSION, Kernel, Request};
use remx_sdk::{Call, Port, Result, Spec, register};
use smallvec::SmallVec;

use crate::expression::Compiled;

register!(|offers| offers.kernel::<Expression>(ANY_EXPRESSION));

struct Expression {
    compiled: Compiled,
    /// The outputs, and then the mutated inputs.
    targets: Vec<Port>,
}

impl Kernel for Expression {
    const IN_PLACE: bool = true;

    fn prepare(request: &Request) -> Result<Option<Self>> {
        let Some(formula) = request.formula() else {
            return Ok(None);
        };
        let (inputs, mutated) = (request.inputs(), request.mutated());
        let targets: Vec<&Spec> =
            request.outputs().iter().chain(mutated.iter().map(|&i| &inputs[i])).collect();
        let Some(first) = targets.first() else { return Ok(None) };
        let fits = formula.results().len() == targets.len()
            && formula.input_count() <= inputs.len()
            && targets.iter().all(|target| target.size() == first.size())
            && inputs.iter().chain(request.outputs()).all(|spec| spec.dtype().is_known());
        let shapes: Vec<&[usize]> = inputs.iter().map(Spec::shape).collect();
        let (true, Ok(layout)) = (fits, Layout::new(&shapes, first.shape())) else {
            return Ok(None);
        };
        let input_types: Vec<_> = inputs.iter().map(Spec::dtype).collect();
        let target_types: Vec<_> = targets.iter().map(|target| target.dtype()).collect();
        Ok(Some(Self {
            compiled: Compiled::new(super::level()?, &formula, layout, &input_types, &target_types),
            targets: (0..request.outputs().len())
                .map(Port::Out)
                .chain(mutated.iter().copied().map(Port::In))
                .collect(),
        }))
    }

    fn run(&self, call: &Call) -> Result<()> {
        // Filled in place, because collecting copies the whole buffer, which a small call notices.
        let (mut inputs, mut targets) = (SmallVec::<[_; 8]>::new(), SmallVec::<[_; 4]>::new());
        (0..call.input_count()).for_each(|i| inputs.push(call.raw(Port::In(i))));
        self.targets.iter().for_each(|&port| targets.push(call.raw(port)));
        // Gluon zeroes a gradient for every weight, which a prediction never touches again.
        if self.compiled.is_zeros() && call.is_zeroed(self.targets[0]) {
            return Ok(());
        }
        // SAFETY: the host lends tensors of the prepared shapes and types, and a writable one
        // overlaps only an input that is the same in both.
        unsafe { self.compiled.run(&inputs, &targets) };
        Ok(())
    }
}
