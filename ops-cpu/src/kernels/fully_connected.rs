//! `FullyConnected`, with the bias added as the product is stored.

use remx_nn_spec as spec;
use remx_sdk::kernel::{Kernel, Request};
use remx_sdk::{Call, Result, register};

use super::{have_sizes, is_single_precision, level};
use crate::matrix::{Gemm, Matrix, gemm};

register!(|offers| offers.kernel::<Forward>("FullyConnected"));

struct Forward {
    rows: usize,
    features: usize,
    hidden: usize,
    has_bias: bool,
}

impl Forward {
    fn new(request: &Request) -> Option<Self> {
        let has_bias = !request.params::<spec::FullyConnected>().ok()?.no_bias;
        let &[hidden, features] = request.inputs().get(1)?.shape() else { return None };
        let rows = request.outputs().first()?.size().checked_div(hidden)?;
        let sizes = [rows.checked_mul(features)?, hidden * features, hidden];
        let fits = is_single_precision(request)
            && !crate::operators::bfloat16_layer::takes(request)
            && have_sizes(request.inputs(), &sizes[..2 + usize::from(has_bias)]);
        fits.then_some(Self { rows, features, hidden, has_bias })
    }
}

impl Kernel for Forward {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        Ok(Self::new(request))
    }

    fn run(&self, call: &Call) -> Result<()> {
        let Self { rows, features, hidden, has_bias } = *self;
        let a = Matrix::row_major(call.input_slice(0), [rows, features], features);
        let b = Matrix::row_major(call.input_slice(1), [hidden, features], features).transposed();
        let bias = has_bias.then(|| call.input_slice(2));
        gemm(level()?, &Gemm { a, b, alpha: 1.0, beta: 0.0, bias }, call.output_slice(0), hidden);
        Ok(())
    }
}
