//! `Deconvolution`, as a convolution whose forward pass and data gradient have changed places.

use remx_nn_spec as spec;
use remx_sdk::kernel::{Kernel, Request};
use remx_sdk::{Call, Result, parallel, register};

use super::convolution::{Case, image_shape};
use super::level;
use crate::conv::Convolution;
use crate::rows;

/// For so little data, rearranging the weights takes longer than the plain kernel's whole product.
const FEW_PIXELS: usize = 256;

register!(|offers| {
    offers.kernel::<Forward>("Deconvolution");
    offers.kernel::<Backward>("_backward_Deconvolution");
});

/// `data` is the position of that operand.
fn case(request: &Request, data: usize) -> Option<Case> {
    let params = request.params::<spec::Deconvolution>().ok()?;
    let geometry = params.geometry(image_shape(request, data)?).ok()?;
    Case::from_geometry(geometry, !params.no_bias, true)
}

/// The number of pixels in the result.
fn pixels(conv: &Convolution) -> usize {
    conv.height.input * conv.width.input
}

struct Forward(Case);

impl Kernel for Forward {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let pays = |Case { conv, .. }: &Case| {
            conv.groups > 1
                || crate::conv::lowered::suits(conv)
                || conv.batch * conv.height.output() * conv.width.output() > FEW_PIXELS
        };
        Ok(case(request, 0).filter(|case| case.fits_forward(request)).filter(pays).map(Self))
    }

    fn run(&self, call: &Call) -> Result<()> {
        let (conv, out) = (&self.0.conv, call.output_slice(0));
        conv.data_gradient(level()?, call.input_slice(0), call.input_slice(1), out);
        if self.0.has_bias() {
            let bias = call.input_slice::<f32>(2);
            parallel::rows(out, pixels(conv), pixels(conv) / 4, |index, plane| {
                let bias = bias[index % conv.channels];
                plane.iter_mut().for_each(|x| *x += bias);
            });
        }
        Ok(())
    }
}

struct Backward(Case);

impl Kernel for Backward {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        Ok(case(request, 1).filter(|case| case.fits_backward(request)).map(Self))
    }

    fn run(&self, call: &Call) -> Result<()> {
        let (level, conv, head) = (level()?, &self.0.conv, call.input_slice(0));
        if self.0.has_bias() && call.wants(2) {
            let planes = head.chunks(pixels(conv));
            parallel::rows(call.output_slice(2), 1, head.len() / conv.channels, |channel, out| {
                let own = planes.clone().skip(channel).step_by(conv.channels);
                out[0] = own.map(|plane| f64::from(rows::sum(level, plane))).sum::<f64>() as f32;
            });
        }
        if call.wants(1) {
            conv.weight_gradient(level, call.input_slice(1), head, call.output_slice(1), None);
        }
        if call.wants(0) {
            conv.forward(level, head, call.input_slice(2), None, call.output_slice(0));
        }
        Ok(())
    }
}
