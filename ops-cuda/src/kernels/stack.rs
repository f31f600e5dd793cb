//! `RNN` in prediction, for plain stacks: by cuDNN, or else by products and a kernel for each step.

use std::ptr::null_mut;
use std::sync::OnceLock;

use remx_rnn_spec as spec;
use remx_sdk::gpu::Grid;
use remx_sdk::kernel::Request;
use remx_sdk::prelude::*;

use super::recurrent::cell;
use super::{GpuKernel, Run, offer};
use crate::device::{Buffer, Module};
use crate::routines::product::Factor;
use crate::routines::{instantiate, wide};
use crate::vendor::allows_tensor_cores;
use crate::vendor::cudnn::can_index;
use crate::vendor::product::Product;
use crate::vendor::recurrent::Stack;

register!(|offers| offer::<Rnn>(offers, "RNN"));

struct Rnn {
    stack: Stack,
    module: &'static Module,
    /// Of all steps of the first layer's input, of a later layer's, and of one step's state.
    products: [Product; 3],
}

impl GpuKernel for Rnn {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let (params, inputs) = (request.params::<spec::Rnn>()?, request.inputs());
        let (&[steps, batch, features], &[sweeps, _, size]) =
            (inputs[0].shape(), inputs[2].shape())
        else {
            return Ok(None);
        };
        let (directions, dtype) = (request.outputs()[0].shape()[2] / size, inputs[0].dtype());
        // cuDNN has `CUDNN_FMA_MATH` only for wider types.
        let is_plain = !request.is_training()
            && params.clip.limits::<f64>().is_none()
            && params.projection_size.is_none()
            && !params.use_sequence_length
            && dtype != DType::BF16
            && (dtype != DType::F16 || allows_tensor_cores())
            && can_index(inputs.iter().chain(request.outputs()));
        let gates = params.mode.gates();
        let product = |data @ [_, width]: [usize; 2]| {
            Product::new(
                1,
                [Factor::new(data, false), Factor::new([gates * size, width], true)],
                dtype,
            )
        };
        let rows = steps * batch;
        Ok(is_plain.then(|| Self {
            stack: Stack {
                cell: cell(params.mode),
                gates,
                layers: sweeps / directions,
                directions,
                size,
                data: [steps, batch, features],
                dtype,
                described: OnceLock::new(),
            },
            module: instantiate(include_str!("stack.cu"), &[("T", dtype), ("Wide", wide(dtype))]),
            products: [[rows, features], [rows, directions * size], [batch, size]].map(product),
        }))
    }

    unsafe fn queue(&self, run: &Run) -> Result<()> {
        let (inputs, outputs) =
            ([0, 1, 2, 3].map(|i| run.input(i)), [0, 1, 2].map(|i| run.output(i)));
        // SAFETY: the caller's promise.
        unsafe {
            if self.stack.try_run(run.gpu, inputs, outputs)? {
                Ok(())
            } else {
                self.step_by_step(run)
            }
        }
    }
}

impl Rnn {
    /// # Safety
    /// As for `queue`.
    unsafe fn step_by_step(&self, run: &Run) -> Result<()> {
        let Stack {
            cell,
            gates,
            layers,
            directions,
            size,
            data: [steps, batch, features],
            dtype,
            ..
        } = self.stack;
        let (gpu, width, sweeps) = (run.gpu, gates * size, layers * directions);
        let at = |data: *mut u8, offset: usize| data.wrapping_add(offset * dtype.size());
        let buffer = |count: usize| Buffer::new(gpu, count * dtype.size());
        let (inputs, recurrent) = (buffer(steps * batch * width)?, buffer(batch * width)?);
        let between = buffer(steps * batch * directions * size)?;
        let spare_states = [buffer(sweeps * batch * size)?, buffer(sweeps * batch * size)?];
        // The parameters are each sweep's two matrices, and then each sweep's two biases.
        let mut weights = run.input(1);
        let biases = at(weights, run.call.size(In(1)) - sweeps * 2 * width);
        let (mut data, mut states) = (run.input(0), [null_mut(); 2]);
        let (layout, grid) =
            ([cell as usize, gates, batch, size, directions], Grid::covering(batch * size));
        // SAFETY: the shape rule has checked the parameters' number, and each buffer has room for its use.
        unsafe {
            for i in 0..run.call.input_count() - 2 {
                let last = run.output(1 + i);
                states[i] = if last.is_null() { spare_states[i].data() } else { last };
                gpu.copy(run.input(2 + i), states[i], sweeps * batch * size * dtype.size())?;
            }
            for layer in 0..layers {
                let out = if (layers - layer) % 2 == 1 { run.output(0) } else { between.data() };
                for (direction, sweep) in (layer * directions..).take(directions).enumerate() {
                    self.products[layer.min(1)].run(gpu, [data, weights, inputs.data()], false)?;
                    weights =
                        at(weights, width * if layer == 0 { features } else { directions * size });
                    let [state, memory] = states.map(|states| at(states, sweep * batch * size));
                    let (biases, recurrent) = (at(biases, sweep * 2 * width), recurrent.data());
                    for step in 0..steps {
                        let row = batch * if direction == 0 { step } else { steps - 1 - step };
                        let own = at(inputs.data(), row * width);
                        let out = at(out, (row * directions + direction) * size);
                        self.products[2].run(gpu, [state, weights, recurrent], false)?;
                        self.module.launch(
                            gpu,
                            "advance",
                            grid,
                            &[&own, &recurrent, &biases, &state, &memory, &out, &layout],
                        )?;
                    }
                    weights = at(weights, width * size);
                }
                data = out;
            }
        }
        Ok(())
    }
}
