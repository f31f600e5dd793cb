//! Bilinear sampling at places that are an input, and its gradients.

use std::ops::Range;

use remx_nn_spec::{Axis, Window};
use remx_sdk::prelude::*;

use super::gathered::{coordinates, interpolate};
use crate::common::{dims, row};
use crate::interpolation::{Between, Quantity};
use crate::stencils::{BLOCK, Stencils, Strides};

type Visitor<'a, T> = &'a (dyn Fn(&Stencils<T>, usize, Strides, usize, &mut [T]) + Sync);

/// The stencils of so many places stay in the cache while all channels use them.
const TILE: usize = 1024;

/// How the input of coordinates gives places. It has two planes for each of an image's samplings.
enum Places {
    /// One sampling, with x first, and the image reaching from -1 to 1.
    Normalised,
    /// One sampling for each element of a convolution's window, as offsets with y first.
    Shifted { axes: [Axis; 2], is_padded: bool },
}

/// The data is `[images, channels, height, width]` and the result `[images, channels, samplings, points]`.
struct Sampler<'a, T> {
    places: Places,
    data: &'a [T],
    coordinates: &'a [T],
    shape: [usize; 4],
    samplings: usize,
    points: usize,
}

impl<'a, T: Float> Sampler<'a, T> {
    /// The data is input `first` of the call, and the coordinates follow it.
    fn new(places: Places, call: &'a Call, first: usize) -> Self {
        let [_, planes, height, width] = dims(call, In(first + 1));
        let (data, coordinates) = (call.input_slice(first), call.input_slice(first + 1));
        let (shape, samplings, points) = (dims(call, In(first)), planes / 2, height * width);
        Self { places, data, coordinates, shape, samplings, points }
    }

    fn strides(&self, channels: usize) -> Strides {
        Strides {
            channels,
            plane: self.shape[2] * self.shape[3],
            points: self.samplings * self.points,
        }
    }

    fn tiles(&self) -> impl Iterator<Item = Range<usize>> {
        (0..self.points).step_by(TILE).map(|start| start..self.points.min(start + TILE))
    }

    /// How far a place moves, down and across, for one unit of its coordinates.
    fn scales(&self) -> [T; 2] {
        match self.places {
            Places::Normalised => [2, 3].map(|axis| T::of((self.shape[axis] as f64 - 1.0) / 2.0)),
            Places::Shifted { .. } => [T::one(); 2],
        }
    }

    /// `sampling` counts through all images.
    fn fill(
        &self,
        stencils: &mut Stencils<T>,
        sampling: usize,
        tile: Range<usize>,
        quantity: Quantity,
    ) {
        let ([_, _, height, width], scales) = (self.shape, self.scales());
        let (first, second) = self.coordinates[2 * sampling * self.points..].split_at(self.points);
        stencils.clear();
        for point in tile {
            let (down, across) = match &self.places {
                Places::Normalised => (
                    Between::padded((second[point] + T::one()) * scales[0], height),
                    Between::padded((first[point] + T::one()) * scales[1], width),
                ),
                Places::Shifted { axes: [down, across], is_padded } => {
                    let (tap, columns) = (sampling % self.samplings, across.output);
                    (
                        shifted(
                            down,
                            point / columns,
                            tap / across.kernel,
                            first[point],
                            *is_padded,
                        ),
                        shifted(
                            across,
                            point % columns,
                            tap % across.kernel,
                            second[point],
                            *is_padded,
                        ),
                    )
                }
            };
            let [rows, columns] = quantity.of(down, across);
            stencils.add_grid(0, width, &rows, &columns);
            stencils.end_point();
        }
    }

    /// Shares out `out`, which has a row for each channel of each image. `body` gets each tile's
    /// stencils with the tile's offset in a channel's points, and some rows with the first one's index.
    fn for_each_tile(&self, out: &mut [T], body: Visitor<T>) {
        let [images, channels, ..] = self.shape;
        if out.is_empty() {
            return;
        }
        let length = out.len() / (images * channels);
        let block =
            channels.div_ceil(parallel::thread_count().div_ceil(images)).next_multiple_of(BLOCK);
        let blocks = out.chunks_mut(channels * length).enumerate().flat_map(|(image, out)| {
            out.chunks_mut(block * length)
                .enumerate()
                .map(move |(index, out)| (image, index * block, out))
        });
        parallel::each(blocks, |(image, channel, out)| {
            let (mut stencils, strides) = (Stencils::default(), self.strides(out.len() / length));
            for sampling in 0..self.samplings {
                for tile in self.tiles() {
                    let offset = sampling * self.points + tile.start;
                    self.fill(
                        &mut stencils,
                        image * self.samplings + sampling,
                        tile,
                        Quantity::Value,
                    );
                    body(&stencils, offset, strides, image * channels + channel, out);
                }
            }
        });
    }

    fn forward(&self, out: &mut [T]) {
        self.for_each_tile(out, &|stencils, offset, strides, channel, out| {
            stencils.gather(strides, &self.data[channel * strides.plane..], &mut out[offset..]);
        });
    }

    fn backward(&self, call: &Call) {
        let ([images, channels, ..], heads) = (self.shape, call.input_slice::<T>(0));
        if call.wants(0) {
            let out = call.output_slice(0);
            out.fill(T::zero());
            self.for_each_tile(out, &|stencils, offset, strides, channel, out| {
                stencils.scatter(strides, &heads[channel * strides.points + offset..], out);
            });
        }
        if call.wants(1) && channels > 0 {
            parallel::rows(
                call.output_slice(1),
                self.points,
                self.points * (4 * channels + 16),
                |plane, out| {
                    let (sampling, mut stencils) = (plane / 2, Stencils::default());
                    let axis = (plane + usize::from(matches!(self.places, Places::Normalised))) % 2;
                    let (quantity, scale) = (
                        [Quantity::DerivativeDown, Quantity::DerivativeAcross][axis],
                        self.scales()[axis],
                    );
                    let [data, heads] =
                        [self.data, heads].map(|all| row(all, sampling / self.samplings, images));
                    for tile in self.tiles() {
                        self.fill(&mut stencils, sampling, tile.clone(), quantity);
                        let heads = &heads[sampling % self.samplings * self.points + tile.start..];
                        let sums = stencils.correlate(self.strides(channels), data, heads);
                        out[tile].iter_mut().zip(sums).for_each(|(out, sum)| *out = sum * scale);
                    }
                },
            );
        }
    }
}

#[inline]
fn shifted<T: Float>(
    axis: &Axis,
    window: usize,
    tap: usize,
    offset: T,
    is_padded: bool,
) -> Between<T> {
    let place =
        T::of_i64((window * axis.stride + tap * axis.dilation) as i64 - axis.pad as i64) + offset;
    if is_padded && place > -T::one() {
        Between::padded(place, axis.input)
    } else if place >= T::zero() && place < T::of_i64(axis.input as i64) {
        Between::clamped(place, axis.input)
    } else {
        Between::default()
    }
}

#[derive(Params)]
struct BilinearSampler {
    /// Has no effect.
    #[param(name = "cudnn_off")]
    _cudnn_off: Option<bool>,
}

/// Reads each image at the places of a grid, by bilinear interpolation. Outside it there are zeros.
#[operator(
    name = "BilinearSampler",
    inputs = [
        "data: The images, as (batch, channels, height, width).",
        "grid: The x and the y of each place, as (batch, 2, ...). An image reaches from -1 to 1.",
    ],
)]
impl Operator for BilinearSampler {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let (data, grid) = (shapes.rank(In(0), 4)?, shapes.rank(In(1), 4)?);
        shapes.set(In(1), [data[0], 2, grid[2], grid[3]])?;
        shapes.set(Out(0), [data[0], data[1], grid[2], grid[3]])
    }

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        Sampler::<T>::new(Places::Normalised, call, 0).forward(call.output_slice(0));
        Ok(())
    }

    fn backward<T: Float>(&self, call: &Call) -> Result<()> {
        Sampler::<T>::new(Places::Normalised, call, 1).backward(call);
        Ok(())
    }

    fn backward_gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let [head, data, grid] = [0, 1, 2].map(|index| g.input(index));
        let [across, down] = coordinates(grid, 1);
        let place = |coordinate: Value, axis: usize| {
            (coordinate + 1.0) * ((data.shape()[axis] as f64 - 1.0) / 2.0)
        };
        let out = interpolate(data, [place(down, 2), place(across, 3)]).reshape(&head.shape());
        Ok(g.derive(&differentiate(&[out], &[head], &[data, grid])))
    }
}

#[derive(Params)]
struct ShiftedColumns {
    #[param(flatten)]
    window: Window,
    /// Places less than a pixel outside the image blend with zeros. Otherwise, places before it
    /// give zero, and those just after it the last pixel.
    padded: bool,
}

impl ShiftedColumns {
    fn sampler<'a, T: Float>(&self, call: &'a Call, first: usize) -> Result<Sampler<'a, T>> {
        let [_, axes @ ..] = self.window.over(&call.shape(In(first))[2..])?;
        Ok(Sampler::new(Places::Shifted { axes, is_padded: self.padded }, call, first))
    }
}

/// Each element of each of a convolution's windows, read at an offset from its place.
#[operator(name = "_shifted_columns", inputs = ["data", "offset"], internal)]
impl Operator for ShiftedColumns {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let (Some(data), Some(offset)) = (shapes.known(In(0)), shapes.known(In(1))) else {
            return Ok(());
        };
        shapes.set(Out(0), [data[0], data[1], offset[1] / 2, offset[2] * offset[3]])
    }

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        self.sampler::<T>(call, 0)?.forward(call.output_slice(0));
        Ok(())
    }

    fn backward<T: Float>(&self, call: &Call) -> Result<()> {
        self.sampler::<T>(call, 1)?.backward(call);
        Ok(())
    }

    fn backward_gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let [head, data, offset] = [0, 1, 2].map(|index| g.input(index));
        let [_, down, across] = self.window.over(&data.shape()[2..])?;
        let (taps, points) = (down.kernel * across.kernel, down.output * across.output);
        let (offsets, counters) = (
            coordinates(offset, taps),
            [Value::positions(taps, 1, 3), Value::positions(points, 2, 3)],
        );
        let places = [0, 1].map(|index| {
            let axis = [down, across][index];
            let along = |flat: Expr, columns: usize| match index {
                0 => (flat / columns as f64).floor(),
                _ => flat.modulo(columns as f64),
            };
            map([offsets[index], counters[0], counters[1]], |[offset, tap, point]| {
                let start = along(point, across.output) * axis.stride as f64 - axis.pad as f64;
                let place = start + along(tap, across.kernel) * axis.dilation as f64 + offset;
                let is_inside = place.ge(0) * place.lt(axis.input as f64);
                let last = axis.input as f64 - 1.0;
                // Two pixels before the image, all weights are zero.
                match self.padded {
                    true => place.gt(-1).select(place, -2),
                    false => is_inside.select(place.lt(last).select(place, last), -2),
                }
            })
        });
        let out = interpolate(data, places).reshape(&head.shape());
        Ok(g.derive(&differentiate(&[out], &[head], &[data, offset])))
    }
}
