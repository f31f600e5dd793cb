//! `dot`, `batch_dot` and `FullyConnected`.

use remx_nn_spec as spec;
use remx_sdk::expr::Formula;
use remx_sdk::kernel::Request;
use remx_sdk::{DType, Result, Spec, register};

use super::{GpuKernel, Run, offer};
use crate::routines::elementwise::Elementwise;
use crate::routines::product::Factor;
use crate::vendor::product::Product;

register!(|offers| {
    offer::<Dot<false>>(offers, "dot");
    offer::<Dot<true>>(offers, "batch_dot");
    offer::<FullyConnected>(offers, "FullyConnected");
});

/// Adds a bias along the channels of `[outer, channels, inner]`, in place.
pub fn bias_adder(dims: [usize; 3], dtype: DType) -> Option<Elementwise> {
    let specs = [Spec::new(&dims, dtype), Spec::new(&[dims[1], 1], dtype)];
    Elementwise::new(Formula::trace(&[dtype; 2], |x| vec![x[0] + x[1]]), &specs, &[&specs[0]])
}

struct Dot<const BATCHED: bool>(Product);

impl<const BATCHED: bool> GpuKernel for Dot<BATCHED> {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let params: remx_tensor_spec::Dot = request.params()?;
        let factor = |operand: usize, is_transposed: bool| {
            let shape = request.inputs()[operand].shape();
            let matrix = if BATCHED { &shape[shape.len() - 2..] } else { shape };
            // The sum runs over the first axis or over the last, and the others count as one.
            let is_first = is_transposed == (operand == 0);
            let (rows, columns) = matrix.split_at(if is_first { 1 } else { matrix.len() - 1 });
            Factor::new([rows, columns].map(|dims| dims.iter().product()), is_transposed)
        };
        let (factors, lhs) =
            ([factor(0, params.transpose_a), factor(1, params.transpose_b)], &request.inputs()[0]);
        Ok(Some(Self(Product::new(
            lhs.size() / (factors[0].rows * factors[0].columns),
            factors,
            lhs.dtype(),
        ))))
    }

    unsafe fn queue(&self, run: &Run) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.0.run(run.gpu, [run.input(0), run.input(1), run.output(0)], false) }
    }
}

struct FullyConnected {
    product: Product,
    /// For the cases in which cuBLAS cannot add it.
    bias: Elementwise,
}

impl GpuKernel for FullyConnected {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let (hidden, out) =
            (request.params::<spec::FullyConnected>()?.num_hidden, &request.outputs()[0]);
        let (rows, features) = (out.size() / hidden, request.inputs()[1].size() / hidden);
        let factors = [Factor::new([rows, features], false), Factor::new([hidden, features], true)];
        let bias = bias_adder([rows, hidden, 1], out.dtype());
        Ok(bias.map(|bias| Self { product: Product::new(1, factors, out.dtype()), bias }))
    }

    unsafe fn queue(&self, run: &Run) -> Result<()> {
        let ([data, weight, bias], out) = ([0, 1, 2].map(|i| run.input(i)), run.output(0));
        // SAFETY: the caller's promise.
        unsafe {
            if !bias.is_null() && self.product.try_with_bias(run.gpu, [data, weight, out, bias]) {
                return Ok(());
            }
            self.product.run(run.gpu, [data, weight, out], false)?;
            if bias.is_null() { Ok(()) } else { self.bias.run(run.gpu, &[out, bias], &[out]) }
        }
    }
}
