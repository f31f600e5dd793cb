//! `BatchNorm`: by cuDNN for images in training, and otherwise by our own kernels.

use std::ptr::null_mut;
use std::sync::OnceLock;

use cudarc::cudnn::sys::cudnnBatchNormMode_t::CUDNN_BATCHNORM_SPATIAL as SPATIAL;
use remx_nn_spec as spec;
use remx_sdk::gpu::{Argument, Grid};
use remx_sdk::kernel::Request;
use remx_sdk::prelude::*;

use super::arrays::fill_with_ones;
use super::{GpuKernel, Run, offer};
use crate::device::libraries::Library;
use crate::device::{Buffer, Module};
use crate::routines::reduce::{PASS, Pass};
use crate::routines::{instantiate, wide};
use crate::vendor::cudnn::{Tensor, can_index, cudnn, described, is_aligned, tensor, with_handle};
use crate::vendor::{attempt, factor};

register!(|offers| {
    offer::<BatchNorm<false>>(offers, "BatchNorm");
    offer::<BatchNorm<true>>(offers, "_backward_BatchNorm");
});

struct BatchNorm<const BACKWARD: bool> {
    params: spec::BatchNorm,
    dims: [usize; 3],
    dtype: DType,
    is_from_batch: bool,
    module: &'static Module,
    /// Over all but the channels.
    pass: Pass,
    /// Of the data and of the channels, if cuDNN takes the case.
    tensors: Option<OnceLock<Result<[Tensor; 2]>>>,
}

impl<const BACKWARD: bool> GpuKernel for BatchNorm<BACKWARD> {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let (params, data): (spec::BatchNorm, _) = (request.params()?, &request.inputs()[0]);
        let (dims @ [outer, _, inner], dtype) = (params.geometry(data.shape())?, data.dtype());
        let is_from_batch = params.uses_batch_statistics(request.is_training());
        // It has no answer for a deviation of 0, and limits the batch.
        let suits_cudnn = is_from_batch
            && !params.cudnn_off
            && params.eps > 0.0
            && dtype != DType::BF16
            && inner > 1
            && outer < 1 << 16
            && can_index([data]);
        let module = instantiate(
            &[PASS, include_str!("batch_norm.cu")].concat(),
            &[("T", dtype), ("Wide", wide(dtype))],
        );
        Ok(Pass::new(&dims, &[true, false, true]).map(|pass| Self {
            params,
            dims,
            dtype,
            is_from_batch,
            module,
            pass,
            tensors: suits_cudnn.then(OnceLock::new),
        }))
    }

    unsafe fn queue(&self, run: &Run) -> Result<()> {
        let gamma =
            if self.params.fix_gamma { null_mut() } else { run.input(1 + usize::from(BACKWARD)) };
        let mut arrays = (0..5).map(|i| run.input(i)).chain((0..3).map(|i| run.output(i)));
        let suits_cudnn = (!BACKWARD || run.call.wants(0)) && arrays.all(is_aligned);
        let job = ("batch normalization", self.dtype);
        // SAFETY: the caller's promise.
        unsafe {
            match &self.tensors {
                Some(tensors)
                    if suits_cudnn
                        && attempt(Library::Cudnn, run.gpu, job, || {
                            self.by_cudnn(run, gamma, tensors)
                        })? => {}
                _ if BACKWARD => self.backward(run, gamma)?,
                _ => self.forward(run, gamma)?,
            }
        }
        if BACKWARD && self.params.fix_gamma { run.call.clear(Out(1)) } else { Ok(()) }
    }
}

/// Each is unsafe as `queue` is, and takes null for a `gamma` of ones.
impl<const BACKWARD: bool> BatchNorm<BACKWARD> {
    unsafe fn forward(&self, run: &Run, gamma: *mut u8) -> Result<()> {
        let [data, _, beta, moving_mean, moving_var] = [0, 1, 2, 3, 4].map(|i| run.input(i));
        let ([out, means, inverses], Self { module, dims, .. }) =
            ([0, 1, 2].map(|i| run.output(i)), self);
        let (gpu, eps, all) = (run.gpu, self.params.eps, Grid::covering(dims.iter().product()));
        // SAFETY: the caller's promise.
        unsafe {
            match self.is_from_batch {
                true => {
                    self.pass.launch(gpu, (module, "measure"), &[&data, &means, &inverses, &eps])?
                }
                false => module.launch(
                    gpu,
                    "adopt",
                    Grid::covering(dims[1]),
                    &[&moving_mean, &moving_var, &means, &inverses, dims, &eps],
                )?,
            }
            module.launch(
                gpu,
                "normalize",
                all,
                &[&data, &gamma, &beta, &means, &inverses, &out, dims],
            )
        }
    }

    unsafe fn backward(&self, run: &Run, gamma: *mut u8) -> Result<()> {
        let [head, data, _, means, inverses] = [0, 1, 2, 3, 4].map(|i| run.input(i));
        let (to_data, to_gamma, to_beta) = (run.wanted(0), run.output(1), run.output(2));
        let (grid, is_from_batch) =
            (Grid::covering(self.dims.iter().product()), i32::from(self.is_from_batch));
        let shared: [&dyn Argument; 6] = [&head, &data, &means, &inverses, &to_gamma, &to_beta];
        // SAFETY: the caller's promise.
        unsafe {
            self.pass.launch(run.gpu, (self.module, "sum_heads"), &shared)?;
            if to_data.is_null() {
                return Ok(());
            }
            let own: [&dyn Argument; 4] = [&gamma, &to_data, &self.dims, &is_from_batch];
            self.module.launch(run.gpu, "backward", grid, &[&shared[..], &own].concat())
        }
    }

    unsafe fn by_cudnn(
        &self,
        run: &Run,
        gamma: *mut u8,
        tensors: &OnceLock<Result<[Tensor; 2]>>,
    ) -> Result<()> {
        let ([outer, channels, inner], dtype, eps) = (self.dims, self.dtype, self.params.eps);
        let describe = || {
            Ok([
                tensor(&[outer, channels, inner, 1], dtype, false)?,
                tensor(&[1, channels, 1, 1], wide(dtype), false)?,
            ])
        };
        let [all, each] = described(tensors, describe)?.each_ref().map(|tensor| tensor.raw);
        let ones = gamma
            .is_null()
            .then(|| Buffer::new(run.gpu, channels * wide(dtype).size()))
            .transpose()?;
        let (gamma, one, zero) =
            (ones.as_ref().map_or(gamma, Buffer::data), factor(true, dtype), factor(false, dtype));
        let (input, output) = (|i| run.input(i).cast(), |i| run.output(i).cast());
        // SAFETY: the caller's promise. Without the moving statistics, cuDNN leaves them alone.
        with_handle(run.gpu, |handle| unsafe {
            ones.iter()
                .try_for_each(|ones| fill_with_ones(run.gpu, ones.data(), channels, wide(dtype)))?;
            if BACKWARD {
                return cudnn!(cudnnBatchNormalizationBackward(
                    handle,
                    SPATIAL,
                    one,
                    zero,
                    one,
                    zero,
                    all,
                    input(1),
                    all,
                    input(0),
                    all,
                    output(0),
                    each,
                    gamma.cast(),
                    output(1),
                    output(2),
                    eps,
                    input(3),
                    input(4)
                ));
            }
            cudnn!(cudnnBatchNormalizationForwardTraining(
                handle,
                SPATIAL,
                one,
                zero,
                all,
                input(0),
                all,
                output(0),
                each,
                gamma.cast(),
                input(2),
                0.0,
                null_mut(),
                null_mut(),
                eps,
                output(1),
                output(2)
            ))
        })
    }
}
