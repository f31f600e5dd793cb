//! Sums, products, extremes and their positions.

use remx_sdk::kernel::Request;
use remx_sdk::{DType, Result, register};
use remx_tensor_spec::axes::Axes;

use super::{GpuKernel, Run, holds_indices, offer};
use crate::routines::reduce::{Reducer, Reduction, SUM};

macro_rules! reductions {
    ($($index:literal: $name:literal = $reducer:expr,)*) => {
        const REDUCTIONS: &[(&str, Reducer)] = &[$(($name, $reducer)),*];
        register!(|offers| { $(offer::<Reduced<$index>>(offers, $name);)* });
    };
}

reductions! {
    0: "sum" = SUM,
    1: "mean" = SUM,
    2: "nansum" = "Sum<true>",
    3: "prod" = "Product<false>",
    4: "nanprod" = "Product<true>",
    5: "max" = "Extreme<true>",
    6: "min" = "Extreme<false>",
    7: "argmax" = "Position<true>",
    8: "argmin" = "Position<false>",
    9: "_argmax_int64" = "Position<true>",
    10: "_argmin_int64" = "Position<false>",
}

struct Reduced<const INDEX: usize>(Reduction);

impl<const INDEX: usize> GpuKernel for Reduced<INDEX> {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let ((name, reducer), data, out) =
            (REDUCTIONS[INDEX], &request.inputs()[0], &request.outputs()[0]);
        let is_reduced = request.params::<Axes>()?.reduced(data.shape().len())?;
        let length = data.size() / out.size();
        if name.contains("arg") && !holds_indices(out.dtype(), length)
            || name == "mean" && out.dtype() == DType::BOOL
        {
            return Ok(None);
        }
        let divisor = if name == "mean" { length } else { 1 };
        Ok(Reduction::new(reducer, data, &is_reduced, out.dtype(), divisor).map(Self))
    }

    unsafe fn queue(&self, run: &Run) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.0.run(run.gpu, run.input(0), run.output(0)) }
    }
}
