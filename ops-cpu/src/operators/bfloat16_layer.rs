//! A convolution or a dense layer that multiplies in bfloat16, and its epilogue.

use remx_nn_spec as spec;
use remx_sdk::half::bf16;
use remx_sdk::kernel::{Kernel, Request};
use remx_sdk::prelude::*;
use remx_sdk::simd::Half;

use super::geometry::{Geometry, Images, Rows};
use crate::convolution::Convolution;
use crate::kernels::level;
use crate::low_precision::bfloat16::{self, Epilogue, Floats};
use crate::low_precision::{Multiplier, Weights};

const INPUTS: [&str; 5] = ["data", "weight", "scale", "shift", "addend"];

register!(|offers| {
    let named = |name| Definition::new(name).internal();
    offers.operator::<Layer<Images>>(named("_cpu_bfloat16_convolution"));
    offers.operator::<Layer<Rows>>(named("_cpu_bfloat16_fully_connected"));
    offers.kernel::<Layer<Rows>>("FullyConnected");
});

/// As a layer of float32. Its data is bfloat16, and any other operand may be. The weights are rounded
/// to that.
#[derive(Params)]
struct Layer<G: Geometry> {
    #[param(flatten)]
    geometry: G,
    scale: bool,
    shift: bool,
    addend: bool,
    low: f32,
    high: f32,
}

fn bytes_of<'a>(call: &'a Call, input: usize) -> &'a [u8] {
    let tensor = call.raw(In(input));
    // SAFETY: the input has that many bytes, and nothing writes them during the call.
    unsafe { std::slice::from_raw_parts(tensor.data, call.size(In(input)) * tensor.dtype.size()) }
}

fn pack(multiplier: Multiplier, conv: &Convolution, call: &Call) -> Weights {
    if call.dtype(In(1)) == DType::BF16 {
        return Weights::pack(multiplier, conv, bytes_of(call, 1));
    }
    let mut rounded = scratch::filled(bf16::ZERO, call.size(In(1)));
    bf16::narrow(call.input_slice(1), &mut rounded);
    // SAFETY: any bits are bytes.
    Weights::pack(multiplier, conv, unsafe { rounded.align_to().1 })
}

impl<G: Geometry> Layer<G> {
    fn apply(&self, call: &Call) -> Result<()> {
        let conv = self.geometry.convolution(call)?;
        let multiplier =
            Multiplier::of_bfloat16(level()?).filter(|_| call.dtype(In(0)) == DType::BF16);
        let multiplier =
            multiplier.ok_or_else(|| error!("it needs bfloat16, and a CPU for that"))?;
        let floats = |port| {
            let (tensor, results) =
                (call.raw(port), conv.batch * conv.output_plane() * conv.filters);
            let fits =
                [DType::F32, DType::BF16].contains(&tensor.dtype) && call.size(port) == results;
            ensure!(fits, "the output or the addend does not fit");
            Ok(Floats { start: tensor.data, is_wide: tensor.dtype == DType::F32 })
        };
        let mut inputs = 2..;
        let [scale, shift, addend] = [self.scale, self.shift, self.addend]
            .map(|is_given| is_given.then(|| inputs.next())?);
        let [scale, shift] = [scale, shift].map(|input| input.map(|input| call.input_slice(input)));
        let addend = addend.map(|input| floats(In(input))).transpose()?;
        let epilogue =
            Epilogue { scale, shift, addend, limits: [self.low, self.high], out: floats(Out(0))? };
        let pack = || pack(multiplier, &conv, call);
        let weights = match call.is_training() {
            true => &pack(),
            false => call.derived(1, (conv.filters, conv.taps()), pack)?,
        };
        // SAFETY: the sizes were checked above.
        unsafe { bfloat16::run(&conv, bytes_of(call, 0), weights, epilogue) };
        Ok(())
    }
}

#[operator]
impl<G: Geometry> Operator for Layer<G> {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        let inputs = INPUTS.into_iter().zip([true, true, self.scale, self.shift, self.addend]);
        signature.set_inputs(inputs.filter_map(|(name, is_given)| is_given.then_some(name)));
        Ok(())
    }

    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn types(&self, _: &mut Types) -> Result<()> {
        Ok(())
    }

    fn compute(&self, call: &Call) -> Result<()> {
        self.apply(call)
    }
}

/// Whether this kernel for `FullyConnected` takes the call, and so that for float32 must not.
pub fn takes(request: &Request) -> bool {
    let mut operands = request.inputs().iter().chain(request.outputs());
    operands.all(|spec| spec.dtype() == DType::BF16 && spec.size() > 0)
        && level().is_ok_and(|level| Multiplier::of_bfloat16(level).is_some())
}

impl Kernel for Layer<Rows> {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let params =
            takes(request).then(|| request.params::<spec::FullyConnected>().ok()).flatten();
        let (low, high) = (f32::NEG_INFINITY, f32::INFINITY);
        Ok(params.map(|it| Self {
            geometry: Rows,
            scale: false,
            shift: !it.no_bias,
            addend: false,
            low,
            high,
        }))
    }

    fn run(&self, call: &Call) -> Result<()> {
        self.apply(call)
    }
}
