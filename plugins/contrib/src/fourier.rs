//! Discrete Fourier transforms along the last axis.

use remx_sdk::prelude::*;
use rustfft::num_complex::Complex64;
use rustfft::{FftDirection, FftPlannerScalar};

/// A plan holds fewer than this many numbers for each element of a row.
const PLAN_FACTOR: usize = 16;

register!(|offers| {
    offers.operator::<Fourier<false>>(Definition::new("_contrib_fft").doc(
        "The Fourier transform of real data along the last axis, which doubles in length: \
         real and imaginary parts alternate.",
    ));
    offers.operator::<Fourier<true>>(Definition::new("_contrib_ifft").doc(
        "The real part of the inverse Fourier transform along the last axis, on which real and \
         imaginary parts alternate. It is not divided by the length.",
    ));
});

#[derive(Params)]
struct Fourier<const INVERSE: bool> {
    /// Has no effect.
    #[param(default = 128, name = "compute_size")]
    _compute_size: i32,
}

#[operator]
impl<const INVERSE: bool> Operator for Fourier<INVERSE> {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let Some(mut dims) = shapes.dims(In(0)) else { return Ok(()) };
        let length = dims.last_mut().ok_or_else(|| error!("data needs an axis"))?;
        if *length != UNKNOWN {
            ensure!(!INVERSE || *length % 2 == 0, "the last axis of data is odd in length");
            *length = if INVERSE { *length / 2 } else { length.saturating_mul(2) };
        }
        shapes.set(Out(0), dims)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.all_same()?;
        types.require_float(In(0))
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let (data, out) = (call.input_slice::<f64>(0), call.output_slice::<f64>(0));
        let [from, to] = [In(0), Out(0)].map(|port| *call.shape(port).last().unwrap_or(&0));
        if out.is_empty() {
            return Ok(());
        }
        let length = from.min(to);
        // The planner would end the process for lack of memory, whereas this fails the call.
        std::hint::black_box(scratch::reserve::<Complex64>(PLAN_FACTOR * length));
        let direction = if INVERSE { FftDirection::Inverse } else { FftDirection::Forward };
        let plan = FftPlannerScalar::new().plan_fft(length, direction);
        parallel::rows(out, to, 32 * to, |row, out| {
            let numbers = data[row * from..][..from].chunks(from / length);
            let complex = |parts: &[f64]| Complex64::new(parts[0], *parts.get(1).unwrap_or(&0.0));
            let mut values = scratch::collect(numbers.map(complex));
            let mut spare = scratch::filled(Complex64::ZERO, plan.get_inplace_scratch_len());
            plan.process_with_scratch(&mut values, &mut spare);
            for (out, value) in out.chunks_mut(to / length).zip(values) {
                out.copy_from_slice(&[value.re, value.im][..out.len()]);
            }
        });
        Ok(())
    }

    /// Each of the two is the other's transpose.
    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(vec![
            op(if INVERSE { "_contrib_fft" } else { "_contrib_ifft" }).call([g.output_grad(0)]),
        ])
    }
}
