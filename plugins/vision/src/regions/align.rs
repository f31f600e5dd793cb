//! Poolings that average bilinear samples.

use remx_sdk::prelude::*;
use remx_vision_spec::Grid;

use super::linear::Regions;
use super::pooled_shapes;
use crate::interpolation::{Between, merge};
use crate::stencils::Stencils;

/// The most samples that one region may need, so that an absurd box is an error and no hang.
const MOST_SAMPLES: f64 = (1 << 22) as f64;

/// The samples along one axis of a region.
struct Samples<T> {
    start: T,
    bin_length: T,
    bins: usize,
    per_bin: usize,
}

impl<T: Float> Samples<T> {
    /// With a `ratio` that is not positive there is a sample for about each pixel.
    fn new(start: T, length: T, bins: usize, ratio: i32) -> Self {
        let bin_length = length / T::of(bins as f64);
        let per_bin = if ratio > 0 { ratio as usize } else { bin_length.ceil().as_f64() as usize };
        Self { start, bin_length, bins, per_bin: per_bin.max(1) }
    }

    fn count(&self) -> f64 {
        self.bins as f64 * self.per_bin as f64
    }

    fn places(&self, bin: usize) -> impl Iterator<Item = T> {
        let start = self.start + T::of(bin as f64) * self.bin_length;
        let offset =
            |sample| T::of(sample as f64 + 0.5) * self.bin_length / T::of(self.per_bin as f64);
        (0..self.per_bin).map(move |sample| start + offset(sample))
    }

    /// For each bin, the weight of each pixel in the mean of its samples.
    fn weights(&self, length: usize) -> Stencils<T> {
        let (mut stencils, mut taps) = (Stencils::default(), Vec::new());
        for bin in 0..self.bins {
            self.places(bin).for_each(|place| merge(&mut taps, around(place, length)));
            taps.drain(..).for_each(|(pixel, weight)| stencils.add(pixel, weight));
            stencils.divide_point(T::of(self.per_bin as f64));
            stencils.end_point();
        }
        stencils
    }
}

/// A sample up to one pixel outside the data reads its edge, and one further out reads zero.
fn around<T: Float>(place: T, length: usize) -> [(usize, T); 2] {
    let is_near = place >= -T::one() && place <= T::of(length as f64);
    if is_near { Between::clamped(place, length).value } else { Default::default() }
}

fn require_few(index: usize, samples: f64) -> Result<()> {
    ensure!(samples <= MOST_SAMPLES, "row {index} of rois needs more than {MOST_SAMPLES} samples");
    Ok(())
}

#[derive(Params)]
struct Align(remx_vision_spec::Align);

impl Align {
    fn bins<T: Float>(
        &self,
        [height, width]: [usize; 2],
        index: usize,
        region: &[T],
    ) -> Result<Stencils<T>> {
        let (scale, bins) = (T::of(self.0.grid.spatial_scale.into()), self.0.grid.bins()?);
        let (shift, least) =
            if self.0.aligned { (T::of(0.5), T::neg_infinity()) } else { (T::zero(), T::one()) };
        let weights = |[start, end]: [T; 2], bins, length| {
            let (start, end) = (start * scale - shift, end * scale - shift);
            ensure!(!self.0.aligned || start <= end, "row {index} of rois has a negative size");
            let samples = Samples::new(start, (end - start).max(least), bins, self.0.sample_ratio);
            require_few(index, samples.count()).map(|()| samples.weights(length))
        };
        let down = weights([region[1], region[3]], bins[0], height)?;
        let across = weights([region[0], region[2]], bins[1], width)?;
        let step = if self.0.position_sensitive { height * width } else { 0 };
        Ok(Stencils::pairings(&down, &across, width, step))
    }
}

/// Divides each region into bins, and averages bilinear samples in each.
#[operator(
    name = "_contrib_ROIAlign",
    inputs = [
        "data: The features, as (batch, channels, height, width).",
        "rois: Rows of (image, left, top, right, bottom). A negative image gives zeros.",
    ],
)]
impl Operator for Align {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let (planes, bins) = (shapes.rank(In(0), 4)?[1], self.0.grid.bins()?);
        let each = if self.0.position_sensitive { (bins[0] * bins[1]) as i64 } else { 1 };
        ensure!(
            planes == UNKNOWN || planes % each == 0,
            "data has {planes} channels, no multiple of the {each} bins"
        );
        pooled_shapes(shapes, 5, planes.div_euclid(each), bins)
    }

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        let regions = Regions::<T>::new(call, In(0), Out(0), 1);
        regions.pool(call, &|index, region, _| self.bins(regions.size, index, region))
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(g.kernel([g.output_grad(0), g.input(1)]).into_iter().take(1).collect())
    }

    fn backward<T: Float>(&self, call: &Call) -> Result<()> {
        let regions = Regions::<T>::new(call, Out(0), In(0), 1);
        regions.spread(call, &|index, region, _| self.bins(regions.size, index, region))
    }

    fn backward_gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(vec![g.forward().call([g.output_grad(0), g.input(1)])])
    }
}

#[derive(Params)]
struct RotatedAlign {
    #[param(flatten)]
    grid: Grid,
    /// The number of samples along each axis of a bin. By default there is about one for each pixel.
    #[param(default = -1)]
    sampling_ratio: i32,
}

impl RotatedAlign {
    fn bins<T: Float>(
        &self,
        [height, width]: [usize; 2],
        index: usize,
        region: &[T],
    ) -> Result<Stencils<T>> {
        let (scale, bins) = (T::of(self.grid.spatial_scale.into()), self.grid.bins()?);
        let [down, across] = [(region[3], bins[0]), (region[2], bins[1])].map(|(length, bins)| {
            let length = (length * scale).max(T::one());
            Samples::new(length * T::of(-0.5), length, bins, self.sampling_ratio)
        });
        require_few(index, down.count() * across.count())?;
        let (sin, cos) = T::of(region[4].as_f64().to_radians()).sin_cos();
        let mut stencils = Stencils::default();
        for bin in 0..bins[0] * bins[1] {
            for y in down.places(bin / bins[1]) {
                for x in across.places(bin % bins[1]) {
                    let rows = around(y * cos - x * sin + region[1] * scale, height);
                    let columns = around(x * cos + y * sin + region[0] * scale, width);
                    stencils.add_grid(0, width, &rows, &columns);
                }
            }
            stencils.divide_point(T::of((down.per_bin * across.per_bin) as f64));
            stencils.end_point();
        }
        Ok(stencils)
    }
}

/// `ROIAlign` for rotated regions.
#[operator(
    name = "_contrib_RROIAlign",
    inputs = [
        "data: The features, as (batch, channels, height, width).",
        "rois: Rows of (image, centre x, centre y, width, height, degrees).",
    ],
)]
impl Operator for RotatedAlign {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let channels = shapes.rank(In(0), 4)?[1];
        pooled_shapes(shapes, 6, channels, self.grid.bins()?)
    }

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        let regions = Regions::<T>::new(call, In(0), Out(0), 1);
        regions.pool(call, &|index, region, _| self.bins(regions.size, index, region))
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(g.kernel([g.output_grad(0), g.input(1)]).into_iter().take(1).collect())
    }

    fn backward<T: Float>(&self, call: &Call) -> Result<()> {
        let regions = Regions::<T>::new(call, Out(0), In(0), 1);
        regions.spread(call, &|index, region, _| self.bins(regions.size, index, region))
    }

    fn backward_gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(vec![g.forward().call([g.output_grad(0), g.input(1)])])
    }
}
