//! `CTCLoss`, whose hidden output is its derivative.

use remx_nn_spec as spec;
use remx_sdk::gpu::Grid;
use remx_sdk::kernel::Request;
use remx_sdk::prelude::*;

use super::{GpuKernel, Run, offer};
use crate::device::{Buffer, Module};
use crate::routines::{THREADS, grid_of_lines, instantiate, lanes_for};

register!(|offers| offer::<CtcLoss>(offers, "CTCLoss"));

/// The size of `Sequence` in `ctc.cu`.
const SEQUENCE_BYTES: usize = 24;

/// `Problem` in `ctc.cu`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Problem {
    inputs: [*mut u8; 4],
    tables: [*mut u8; 4],
    fault: usize,
    sizes: [usize; 4],
    blank: usize,
    padding: i64,
}

struct CtcLoss {
    module: &'static Module,
    params: spec::CtcLoss,
    /// The steps, the batch, the classes and the longest label.
    sizes: [usize; 4],
}

impl GpuKernel for CtcLoss {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let (params, inputs) = (request.params()?, request.inputs());
        let (data, last) = (inputs[0].shape(), inputs.len() - 1);
        let types = [("T", 0), ("Label", 1), ("DataLength", last.min(2)), ("LabelLength", last)];
        let types = types.map(|(name, input)| (name, inputs[input].dtype()));
        Ok(inputs[0].dtype().is_float().then(|| Self {
            module: instantiate(include_str!("ctc.cu"), &types),
            params,
            sizes: [data[0], data[1], data[2], inputs[1].shape()[1]],
        }))
    }

    unsafe fn queue(&self, run: &Run) -> Result<()> {
        let Self { module, ref params, sizes: sizes @ [steps, batch, classes, width] } = *self;
        let (gpu, rows, states) = (run.gpu, steps * batch, 2 * width + 1);
        let bytes = [8 * rows, 8 * rows * states, 8 * rows * states, SEQUENCE_BYTES * batch];
        let tables =
            bytes.into_iter().map(|bytes| Buffer::new(gpu, bytes)).collect::<Result<Vec<_>>>()?;
        let optional =
            |is_used, input| if is_used { run.input(input) } else { std::ptr::null_mut() };
        let (blank, padding) = params.blank_and_padding(classes);
        let problem = Problem {
            inputs: [
                run.input(0),
                run.input(1),
                optional(params.use_data_lengths, 2),
                optional(params.use_label_lengths, run.call.input_count() - 1),
            ],
            tables: std::array::from_fn(|i| tables[i].data()),
            fault: gpu.fault as usize,
            sizes,
            blank,
            padding,
        };
        let (lanes, derivative) = (lanes_for(classes), run.wanted(1));
        // SAFETY: the caller's promise, each table has its size, and the kernels check the labels.
        unsafe {
            module.launch(
                gpu,
                "sum_rows",
                grid_of_lines(rows, lanes),
                &[&problem, &(lanes as i32)],
            )?;
            module.launch(
                gpu,
                "align",
                grid_of_lines(batch, THREADS),
                &[&problem, &run.output(0)],
            )?;
            if !derivative.is_null() {
                for (kernel, each) in [("start_derivative", classes), ("finish_derivative", states)]
                {
                    module.launch(
                        gpu,
                        kernel,
                        Grid::covering(rows * each),
                        &[&problem, &derivative],
                    )?;
                }
            }
        }
        Ok(())
    }
}
