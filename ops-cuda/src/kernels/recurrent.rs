//! `_rnn_sweep`: a product and one of our kernels for each step. `RNN` is composed of these in
//! training, and with lengths or clipping.

use remx_rnn_spec::{self as spec, Mode};
use remx_sdk::gpu::Grid;
use remx_sdk::kernel::Request;
use remx_sdk::prelude::*;

use super::{GpuKernel, Run, offer};
use crate::device::{Buffer, Module};
use crate::routines::instantiate;
use crate::routines::product::Factor;
use crate::routines::reduce::Reduction;
use crate::vendor::product::Product;
use crate::vendor::recurrent::Cell;

register!(|offers| {
    offer::<Sweep<false>>(offers, "_rnn_sweep");
    offer::<Sweep<true>>(offers, "_backward__rnn_sweep");
});

/// cuDNN numbers the cells as `recurrent.cu` does.
pub fn cell(mode: Mode) -> Cell {
    match mode {
        Mode::RnnRelu => Cell::CUDNN_RNN_RELU,
        Mode::RnnTanh => Cell::CUDNN_RNN_TANH,
        Mode::Lstm => Cell::CUDNN_LSTM,
        Mode::Gru => Cell::CUDNN_GRU,
    }
}

/// `Step` in `recurrent.cu`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Step {
    mode: usize,
    gates: usize,
    saved: usize,
    batch: usize,
    size: usize,
    steps: usize,
    time: usize,
    clips: usize,
    clips_nan: usize,
    low: f64,
    high: f64,
    fault: usize,
}

/// The forward inputs are the gates' share from the data, the weight, the bias, the state, the memory
/// and the lengths. The backward ones are the three heads and the two histories, and then all those
/// but the first.
struct Sweep<const BACKWARD: bool> {
    module: &'static Module,
    step: Step,
    is_reversed: bool,
    /// Of one step with the weight, and of all steps for the weight's gradient.
    products: [Product; 2],
    bias_gradient: Reduction,
    element: usize,
}

impl<const BACKWARD: bool> GpuKernel for Sweep<BACKWARD> {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let spec::Sweep { mode, clip, reverse, projected } = request.params()?;
        if projected {
            return Ok(None);
        }
        let (gates, limits, inputs) = (mode.gates(), clip.limits::<f64>(), request.inputs());
        let (shift, dtype) = (if BACKWARD { 4 } else { 0 }, inputs[0].dtype());
        let ([steps, batch], size) =
            ([0, 1].map(|axis| inputs[0].shape()[axis]), inputs[shift + 3].shape()[2]);
        let ((low, high), clips) = (limits.unwrap_or_default(), limits.is_some().into());
        let (width, rows) = (gates * size, steps * batch);
        let each = [
            Factor::new([batch, if BACKWARD { width } else { size }], false),
            Factor::new([width, size], !BACKWARD),
        ];
        let all = [Factor::new([rows, width], true), Factor::new([rows, size], false)];
        Ok(Reduction::of_channels([rows, width, 1], dtype).map(|bias_gradient| Self {
            module: instantiate(
                include_str!("recurrent.cu"),
                &[("T", dtype), ("Length", inputs[shift + 5].dtype())],
            ),
            step: Step {
                mode: cell(mode) as usize,
                gates,
                saved: mode.saved(),
                batch,
                size,
                steps,
                time: 0,
                clips,
                clips_nan: clip.nan.into(),
                low,
                high,
                fault: 0,
            },
            is_reversed: reverse,
            products: [each, all].map(|factors| Product::new(1, factors, dtype)),
            bias_gradient,
            element: dtype.size(),
        }))
    }

    unsafe fn queue(&self, run: &Run) -> Result<()> {
        let Step { steps, batch, size, .. } = self.step;
        let times = (0..steps)
            .map(|step| if self.is_reversed != BACKWARD { steps - 1 - step } else { step });
        let times = times.map(|time| Step { time, fault: run.gpu.fault as usize, ..self.step });
        // The states are carried in the outputs that end up with them.
        let (firsts, lasts) = if BACKWARD { ([1, 2], [3, 4]) } else { ([3, 4], [1, 2]) };
        let carried = lasts.map(|output| run.output(output));
        // SAFETY: only the composition calls it, with operands that fit each other.
        unsafe {
            (0..2).try_for_each(|i| {
                run.gpu.copy(run.input(firsts[i]), carried[i], batch * size * self.element)
            })?;
            if BACKWARD {
                self.backward(run, times, carried)
            } else {
                self.forward(run, times, carried)
            }
        }
    }
}

/// Each is unsafe as `queue` is.
impl<const BACKWARD: bool> Sweep<BACKWARD> {
    fn step_bytes(&self) -> usize {
        self.step.batch * self.step.gates * self.step.size * self.element
    }

    unsafe fn forward(
        &self,
        run: &Run,
        mut times: impl Iterator<Item = Step>,
        [state, memory]: [*mut u8; 2],
    ) -> Result<()> {
        let ([inputs, weight, bias, lengths], out) =
            ([0, 1, 2, 5].map(|i| run.input(i)), run.output(0));
        let (buffer, grid) = (
            Buffer::new(run.gpu, self.step_bytes())?,
            Grid::covering(self.step.batch * self.step.size),
        );
        let (recurrent, [cells, states]) = (buffer.data(), [3, 4].map(|i| run.wanted(i)));
        // SAFETY: the caller's promise, and the buffer holds one step's gates.
        times.try_for_each(|step| unsafe {
            self.products[0].run(run.gpu, [state, weight, recurrent], false)?;
            self.module.launch(
                run.gpu,
                "forward",
                grid,
                &[
                    &inputs, &recurrent, &bias, &lengths, &state, &memory, &cells, &states, &out,
                    &step,
                ],
            )
        })
    }

    unsafe fn backward(
        &self,
        run: &Run,
        times: impl Iterator<Item = Step>,
        [state, memory]: [*mut u8; 2],
    ) -> Result<()> {
        let [head, cells, states, weight, lengths] = [0, 3, 4, 5, 9].map(|i| run.input(i));
        let (is_gru, grid) = (
            self.step.mode == Cell::CUDNN_GRU as usize,
            Grid::covering(self.step.batch * self.step.size),
        );
        let buffer = is_gru
            .then(|| Buffer::new(run.gpu, self.step.steps * self.step_bytes()))
            .transpose()?;
        let (to_inputs, [to_weight, to_bias]) = (run.output(0), [1, 2].map(|i| run.wanted(i)));
        let to_recurrent = buffer.as_ref().map_or(to_inputs, Buffer::data);
        // SAFETY: the caller's promise, and the buffer holds the gates of all steps.
        unsafe {
            for step in times {
                self.module.launch(
                    run.gpu,
                    "backward",
                    grid,
                    &[
                        &head,
                        &cells,
                        &states,
                        &lengths,
                        &state,
                        &memory,
                        &to_inputs,
                        &to_recurrent,
                        &step,
                    ],
                )?;
                self.products[0].run(
                    run.gpu,
                    [to_recurrent.wrapping_add(step.time * self.step_bytes()), weight, state],
                    true,
                )?;
            }
            if !to_weight.is_null() {
                self.products[1].run(run.gpu, [to_recurrent, states, to_weight], false)?;
            }
            if to_bias.is_null() {
                Ok(())
            } else {
                self.bias_gradient.run(run.gpu, to_recurrent, to_bias)
            }
        }
    }
}
