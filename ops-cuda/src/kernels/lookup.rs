//! Reading at indices, and adding at them. The order of those additions is not fixed.

use remx_sdk::Spec;
use remx_sdk::gpu::Grid;
use remx_sdk::kernel::Request;
use remx_sdk::prelude::*;
use remx_tensor_spec::{Kind, Lookup, Mode};

use super::{GpuKernel, Run, around, offer};
use crate::device::{Buffer, Module};
use crate::routines::{instantiate, wide};

register!(|offers| {
    offer::<Select<false>>(offers, "_lookup");
    offer::<Select<true>>(offers, "Embedding");
    offer::<Spread<false>>(offers, "_spread_lookup");
    offer::<Spread<true>>(offers, "_backward_Embedding");
});

/// `Lookup` in `lookup.cu`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Geometry {
    kind: usize,
    mode: usize,
    length: usize,
    picked: usize,
    inner: usize,
    rank: usize,
    dims: [usize; 8],
    fault: usize,
}

struct Places {
    module: &'static Module,
    geometry: Geometry,
    /// The elements of the selection.
    count: usize,
}

impl Places {
    fn new<const EMBEDDING: bool>(
        request: &Request,
        [whole, indices, selection]: [&Spec; 3],
    ) -> Result<Option<Self>> {
        let rows = Lookup { kind: Kind::Slices, axis: Some(0), mode: Mode::Clip };
        let Lookup { kind, axis, mode } = if EMBEDDING { rows } else { request.params()? };
        let ([mut outer, mut length, mut inner], mut dims) = (around(whole.shape(), axis)?, [0; 8]);
        let rank = if matches!(kind, Kind::Coordinates) { indices.shape()[0] } else { 0 };
        if rank > dims.len() {
            return Ok(None);
        } else if rank > 0 {
            let (indexed, rest) = whole.shape().split_at(rank);
            dims[..rank].copy_from_slice(indexed);
            [outer, length, inner] = [1, indexed.iter().product(), rest.iter().product()];
        }
        let (kind, picked) = match kind {
            Kind::Slices => (0, indices.size()),
            Kind::Elements => (1, indices.size() / (outer * inner)),
            Kind::Coordinates => (2, indices.size() / rank),
        };
        let mode = match mode {
            Mode::Clip => 0,
            Mode::Raise => 1,
            Mode::Wrap => 2,
        };
        let types =
            [("T", whole.dtype()), ("Wide", wide(whole.dtype())), ("Index", indices.dtype())];
        Ok((selection.size() == outer * picked * inner && selection.dtype() == whole.dtype()).then(
            || Self {
                module: instantiate(include_str!("lookup.cu"), &types),
                geometry: Geometry { kind, mode, length, picked, inner, rank, dims, fault: 0 },
                count: selection.size(),
            },
        ))
    }

    /// # Safety
    /// The arrays must be those of the kernel, with the specs that this was made for.
    unsafe fn launch(
        &self,
        run: &Run,
        kernel: &str,
        [from, indices, to]: [*mut u8; 3],
    ) -> Result<()> {
        let geometry = Geometry { fault: run.gpu.fault as usize, ..self.geometry };
        // SAFETY: the caller's promise, and the kernel checks each index.
        unsafe {
            self.module.launch(
                run.gpu,
                kernel,
                Grid::covering(self.count),
                &[&from, &indices, &to, &geometry, &self.count],
            )
        }
    }
}

/// `Embedding` has the indices first.
struct Select<const EMBEDDING: bool>(Places);

impl<const EMBEDDING: bool> GpuKernel for Select<EMBEDDING> {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let [data, indices] =
            [EMBEDDING, !EMBEDDING].map(|place| &request.inputs()[usize::from(place)]);
        Ok(Places::new::<EMBEDDING>(request, [data, indices, &request.outputs()[0]])?.map(Self))
    }

    unsafe fn queue(&self, run: &Run) -> Result<()> {
        let [data, indices] = [EMBEDDING, !EMBEDDING].map(|place| run.input(place.into()));
        // SAFETY: the caller's promise.
        unsafe { self.0.launch(run, "select", [data, indices, run.output(0)]) }
    }
}

/// The gradient of `Embedding`'s weight is the second output, and nothing reads the first.
struct Spread<const EMBEDDING: bool>(Places);

impl<const EMBEDDING: bool> GpuKernel for Spread<EMBEDDING> {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let (inputs, whole) = (request.inputs(), &request.outputs()[usize::from(EMBEDDING)]);
        Ok(Places::new::<EMBEDDING>(request, [whole, &inputs[1], &inputs[0]])?.map(Self))
    }

    unsafe fn queue(&self, run: &Run) -> Result<()> {
        let (port, out) = (Out(EMBEDDING.into()), run.output(EMBEDDING.into()));
        let (dtype, count) = (run.call.dtype(port), run.call.size(port));
        let bytes = count * wide(dtype).size();
        let wider = (wide(dtype) != dtype).then(|| Buffer::new(run.gpu, bytes)).transpose()?;
        let totals = wider.as_ref().map_or(out, Buffer::data);
        // SAFETY: the caller's promise, and the totals have an element for each of the output's.
        unsafe {
            run.gpu.zero(totals, bytes)?;
            self.0.launch(run, "spread", [run.input(0), run.input(1), totals])?;
            let narrow = |_| {
                self.0.module.launch(
                    run.gpu,
                    "narrow",
                    Grid::covering(count),
                    &[&totals, &out, &count],
                )
            };
            wider.as_ref().map_or(Ok(()), narrow)
        }
    }
}
