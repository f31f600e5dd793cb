//! `transpose` and `SwapAxis`, where they exchange the last two groups of axes.

use std::marker::PhantomData;

use remx_sdk::kernel::{Kernel, Request};
use remx_sdk::simd::SQUARE;
use remx_sdk::{Call, DType, Result, register};
use remx_tensor_spec::permutation::{Permutation, Swap, Transpose};

use super::level;
use crate::matrix::transpose;

register!(|offers| {
    offers.kernel::<Matrices<Transpose>>("transpose");
    offers.kernel::<Matrices<Swap>>("SwapAxis");
});

struct Matrices<P>([usize; 2], PhantomData<P>);

/// The shape of the matrices whose transposing puts the axes in this order.
fn matrix_shape(shape: &[usize], order: &[usize]) -> Option<[usize; 2]> {
    let first = (0..order.len()).find(|&axis| order[axis] != axis)?;
    let middle = order[first];
    let is_rotated = order[first..].iter().copied().eq((middle..order.len()).chain(first..middle));
    is_rotated.then(|| [&shape[first..middle], &shape[middle..]].map(|dims| dims.iter().product()))
}

impl<P: Permutation> Kernel for Matrices<P> {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let data = &request.inputs()[0];
        let order = request.params::<P>().and_then(|params| params.order(data.shape().len()));
        let suits = data.dtype() == DType::F32 && data.size() > 0;
        let shape =
            order.ok().filter(|_| suits).and_then(|order| matrix_shape(data.shape(), &order));
        let shape = shape.filter(|shape| shape[0].min(shape[1]) >= SQUARE);
        Ok(shape.map(|shape| Self(shape, PhantomData)))
    }

    fn run(&self, call: &Call) -> Result<()> {
        transpose(level()?, call.input_slice(0), self.0, call.output_slice(0));
        Ok(())
    }
}
