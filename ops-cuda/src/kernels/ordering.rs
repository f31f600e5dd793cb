//! `topk`, `sort` and `argsort`.

use std::marker::PhantomData;
use std::ptr::null_mut;

use remx_sdk::gpu::Grid;
use remx_sdk::kernel::Request;
use remx_sdk::prelude::*;
use remx_tensor_spec::ordering::{ArgSort, Returns, Sort, TopK};

use super::{GpuKernel, Run, around, holds_indices, offer};
use crate::device::{Buffer, Module};
use crate::routines::instantiate;
use crate::routines::sort::{ENTRIES, ENTRY_BYTES, sort};

register!(|offers| {
    offer::<Ranked<TopK>>(offers, "topk");
    offer::<Ranked<Sort>>(offers, "sort");
    offer::<Ranked<ArgSort>>(offers, "argsort");
});

/// `Lanes` in `ordering.cu`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Lanes {
    count: usize,
    length: usize,
    inner: usize,
    padded: usize,
    kept: usize,
}

/// With two outputs they are the values and the indices. One is the indices, or else the mask.
struct Ranked<P> {
    module: &'static Module,
    lanes: Lanes,
    is_ascending: bool,
    is_mask: bool,
    params: PhantomData<P>,
}

impl<P: Params + Into<TopK> + Send + Sync + 'static> GpuKernel for Ranked<P> {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let (data, outputs) = (&request.inputs()[0], request.outputs());
        let TopK { axis, k, ret_typ, is_ascend, .. } = request.params::<P>()?.into();
        let [outer, length, inner] = around(data.shape(), axis)?;
        let (kept, index) =
            (if k > 0 { k as usize } else { length }, outputs[outputs.len() - 1].dtype());
        let is_mask = ret_typ == Returns::Mask;
        let key = if data.dtype().is_float() { DType::F64 } else { DType::I64 };
        Ok((is_mask || holds_indices(index, length)).then(|| Self {
            module: instantiate(
                &[ENTRIES, include_str!("ordering.cu")].concat(),
                &[("T", data.dtype()), ("Key", key), ("Index", index)],
            ),
            lanes: Lanes {
                count: outer * inner,
                length,
                inner,
                padded: length.next_power_of_two(),
                kept,
            },
            is_ascending: is_ascend,
            is_mask,
            params: PhantomData,
        }))
    }

    unsafe fn queue(&self, run: &Run) -> Result<()> {
        let (Self { module, lanes, .. }, gpu, data) = (self, run.gpu, run.input(0));
        let (count, flip) = (lanes.count * lanes.padded, if self.is_ascending { 0i64 } else { !0 });
        let buffer = Buffer::new(gpu, ENTRY_BYTES * count)?;
        let entries = buffer.data();
        let [values, indices, mask] = match run.call.output_count() {
            2 => [run.output(0), run.wanted(1), null_mut()],
            _ if self.is_mask => {
                run.call.clear(Out(0)).map(|()| [null_mut(), null_mut(), run.output(0)])?
            }
            _ => [null_mut(), run.output(0), null_mut()],
        };
        // SAFETY: the caller's promise, and there is an entry for each padded element.
        unsafe {
            module.launch(gpu, "fill", Grid::covering(count), &[&data, &entries, lanes, &flip])?;
            sort(gpu, entries, lanes.count, lanes.padded)?;
            module.launch(
                gpu,
                "collect",
                Grid::covering(lanes.count * lanes.kept),
                &[&data, &entries, &values, &indices, &mask, lanes],
            )
        }
    }
}
