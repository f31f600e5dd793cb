//! Changing the size of images, by a linear map along each axis.

use remx_sdk::prelude::*;
use remx_sdk::simd::vectorized;
use remx_vision_spec::ResizeMode as Mode;

use crate::common::{dims, exactly};
use crate::interpolation::Between;
use crate::stencils::{BLOCK, Stencils, Strides};

/// Images that need at most so many weights in all are mapped along both axes at once.
const FEW_TAPS: usize = 256;

/// Maps input 0 to output 0. `map` makes an axis's weights from its old and its new length; for a
/// gradient, the old length is that of the output.
fn resample<T: Float>(call: &Call, is_gradient: bool, map: &dyn Fn(usize, usize) -> Stencils<T>) {
    let ([_, _, height, width], [_, _, new_height, new_width]) =
        (dims(call, In(0)), dims(call, Out(0)));
    if call.size(Out(0)) == 0 || call.size(In(0)) == 0 {
        return;
    }
    let along = |from, to| if is_gradient { map(to, from).transposed(to) } else { map(from, to) };
    let (down, across) = (along(height, new_height), along(width, new_width));
    let (data, out) = (call.input_slice::<T>(0), call.output_slice(0));
    let (plane, points) = (height * width, new_height * new_width);
    if down.tap_count() * across.tap_count() <= FEW_TAPS {
        let both = Stencils::pairings(&down, &across, width, 0);
        return parallel::rows(
            out,
            8 * BLOCK * points,
            8 * BLOCK * both.tap_count(),
            |block, out| {
                let strides = Strides { channels: out.len() / points, plane, points };
                both.gather(strides, &data[block * 8 * BLOCK * plane..], out);
            },
        );
    }
    // Mixing whole rows is cheap, so the pixels within rows are mixed where there are fewest rows.
    let rows = |channels| Strides { channels, plane: width, points: new_width };
    parallel::rows(out, points, points + plane, |index, out| {
        let (plane, mut weights) = (&data[index * plane..][..plane], down.points());
        if new_height < height {
            let mut between = scratch::filled(T::zero(), BLOCK.min(new_height) * width);
            for out in out.chunks_mut(BLOCK * new_width) {
                between
                    .chunks_mut(width)
                    .zip(&mut weights)
                    .for_each(|(row, taps)| mix_rows(taps, plane, row));
                across.gather(rows(out.len() / new_width), &between, out);
            }
        } else {
            let mut between = scratch::filled(T::zero(), height * new_width);
            across.gather(rows(height), plane, &mut between);
            out.chunks_mut(new_width)
                .zip(weights)
                .for_each(|(row, taps)| mix_rows(taps, &between, row));
        }
    });
}

fn mix_rows<T: Float>(taps: &[(usize, T)], rows: &[T], out: &mut [T]) {
    let width = out.len();
    if let [(upper, a), (lower, b)] = *taps {
        let pairs = rows[upper * width..].iter().zip(&rows[lower * width..]);
        return out.iter_mut().zip(pairs).for_each(|(out, (&x, &y))| *out = x * a + y * b);
    }
    out.fill(T::zero());
    for &(row, weight) in taps {
        out.iter_mut().zip(&rows[row * width..]).for_each(|(sum, &x)| *sum += x * weight);
    }
}

/// States that the output is the data with the lengths that `resized` gives for axes 2 and 3.
fn resized_shapes(shapes: &mut Shapes, resized: impl Fn(usize, i64) -> i64) -> Result<()> {
    let data = shapes.rank(In(0), 4)?;
    let [height, width] = [2, 3].map(|axis| resized(axis, data[axis]));
    let is_empty = [data[2], data[3], height, width].contains(&0);
    ensure!(!is_empty, "the images of data and of the output need at least one pixel");
    shapes.set(Out(0), [data[0], data[1], height, width])
}

#[derive(Params)]
struct Resize(remx_vision_spec::Resize);

impl Resize {
    /// Places are in float32 for every type, as in MXNet.
    fn weights<T: Float>(&self, from: usize, to: usize) -> Stencils<T> {
        let inset = usize::from(self.0.align_corners);
        let step = if to > 1 { (from - inset) as f32 / (to - inset) as f32 } else { 0.0 };
        let shift = if self.0.align_corners { 0.0 } else { 0.5 };
        let mut stencils = Stencils::default();
        for index in 0..to {
            let place = (f64::from(step) * (index as f64 + shift) - shift) as f32;
            for (pixel, weight) in Between::clamped(T::of(place.into()), from).value {
                stencils.add(pixel, weight);
            }
            stencils.end_point();
        }
        stencils
    }
}

/// Resizes images by bilinear interpolation.
#[operator(
    name = "_contrib_BilinearResize2D",
    inputs = ["data: The images, as (batch, channels, height, width).", "like: Images of the new size."],
)]
impl Operator for Resize {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.keep_input_if("like", self.0.mode == Mode::Like);
        let has_scales = self.0.scale_height.is_some() && self.0.scale_width.is_some();
        ensure!(
            self.0.mode != Mode::OddScale || has_scales,
            "odd_scale needs scale_height and scale_width"
        );
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let like = if self.0.mode == Mode::Like { shapes.rank(In(1), 4)? } else { Vec::new() };
        resized_shapes(shapes, |axis, length| {
            let (size, scale) =
                [(self.0.height, self.0.scale_height), (self.0.width, self.0.scale_width)]
                    [axis - 2];
            let (scaled, odd) =
                (|length: i64| (length as f32 * scale.unwrap_or(1.0)) as i64, length % 2);
            match self.0.mode {
                Mode::Like => like[axis],
                Mode::Size if scale.is_none() => size as i64,
                _ if length == UNKNOWN => UNKNOWN,
                Mode::Size => scaled(length),
                Mode::OddScale => scaled(length - odd).saturating_add(odd),
                Mode::ToEvenDown => length - odd,
                Mode::ToEvenUp => length + odd,
                Mode::ToOddDown => length + odd - 1,
                Mode::ToOddUp => length - odd + 1,
            }
        })
    }

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        resample::<T>(call, false, &|from, to| self.weights(from, to));
        Ok(())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(g.kernel([g.output_grad(0)]).into_iter().take(1).collect())
    }

    fn backward<T: Float>(&self, call: &Call) -> Result<()> {
        resample::<T>(call, true, &|from, to| self.weights(from, to));
        Ok(())
    }

    fn backward_gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let like = (self.0.mode == Mode::Like).then(|| g.input(0));
        Ok(vec![g.forward().call([g.output_grad(0)].into_iter().chain(like))])
    }
}

#[derive(Params)]
struct AdaptiveAverage {
    /// The new height and width, or one number for both. The default is 1.
    #[param(default = "()", min = 1, max = i32::MAX)]
    output_size: Vec<usize>,
}

fn averages<T: Float>(from: usize, to: usize) -> Stencils<T> {
    let mut stencils = Stencils::default();
    for index in 0..to {
        let window = index * from / to..((index + 1) * from).div_ceil(to);
        window.clone().for_each(|pixel| stencils.add(pixel, T::of((window.len() as f64).recip())));
        stencils.end_point();
    }
    stencils
}

/// The size of a plane, if the output has one pixel for it.
fn whole_plane(data: &[usize], out: &[usize]) -> Option<usize> {
    (out[2..] == [1, 1]).then(|| data[2] * data[3])
}

fn mean<T: Float>(values: &[T]) -> T {
    let ((chunks, rest), mut sums) = (values.as_chunks::<16>(), [0.0; 16]);
    let total: f64 = vectorized!(_s => {
        for chunk in chunks {
            sums.iter_mut().zip(chunk).for_each(|(sum, x)| *sum += x.as_f64());
        }
        sums.into_iter().chain(rest.iter().map(|x| x.as_f64())).sum()
    });
    T::of(total / values.len() as f64)
}

/// Averages over windows that are chosen to give the output its size.
#[operator(
    name = "_contrib_AdaptiveAvgPooling2D",
    inputs = ["data: The images, as (batch, channels, height, width)."],
)]
impl Operator for AdaptiveAverage {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let sizes: [usize; 2] = match self.output_size[..] {
            [] => [1; 2],
            [both] => [both; 2],
            _ => exactly("output_size", &self.output_size)?,
        };
        resized_shapes(shapes, |axis, _| sizes[axis - 2] as i64)
    }

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        let Some(plane) = whole_plane(call.shape(In(0)), call.shape(Out(0))) else {
            resample::<T>(call, false, &averages);
            return Ok(());
        };
        let data = call.input_slice::<T>(0);
        parallel::rows(call.output_slice(0), 1, plane / 2, |index, out| {
            out[0] = mean(&data[index * plane..][..plane]);
        });
        Ok(())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(g.kernel([g.output_grad(0)]))
    }

    fn backward<T: Float>(&self, call: &Call) -> Result<()> {
        let Some(plane) = whole_plane(call.shape(Out(0)), call.shape(In(0))) else {
            resample::<T>(call, true, &averages);
            return Ok(());
        };
        let (heads, size) = (call.input_slice::<T>(0), T::of(plane as f64));
        parallel::rows(call.output_slice(0), plane, plane / 2, |index, out| {
            out.fill(heads[index] / size)
        });
        Ok(())
    }

    fn backward_gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(vec![g.forward().call([g.output_grad(0)])])
    }
}
