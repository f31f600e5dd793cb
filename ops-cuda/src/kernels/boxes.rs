//! `box_nms` and `bipartite_matching`.

use remx_sdk::gpu::Grid;
use remx_sdk::kernel::Request;
use remx_sdk::prelude::*;
use remx_vision_spec::{self as spec, Format, limit};

use super::{GpuKernel, Run, offer};
use crate::device::{Buffer, Module};
use crate::routines::sort::{ENTRIES, ENTRY_BYTES, sort};
use crate::routines::{THREADS, grid_of_lines, instantiate, wide};

register!(|offers| {
    offer::<Suppression<false>>(offers, "_contrib_box_nms");
    offer::<Suppression<true>>(offers, "_backward__contrib_box_nms");
    offer::<Matching>(offers, "_contrib_bipartite_matching");
});

/// The module for input 0, and that input as a number of matrices with their rows and columns.
fn matrices(request: &Request) -> Option<(&'static Module, [usize; 3])> {
    let (data, source) = (&request.inputs()[0], [ENTRIES, include_str!("boxes.cu")].concat());
    let (batch, &[rows, columns]) = data.shape().split_last_chunk()?;
    let types = [("T", data.dtype()), ("Wide", wide(data.dtype()))];
    let dims = [batch.iter().product(), rows, columns];
    data.dtype().is_float().then(|| (instantiate(&source, &types), dims))
}

/// `Lists` in `boxes.cu`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Lists {
    count: usize,
    rows: usize,
    width: usize,
    padded: usize,
    considered: usize,
    coordinates: usize,
    score: usize,
    id: i64,
    ignores_ids: usize,
    is_centred: usize,
    gives_centred: usize,
    least: f64,
    background: f64,
    threshold: f64,
}

/// The hidden output has the row that each one of the result came from, which the gradient reads.
struct Suppression<const BACKWARD: bool>(&'static Module, Lists);

impl<const BACKWARD: bool> GpuKernel for Suppression<BACKWARD> {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let params: spec::Suppression = request.params()?;
        let Some((module, [count, rows, width])) = matrices(request) else { return Ok(None) };
        let lists = Lists {
            count,
            rows,
            width,
            padded: rows.next_power_of_two(),
            considered: if params.topk == 0 { 0 } else { limit(params.topk).min(rows) },
            coordinates: params.coord_start,
            score: params.score_index,
            id: params.id_index.into(),
            ignores_ids: params.force_suppress.into(),
            is_centred: (params.in_format == Format::Center).into(),
            gives_centred: (params.out_format == Format::Center).into(),
            least: params.valid_thresh.into(),
            background: params.background_id.into(),
            threshold: params.overlap_thresh.into(),
        };
        Ok(Some(Self(module, lists)))
    }

    unsafe fn queue(&self, run: &Run) -> Result<()> {
        let (Self(module, lists), gpu, data, out) = (self, run.gpu, run.input(0), run.output(0));
        let (all, count) = (Grid::covering(run.call.size(Out(0))), lists.count * lists.padded);
        // SAFETY: the caller's promise, and there is an entry for each padded row.
        unsafe {
            if BACKWARD {
                run.call.clear(Out(0))?;
                return module.launch(
                    gpu,
                    "return_rows",
                    all,
                    &[&data, &run.input(1), &out, lists],
                );
            }
            let buffer = Buffer::new(gpu, ENTRY_BYTES * count)?;
            let (entries, sources, blocks) =
                (buffer.data(), run.output(1), grid_of_lines(lists.count, THREADS));
            module.launch(gpu, "rank_rows", Grid::covering(count), &[&data, &entries, lists])?;
            sort(gpu, entries, lists.count, lists.padded)?;
            module.launch(gpu, "suppress", blocks, &[&data, &entries, &sources, lists])?;
            module.launch(gpu, "gather_rows", all, &[&data, &sources, &out, lists])
        }
    }
}

/// `Matrices` in `boxes.cu`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Matrices {
    dims: [usize; 3],
    most: usize,
    sign: f64,
    threshold: f64,
}

struct Matching(&'static Module, Matrices);

impl GpuKernel for Matching {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let spec::Matching { is_ascend, threshold, topk } = request.params()?;
        let (sign, threshold) = (if is_ascend { -1.0 } else { 1.0 }, threshold.into());
        Ok(matrices(request).map(|(module, dims @ [_, rows, columns])| {
            Self(
                module,
                Matrices { dims, most: limit(topk).min(rows).min(columns), sign, threshold },
            )
        }))
    }

    unsafe fn queue(&self, run: &Run) -> Result<()> {
        let Self(module, matrices) = self;
        // SAFETY: the caller's promise.
        unsafe {
            module.launch(
                run.gpu,
                "match",
                grid_of_lines(matrices.dims[0], THREADS),
                &[&run.input(0), &run.output(0), &run.output(1), matrices],
            )
        }
    }
}
