//! Discrete Fourier transforms along the last axis.

use std::f64::consts::PI;

use remx_sdk::prelude::*;

/// The real and the imaginary part.
type Complex = [f64; 2];

fn times([a, b]: Complex, [c, d]: Complex) -> Complex {
    [a * c - b * d, a * d + b * c]
}

fn conjugate([real, imaginary]: Complex) -> Complex {
    [real, -imaginary]
}

/// `e^(-i pi numerator / denominator)`
fn rotation(numerator: usize, denominator: usize) -> Complex {
    let (sin, cos) = (-PI * numerator as f64 / denominator as f64).sin_cos();
    [cos, sin]
}

/// The transform of a length that is a power of two.
struct Butterflies {
    twiddles: Vec<Complex>,
}

impl Butterflies {
    fn new(length: usize) -> Self {
        Self { twiddles: scratch::collect((0..length / 2).map(|k| rotation(2 * k, length))) }
    }

    fn transform(&self, values: &mut [Complex]) {
        let (length, bits) = (values.len(), values.len().ilog2());
        for index in 1..length {
            let mirrored = index.reverse_bits() >> (usize::BITS - bits);
            if index < mirrored {
                values.swap(index, mirrored);
            }
        }
        for half in (0..bits).map(|stage| 1 << stage) {
            for block in values.chunks_mut(2 * half) {
                let (evens, odds) = block.split_at_mut(half);
                let twiddles = self.twiddles.iter().step_by(length / (2 * half));
                for ((even, odd), &twiddle) in evens.iter_mut().zip(odds).zip(twiddles) {
                    let ([a, b], [c, d]) = (*even, times(*odd, twiddle));
                    (*even, *odd) = ([a + c, b + d], [a - c, b - d]);
                }
            }
        }
    }
}

/// The transform of any length. One that is no power of two is a convolution with a chirp, as in
/// Bluestein's algorithm.
struct Plan {
    butterflies: Butterflies,
    /// Empty for a power of two.
    chirp: Vec<Complex>,
    /// The transform of the convolution's filter.
    spectrum: Vec<Complex>,
}

impl Plan {
    fn new(length: usize) -> Self {
        if length.is_power_of_two() {
            return Self { butterflies: Butterflies::new(length), chirp: vec![], spectrum: vec![] };
        }
        let padded = (2 * length).next_power_of_two();
        let square = |k: usize| ((k as u128).pow(2) % (2 * length) as u128) as usize;
        let chirp: Vec<Complex> =
            scratch::collect((0..length).map(|k| rotation(square(k), length)));
        let (butterflies, mut spectrum) =
            (Butterflies::new(padded), scratch::filled([0.0; 2], padded));
        for (k, &value) in chirp.iter().enumerate() {
            spectrum[k] = conjugate(value).map(|part| part / padded as f64);
            spectrum[(padded - k) % padded] = spectrum[k];
        }
        butterflies.transform(&mut spectrum);
        Self { butterflies, chirp, spectrum }
    }

    fn transform(&self, mut values: Vec<Complex>) -> Vec<Complex> {
        if self.chirp.is_empty() {
            self.butterflies.transform(&mut values);
            return values;
        }
        values.iter_mut().zip(&self.chirp).for_each(|(x, &chirp)| *x = times(*x, chirp));
        scratch::grow(&mut values, self.spectrum.len() - self.chirp.len());
        values.resize(self.spectrum.len(), [0.0; 2]);
        self.butterflies.transform(&mut values);
        // The inverse transform is the conjugate of the transform of the conjugate.
        values.iter_mut().zip(&self.spectrum).for_each(|(x, &by)| *x = conjugate(times(*x, by)));
        self.butterflies.transform(&mut values);
        scratch::collect(
            values.iter().zip(&self.chirp).map(|(&x, &chirp)| times(conjugate(x), chirp)),
        )
    }
}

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
        let plan = Plan::new(from.min(to));
        parallel::rows(out, to, 32 * to, |row, out| {
            let row = &data[row * from..][..from];
            if INVERSE {
                let values = plan
                    .transform(scratch::collect(row.as_chunks().0.iter().copied().map(conjugate)));
                out.iter_mut().zip(values).for_each(|(out, [real, _])| *out = real);
            } else {
                let values = plan.transform(scratch::collect(row.iter().map(|&real| [real, 0.0])));
                out.copy_from_slice(values.as_flattened());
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
