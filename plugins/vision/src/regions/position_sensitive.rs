//! R-FCN's poolings, in which each part of a region has channels of its own.

use remx_sdk::prelude::*;

use super::linear::Regions;
use super::{MOST_BINS, pooled_shapes};
use crate::common::{product, row, try_rows};
use crate::interpolation::{Between, Quantity, merge};
use crate::stencils::Stencils;

register!(|offers| {
    let inputs = [
        "data: The scores, as (batch, output_dim * group_size * group_size, height, width).",
        "rois: Rows of (image, left, top, right, bottom). A negative image gives zeros.",
        "trans: Each part's shift, as (regions, classes * 2, part_size, part_size), x before y.",
    ];
    let define =
        |name| Definition::new(name).listed_as("data", "Symbol").listed_as("rois", "Symbol");
    offers.operator::<Average>(
        define("_contrib_PSROIPooling")
            .inputs(inputs[..2].to_vec())
            .doc("Divides each region into bins, and averages each over the channel of its part."),
    );
    offers.operator::<Deformable>(
        define("_contrib_DeformablePSROIPooling")
            .inputs(inputs)
            .listed_as("trans", "Symbol")
            .doc("`PSROIPooling` by bilinear samples, with each part shifted by `trans`."),
    );
});

#[derive(Params)]
struct Scores {
    /// The size of the data relative to the image in which the regions are given.
    #[param(min = 0)]
    spatial_scale: f32,
    /// The number of output channels.
    #[param(min = 1, max = i32::MAX)]
    output_dim: usize,
}

impl Scores {
    fn shapes(&self, shapes: &mut Shapes, groups: usize, bins: usize) -> Result<()> {
        let planes = product(&[self.output_dim, groups, groups].map(|n| n as i64))?;
        shapes.set(In(0), [UNKNOWN, planes, UNKNOWN, UNKNOWN])?;
        pooled_shapes(shapes, 5, self.output_dim as i64, [bins; 2])
    }

    /// The start and the length of a region along the height and along the width.
    fn extents<T: Float>(&self, region: &[T], shift: f64) -> [(T, T); 2] {
        let place = |corner: T| corner * T::of(self.spatial_scale.into()) - T::of(shift);
        [1, 0].map(|axis| {
            let (start, end) =
                (place(region[axis].round()), place(region[axis + 2].round() + T::one()));
            (start, (end - start).max(T::of(0.1)))
        })
    }
}

/// Which of the `parts` by `parts` parts of a region holds a bin.
fn part(bin: usize, bins: usize, parts: usize) -> usize {
    bin / bins * parts / bins * parts + bin % bins * parts / bins
}

#[derive(Params)]
struct Average {
    #[param(flatten)]
    scores: Scores,
    /// The height and width of the result.
    #[param(min = 1, max = MOST_BINS)]
    pooled_size: usize,
    /// The number of parts along each axis of a region. 0 stands for `pooled_size`.
    #[param(default = 0, max = MOST_BINS)]
    group_size: usize,
}

impl Average {
    fn groups(&self) -> usize {
        if self.group_size == 0 { self.pooled_size } else { self.group_size }
    }

    fn bins<T: Float>(&self, size: [usize; 2], region: &[T]) -> Stencils<T> {
        let (bins, extents) = (self.pooled_size, self.scores.extents(region, 0.0));
        let covered = |axis: usize, bin: usize| {
            let (start, length) = extents[axis];
            let edge = |bin: usize| T::of(bin as f64) * (length / T::of(bins as f64)) + start;
            let clip = |edge: T| (edge.as_f64() as usize).min(size[axis]);
            clip(edge(bin).floor())..clip(edge(bin + 1).ceil())
        };
        let mut stencils = Stencils::default();
        for bin in 0..bins * bins {
            let (rows, columns) = (covered(0, bin / bins), covered(1, bin % bins));
            let share = T::of(((rows.len() * columns.len()) as f64).recip());
            for y in rows {
                let line = (part(bin, bins, self.groups()) * size[0] + y) * size[1];
                columns.clone().for_each(|x| stencils.add(line + x, share));
            }
            stencils.end_point();
        }
        stencils
    }
}

#[operator]
impl Operator for Average {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.scores.shapes(shapes, self.groups(), self.pooled_size)
    }

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        let regions = Regions::<T>::new(call, In(0), Out(0), 1);
        regions.pool(call, &|_, region, _| Ok(self.bins(regions.size, region)))
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(g.kernel([g.output_grad(0), g.input(1)]).into_iter().take(1).collect())
    }

    fn backward<T: Float>(&self, call: &Call) -> Result<()> {
        let regions = Regions::<T>::new(call, Out(0), In(0), 1);
        regions.spread(call, &|_, region, _| Ok(self.bins(regions.size, region)))
    }

    fn backward_gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(vec![g.forward().call([g.output_grad(0), g.input(1)])])
    }
}

#[derive(Params)]
struct Deformable {
    #[param(flatten)]
    scores: Scores,
    /// The number of parts with their own channels along each axis of a region.
    #[param(min = 1, max = MOST_BINS)]
    group_size: usize,
    /// The height and width of the result.
    #[param(min = 1, max = MOST_BINS)]
    pooled_size: usize,
    /// The number of parts with their own shifts along each axis. 0 stands for `pooled_size`.
    #[param(default = 0, max = MOST_BINS)]
    part_size: usize,
    /// The number of samples along each axis of a bin.
    #[param(default = 1, min = 1, max = 256)]
    sample_per_part: usize,
    /// The unit of `trans`, as a share of the region's size.
    #[param(default = 0, min = 0, max = 1)]
    trans_std: f32,
    /// Leaves the input `trans` out.
    #[param(default = false)]
    no_trans: bool,
}

impl Deformable {
    fn parts(&self) -> usize {
        if self.part_size == 0 { self.pooled_size } else { self.part_size }
    }

    /// The number of classes, and the shifts if the call has them as input `trans`.
    fn shifts<'a, T: Float>(&self, call: &'a Call, trans: usize) -> (usize, Option<&'a [T]>) {
        match self.no_trans {
            true => (1, None),
            false => (call.shape(In(trans))[1] / 2, Some(call.input_slice(trans))),
        }
    }

    /// `shifts` are all of them and the index of this region's and class's. Derivatives are by those.
    fn bins<T: Float>(
        &self,
        size: [usize; 2],
        region: &[T],
        shifts: (Option<&[T]>, usize),
        quantity: Quantity,
    ) -> Stencils<T> {
        let (bins, parts, samples) = (self.pooled_size, self.parts(), self.sample_per_part);
        let (extents, unit) = (self.scores.extents(region, 0.5), T::of(self.trans_std.into()));
        let steps = extents.map(|(_, length)| length / T::of(bins as f64));
        let gaps = steps.map(|step| step / T::of(samples as f64));
        let (mut stencils, mut taps) = (Stencils::default(), [Vec::new(), Vec::new()]);
        for bin in 0..bins * bins {
            let (own_part, mut count) = (part(bin, bins, parts), 1);
            for (axis, (start, length)) in extents.into_iter().enumerate() {
                let place = (2 * shifts.1 + 1 - axis) * parts * parts + own_part;
                let shift = shifts.0.map_or(T::zero(), |all| all[place] * unit) * length;
                let start =
                    T::of_i64([bin / bins, bin % bins][axis] as i64) * steps[axis] + start + shift;
                let is_derivative =
                    quantity == [Quantity::DerivativeDown, Quantity::DerivativeAcross][axis];
                let (near, mut inside) = (T::of(-0.5)..=T::of(size[axis] as f64 - 0.5), 0);
                taps[axis].clear();
                let places = (0..samples as i64).map(|n| start + T::of_i64(n) * gaps[axis]);
                for place in places.filter(|place| near.contains(place)) {
                    let Between { value, derivative } = Between::clamped(place, size[axis]);
                    let derivative =
                        derivative.map(|(pixel, weight)| (pixel, weight * unit * length));
                    merge(&mut taps[axis], if is_derivative { derivative } else { value });
                    inside += 1;
                }
                count *= inside;
            }
            let plane = part(bin, bins, self.group_size) * size[0] * size[1];
            stencils.add_grid(plane, size[1], &taps[0], &taps[1]);
            stencils.divide_point(T::of_i64(count));
            stencils.end_point();
        }
        stencils
    }
}

#[operator]
impl Operator for Deformable {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.keep_input_if("trans", !self.no_trans);
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.scores.shapes(shapes, self.group_size, self.pooled_size)?;
        if self.no_trans {
            return Ok(());
        }
        let (count, planes) = (shapes.rank(In(1), 2)?[0], shapes.rank(In(2), 4)?[1]);
        let fits =
            planes > 0 && planes % 2 == 0 && self.scores.output_dim as i64 % (planes / 2) == 0;
        ensure!(
            planes == UNKNOWN || fits,
            "trans has {planes} channels, which is not twice a divisor of output_dim"
        );
        shapes.set(In(2), [count, planes, self.parts() as i64, self.parts() as i64])
    }

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        let (classes, shifts) = self.shifts::<T>(call, 2);
        let regions = Regions::<T>::new(call, In(0), Out(0), classes);
        regions.pool(call, &|index, region, class| {
            Ok(self.bins(regions.size, region, (shifts, index * classes + class), Quantity::Value))
        })
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(g.kernel([&[g.output_grad(0), g.input(1), g.input(0)], &g.inputs()[2..]].concat()))
    }

    fn backward<T: Float>(&self, call: &Call) -> Result<()> {
        let (classes, shifts) = self.shifts::<T>(call, 3);
        let regions = Regions::<T>::new(call, Out(0), In(0), classes);
        regions.spread(call, &|index, region, class| {
            Ok(self.bins(regions.size, region, (shifts, index * classes + class), Quantity::Value))
        })?;
        if self.no_trans || !call.wants(2) {
            return Ok(());
        }
        let (heads, data, rows) =
            (call.input_slice::<T>(0), call.input_slice(2), regions.count * classes);
        try_rows(call.output_slice(2), 2 * rows, |plane, out: &mut [T]| {
            out.fill(T::zero());
            let (own, quantity) =
                (plane / 2, [Quantity::DerivativeAcross, Quantity::DerivativeDown][plane % 2]);
            let Some((image, region)) = regions.get(own / classes)? else { return Ok(()) };
            let planes = row(data, image * classes + own % classes, regions.images * classes);
            let derivatives = self.bins(regions.size, region, (shifts, own), quantity);
            for (bin, sum) in derivatives
                .correlate(regions.strides, planes, row(heads, own, rows))
                .into_iter()
                .enumerate()
            {
                out[part(bin, self.pooled_size, self.parts())] += sum;
            }
            Ok(())
        })
    }
}
