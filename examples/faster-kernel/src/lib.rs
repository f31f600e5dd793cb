//! A kernel for one case of an existing operator: `sort` of bytes, by counting them.

use remx_sdk::kernel::{Kernel, Request};
use remx_sdk::prelude::*;

plugin!();
register!(|offers| offers.kernel::<CountingSort>("sort"));

/// A kernel parses the operator's parameters itself.
#[derive(Params)]
struct Sort {
    #[param(default = -1)]
    axis: i32,
    #[param(default = true)]
    is_ascend: bool,
}

struct CountingSort;

impl Kernel for CountingSort {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let data = &request.inputs()[0];
        let ascends = matches!(request.params(), Ok(Sort { axis: 0 | -1, is_ascend: true }));
        // Every other case is left to the operator's own kernel.
        let takes = ascends && data.dtype() == DType::U8 && data.shape().len() == 1;
        if takes {
            remx_sdk::warn(&format!("sorting {data} by counting"));
        }
        Ok(takes.then_some(Self))
    }

    fn run(&self, call: &Call) -> Result<()> {
        let mut counts = [0; 256];
        call.input_slice::<i32>(0).iter().for_each(|&byte| counts[byte as usize] += 1);
        let sorted = (0..).zip(counts).flat_map(|(byte, count)| std::iter::repeat_n(byte, count));
        call.output_slice::<i32>(0).iter_mut().zip(sorted).for_each(|(out, byte)| *out = byte);
        Ok(())
    }
}
