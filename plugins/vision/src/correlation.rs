//! Comparing patches of two images at many displacements, as optical flow needs.

use remx_sdk::Port;
use remx_sdk::prelude::*;

use crate::common::{dims, product};

#[derive(Params)]
struct Correlation {
    /// The side of a patch, which is odd.
    #[param(default = 1, min = 1)]
    kernel_size: u32,
    /// The largest displacement along each axis.
    #[param(default = 1)]
    max_displacement: u32,
    /// The step between the patches of the first image.
    #[param(default = 1, min = 1)]
    stride1: u32,
    /// The step between displacements.
    #[param(default = 1, min = 1)]
    stride2: u32,
    /// The zeros added on each side of the images.
    #[param(default = 0, max = u16::MAX)]
    pad_size: u32,
    /// Compares by the product. Otherwise it is the absolute difference.
    #[param(default = true)]
    is_multiply: bool,
}

/// The sizes of one call.
struct Geometry<'a> {
    params: &'a Correlation,
    channels: usize,
    /// Each a height and a width.
    image: [usize; 2],
    padded: [usize; 2],
    out: [usize; 2],
}

impl Correlation {
    /// The number of displacements along each axis.
    fn side(&self) -> usize {
        2 * (self.max_displacement / self.stride2) as usize + 1
    }

    fn geometry(&self, call: &Call, data: Port, out: Port) -> Geometry<'_> {
        let ([_, channels, image @ ..], [_, _, out @ ..]) =
            (dims::<4>(call, data), dims::<4>(call, out));
        let padded = image.map(|length| length + 2 * self.pad_size as usize);
        Geometry { params: self, channels, image, padded, out }
    }
}

impl Geometry<'_> {
    fn plane(&self) -> usize {
        self.padded[0] * self.padded[1]
    }

    /// One over the number of terms in a comparison.
    fn share<T: Float>(&self) -> T {
        T::of((self.channels as f64 * f64::from(self.params.kernel_size).powi(2)).recip())
    }

    /// Where each row of an image starts in its padded plane.
    fn row_starts(&self) -> impl Iterator<Item = usize> {
        let pad = self.params.pad_size as usize;
        (pad..pad + self.image[0]).map(move |y| y * self.padded[1] + pad)
    }

    fn pad<T: Float>(&self, planes: &[T]) -> Result<Vec<T>> {
        let [height, width] = self.image;
        let size = (planes.len() / (height * width)).saturating_mul(self.plane());
        let mut padded = Vec::new();
        padded.try_reserve_exact(size).map_err(|_| error!("pad_size needs too much memory"))?;
        padded.resize(size, T::zero());
        for (to, from) in padded.chunks_mut(self.plane()).zip(planes.chunks(height * width)) {
            for (start, row) in self.row_starts().zip(from.chunks(width)) {
                to[start..][..width].copy_from_slice(row);
            }
        }
        Ok(padded)
    }

    /// Calls `visit` for each row of the output and each element of the patch, with the starts of
    /// that row and of what it compares in the two padded planes.
    fn runs(&self, displacement: usize, mut visit: impl FnMut(usize, usize, usize)) {
        let Correlation { kernel_size, max_displacement, stride1, stride2, .. } = *self.params;
        let [kernel, reach, stride, step] =
            [kernel_size, max_displacement, stride1, stride2].map(|n| n as usize);
        let (side, width) = (self.params.side(), self.padded[1]);
        let [down, across] =
            [displacement / side, displacement % side].map(|n| reach % step + n * step);
        for row in 0..self.out[0] {
            for y in row * stride..row * stride + kernel {
                for x in 0..kernel {
                    visit(
                        row * self.out[1],
                        (y + reach) * width + x + reach,
                        (y + down) * width + x + across,
                    );
                }
            }
        }
    }
}

/// Adds `term` of every `stride`th pair to each element of `out`.
fn add_terms<T: Float>(out: &mut [T], [a, b]: [&[T]; 2], stride: usize, term: impl Fn(T, T) -> T) {
    let add = |(out, (&a, &b)): (&mut T, (&T, &T))| *out += term(a, b);
    match stride {
        1 => out.iter_mut().zip(a.iter().zip(b)).for_each(add),
        _ => out.iter_mut().zip(a.iter().zip(b).step_by(stride)).for_each(add),
    }
}

/// Adds each head times `derivative` of its pair to every `stride`th element of `out`.
fn add_derivatives<T: Float>(
    out: &mut [T],
    [a, b]: [&[T]; 2],
    heads: &[T],
    stride: usize,
    derivative: impl Fn(T, T) -> T,
) {
    let places = out.iter_mut().zip(a.iter().zip(b));
    let add = |((out, (&a, &b)), &head): ((&mut T, (&T, &T)), &T)| *out += head * derivative(a, b);
    match stride {
        1 => places.zip(heads).for_each(add),
        _ => places.step_by(stride).zip(heads).for_each(add),
    }
}

/// Compares each patch of `data1` with the patches around the same place in `data2`.
///
/// The output has one channel for each displacement. Each element is a mean over a patch's channels
/// and pixels.
#[operator(
    name = "Correlation",
    inputs = ["data1: Images, as (batch, channels, height, width).", "data2: Images of that shape."],
)]
impl Operator for Correlation {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        ensure!(self.kernel_size % 2 == 1, "kernel_size must be odd, not {}", self.kernel_size);
        shapes.same([In(0), In(1)])?;
        let mut dims = shapes.rank(In(0), 4)?;
        ensure!(!dims[1..].contains(&0), "the images of data1 are empty");
        let border = i64::from(self.max_displacement) + i64::from(self.kernel_size / 2);
        for length in dims[2..].iter_mut().filter(|length| **length != UNKNOWN) {
            let inner = *length + 2 * (i64::from(self.pad_size) - border);
            ensure!(inner > 0, "max_displacement and kernel_size do not fit in the padded images");
            *length = (inner - 1) / i64::from(self.stride1) + 1;
        }
        dims[1] = product(&[self.side() as i64; 2])?;
        shapes.set(Out(0), dims)
    }

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        let geometry = self.geometry(call, In(0), Out(0));
        let (first, second) =
            (geometry.pad::<T>(call.input_slice(0))?, geometry.pad(call.input_slice(1))?);
        let Geometry { channels, out: [height, width], .. } = geometry;
        let (displacements, stride) = (self.side().pow(2), self.stride1 as usize);
        parallel::rows(
            call.output_slice(0),
            height * width,
            height * width * channels,
            |index, out| {
                out.fill(T::zero());
                for channel in 0..channels {
                    let start = (index / displacements * channels + channel) * geometry.plane();
                    geometry.runs(index % displacements, |row, a, b| {
                        let (out, pair) =
                            (&mut out[row..][..width], [&first[start + a..], &second[start + b..]]);
                        match self.is_multiply {
                            true => add_terms(out, pair, stride, |a, b| a * b),
                            false => add_terms(out, pair, stride, |a, b| (a - b).abs()),
                        }
                    });
                }
                let share = geometry.share::<T>();
                out.iter_mut().for_each(|sum| *sum *= share);
            },
        );
        Ok(())
    }

    fn backward<T: Float>(&self, call: &Call) -> Result<()> {
        let (geometry, heads) = (self.geometry(call, In(1), In(0)), call.input_slice::<T>(0));
        let (first, second) =
            (geometry.pad::<T>(call.input_slice(1))?, geometry.pad(call.input_slice(2))?);
        let Geometry { channels, image, out: [height, width], .. } = geometry;
        let (displacements, stride, share) =
            (self.side().pow(2), self.stride1 as usize, geometry.share::<T>());
        for input in (0..2).filter(|&input| call.wants(input)) {
            let sign = if input == 0 { T::one() } else { -T::one() };
            let cost = displacements * height * width;
            parallel::rows(
                call.output_slice(input),
                image[0] * image[1],
                cost,
                |index, out: &mut [T]| {
                    let (start, mut sums) =
                        (index * geometry.plane(), scratch::filled(T::zero(), geometry.plane()));
                    for displacement in 0..displacements {
                        let heads = &heads
                            [(index / channels * displacements + displacement) * height * width..];
                        geometry.runs(displacement, |row, a, b| {
                            let (heads, pair) = (
                                &heads[row..][..width],
                                [&first[start + a..], &second[start + b..]],
                            );
                            let out = &mut sums[[a, b][input]..];
                            match self.is_multiply {
                                true => add_derivatives(
                                    out,
                                    [pair[1 - input]; 2],
                                    heads,
                                    stride,
                                    |other, _| other,
                                ),
                                false => add_derivatives(out, pair, heads, stride, |a, b| {
                                    if a >= b { sign } else { -sign }
                                }),
                            }
                        });
                    }
                    for (out, start) in out.chunks_mut(image[1]).zip(geometry.row_starts()) {
                        out.iter_mut()
                            .zip(&sums[start..])
                            .for_each(|(out, &sum)| *out = sum * share);
                    }
                },
            );
        }
        Ok(())
    }

    fn backward_gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        ensure!(self.is_multiply, "it is not implemented for is_multiply=False");
        let (of_first, of_second) = (g.output_grad(0), g.output_grad(1));
        let to_head =
            g.forward().call([of_first, g.input(2)]) + g.forward().call([g.input(1), of_second]);
        Ok([vec![to_head], g.kernel([g.input(0), of_first, of_second])].concat())
    }
}
