//! Reading, writing and adding at indices. The order of those additions is not fixed.

use remx_sdk::Spec;
use remx_sdk::gpu::{Argument, Grid};
use remx_sdk::kernel::Request;
use remx_sdk::prelude::*;
use remx_tensor_spec::{Kind, Lookup, Mode};

use super::{GpuKernel, Run, around, offer};
use crate::device::{Buffer, Module};
use crate::routines::totals::{TOTALS, accumulate};
use crate::routines::{instantiate, wide};

register!(|offers| {
    offer::<Select<false>>(offers, "_lookup");
    offer::<Select<true>>(offers, "Embedding");
    offer::<Spread<false>>(offers, "_spread_lookup");
    offer::<Spread<true>>(offers, "_backward_Embedding");
    offer::<Assign>(offers, "scatter_nd");
    offer::<Assign>(offers, "_scatter_set_nd");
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
    fn of_request<const EMBEDDING: bool>(
        request: &Request,
        specs: [&Spec; 3],
    ) -> Result<Option<Self>> {
        let rows = Lookup { kind: Kind::Slices, axis: Some(0), mode: Mode::Clip };
        Self::new(if EMBEDDING { rows } else { request.params()? }, specs)
    }

    fn new(
        Lookup { kind, axis, mode }: Lookup,
        [whole, indices, selection]: [&Spec; 3],
    ) -> Result<Option<Self>> {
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
                module: instantiate(&[TOTALS, include_str!("lookup.cu")].concat(), &types),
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
        others: &[&dyn Argument],
    ) -> Result<()> {
        let geometry = Geometry { fault: run.gpu.fault as usize, ..self.geometry };
        // SAFETY: the caller's promise, and the kernel checks each index.
        unsafe {
            self.module.launch(
                run.gpu,
                kernel,
                Grid::covering(self.count),
                &[&[&from as &dyn Argument, &indices, &to, &geometry, &self.count], others]
                    .concat(),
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
        Ok(Places::of_request::<EMBEDDING>(request, [data, indices, &request.outputs()[0]])?
            .map(Self))
    }

    unsafe fn queue(&self, run: &Run) -> Result<()> {
        let [data, indices] = [EMBEDDING, !EMBEDDING].map(|place| run.input(place.into()));
        // SAFETY: the caller's promise.
        unsafe { self.0.launch(run, "select", [data, indices, run.output(0)], &[]) }
    }
}

/// The gradient of `Embedding`'s weight is the second output, and nothing reads the first.
struct Spread<const EMBEDDING: bool>(Places);

impl<const EMBEDDING: bool> GpuKernel for Spread<EMBEDDING> {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let (inputs, whole) = (request.inputs(), &request.outputs()[usize::from(EMBEDDING)]);
        Ok(Places::of_request::<EMBEDDING>(request, [whole, &inputs[1], &inputs[0]])?.map(Self))
    }

    unsafe fn queue(&self, run: &Run) -> Result<()> {
        // SAFETY: the caller's promise, and the totals have an element for each of the output's.
        unsafe {
            accumulate(run.gpu, self.0.module, run.whole_output(EMBEDDING.into()), |totals| {
                self.0.launch(run, "spread", [run.input(0), run.input(1), totals], &[])
            })
        }
    }
}

/// The last two inputs are the values and their coordinates. The output starts as an input before
/// those, or else as zeros.
struct Assign(Places);

impl GpuKernel for Assign {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let [.., values, indices] = request.inputs() else { return Ok(None) };
        Ok(Places::new(Lookup::COORDINATES, [&request.outputs()[0], indices, values])?.map(Self))
    }

    unsafe fn queue(&self, run: &Run) -> Result<()> {
        let (first, out) = (run.call.input_count() - 2, run.output(0));
        let buffer = Buffer::new(run.gpu, 8 * self.0.geometry.length)?;
        let (arrays, claims) = ([run.input(first), run.input(first + 1), out], buffer.data());
        // SAFETY: the caller's promise, and there is a claim for each place that coordinates can name.
        unsafe {
            match first {
                0 => run.call.clear(Out(0))?,
                _ => run.gpu.copy(
                    run.input(0),
                    out,
                    run.call.size(Out(0)) * run.call.dtype(Out(0)).size(),
                )?,
            }
            (0..3i32).try_for_each(|step| self.0.launch(run, "assign", arrays, &[&claims, &step]))
        }
    }
}
