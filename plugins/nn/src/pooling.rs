use std::ops::Range;

use remx_nn_spec::{Axis, Layout, PoolType, PoolingConvention, PoolingGeometry};
use remx_sdk::prelude::*;

#[derive(Params)]
pub struct Pooling(pub remx_nn_spec::Pooling);

/// The elements of one plane and lane that one output pools.
struct Patch<'a> {
    geometry: &'a PoolingGeometry,
    covered: [Range<usize>; 3],
    lane: usize,
    /// What an average divides by.
    divisor: usize,
}

impl Patch<'_> {
    fn for_each(&self, mut visit: impl FnMut(usize)) {
        let [_, height, width] = &self.geometry.axes;
        for z in self.covered[0].clone() {
            for y in self.covered[1].clone() {
                let line = (z * height.input + y) * width.input;
                for x in self.covered[2].clone() {
                    visit((line + x) * self.geometry.lanes + self.lane);
                }
            }
        }
    }

    fn sum(&self, term: impl Fn(usize) -> f64) -> f64 {
        let mut total = 0.0;
        self.for_each(|index| total += term(index));
        total
    }

    /// The place of the first NaN, or else of the first maximum.
    fn winner<T: Float>(&self, plane: &[T]) -> Option<usize> {
        let mut best: Option<(usize, T)> = None;
        self.for_each(|index| {
            let x = plane[index];
            if best.is_none_or(|(_, top)| x > top || (x.is_nan() && !top.is_nan())) {
                best = Some((index, x));
            }
        });
        best.map(|(index, _)| index)
    }
}

/// The elements of one plane of the data and of the output, and the work that it takes.
fn plane_sizes(geometry: &PoolingGeometry) -> [usize; 3] {
    let size = |of: fn(&Axis) -> usize| {
        geometry.axes.iter().map(of).fold(geometry.lanes, usize::saturating_mul)
    };
    [size(|axis| axis.input), size(|axis| axis.output), size(|axis| axis.output * axis.kernel)]
}

impl Pooling {
    /// Calls `visit` with each place in a plane of the output, and its patch.
    fn patches(&self, geometry: &PoolingGeometry, mut visit: impl FnMut(usize, &Patch)) {
        let [depth, height, width] = &geometry.axes;
        let mut index = 0;
        for (z, y) in (0..depth.output).flat_map(|z| (0..height.output).map(move |y| (z, y))) {
            let area = self.0.divisor(depth, z) * self.0.divisor(height, y);
            for x in 0..width.output {
                let covered = [depth.covered(z), height.covered(y), width.covered(x)];
                let divisor = area.saturating_mul(self.0.divisor(width, x)).max(1);
                let mut patch = Patch { geometry, covered, lane: 0, divisor };
                while patch.lane < geometry.lanes {
                    visit(index, &patch);
                    patch.lane += 1;
                    index += 1;
                }
            }
        }
    }

    fn power(&self) -> i32 {
        self.0.p_value.unwrap_or(1)
    }
}

/// Combines the elements of each window over one to three spatial axes.
///
/// By default an axis of length `n` becomes `(n + 2 * pad - kernel) / stride + 1`.
#[operator(name = "Pooling", aliases = ["_npx_pooling"], inputs = ["data: The images."])]
impl Operator for Pooling {
    fn signature(&self, _: &mut Signature) -> Result<()> {
        self.0.validate()
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let Some(mut dims) = shapes.dims(In(0)) else { return Ok(()) };
        let rank = dims.len();
        ensure!((3..=5).contains(&rank), "data must have 3 to 5 dimensions, not {rank}");
        if !self.0.global_pool {
            shapes.rank(In(0), self.0.kernel.len() + 2)?;
        }
        if self.0.pooling_convention == PoolingConvention::Same {
            let is_plain = rank == 3 && self.0.pad.iter().all(|&pad| pad == 0);
            ensure!(is_plain, "pooling_convention same needs one spatial axis and no pad");
        }
        let (channel, spatial) = Layout::axes(self.0.layout, rank)?;
        for (index, dim) in dims[spatial].iter_mut().enumerate() {
            if let Ok(input) = (*dim).try_into() {
                *dim = self.0.axis(index, input)?.output as i64;
            } else if self.0.global_pool {
                *dim = 1;
            }
        }
        shapes.set(Out(0), dims)?;
        shapes.same_dim([(In(0), 0), (Out(0), 0)])?;
        shapes.same_dim([(In(0), channel), (Out(0), channel)]).map(drop)
    }

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        let (geometry, data) = (self.0.geometry(call.shape(In(0)))?, call.input_slice::<T>(0));
        let [input, output, cost] = plane_sizes(&geometry);
        parallel::rows(call.output_slice::<T>(0), output, cost, |plane, out| {
            let data = &data[plane * input..][..input];
            self.patches(&geometry, |index, patch| {
                out[index] = match self.0.pool_type {
                    PoolType::Max => patch.winner(data).map_or(T::min_value(), |i| data[i]),
                    PoolType::Sum => T::of(patch.sum(|i| data[i].as_f64())),
                    PoolType::Avg => T::of(patch.sum(|i| data[i].as_f64()) / patch.divisor as f64),
                    PoolType::Lp => {
                        let total = patch.sum(|i| data[i].as_f64().powi(self.power()));
                        T::of([total, total.sqrt(), total.cbrt()][self.power() as usize - 1])
                    }
                };
            });
        });
        Ok(())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let count = match self.0.pool_type {
            PoolType::Avg | PoolType::Sum => 1,
            PoolType::Max => 2,
            PoolType::Lp => 3,
        };
        Ok(g.kernel([g.output_grad(0), g.input(0), g.output(0)].into_iter().take(count)))
    }

    fn backward<T: Float>(&self, call: &Call) -> Result<()> {
        let geometry = self.0.geometry(call.shape(Out(0)))?;
        let [input, output, cost] = plane_sizes(&geometry);
        let operands: Vec<&[T]> = (0..call.input_count()).map(|i| call.input_slice(i)).collect();
        parallel::rows(call.output_slice::<T>(0), input, cost, |plane, grad| {
            let data = operands.get(1).map_or(&[][..], |data| &data[plane * input..][..input]);
            grad.fill(T::zero());
            self.patches(&geometry, |index, patch| {
                let head = operands[0][plane * output + index];
                match self.0.pool_type {
                    PoolType::Max => patch.winner(data).into_iter().for_each(|i| grad[i] += head),
                    PoolType::Sum => patch.for_each(|i| grad[i] += head),
                    PoolType::Avg => {
                        let share = head / T::of(patch.divisor as f64);
                        patch.for_each(|i| grad[i] += share);
                    }
                    PoolType::Lp => {
                        let norm = operands[2][plane * output + index];
                        let ratio = |x: T| if norm == T::zero() { norm } else { x / norm };
                        patch.for_each(|i| grad[i] += head * ratio(data[i]).powi(self.power() - 1));
                    }
                }
            });
        });
        Ok(())
    }

    fn backward_gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let arrived = g.output_grad(0);
        match self.0.pool_type {
            PoolType::Avg | PoolType::Sum => Ok(vec![g.forward().call([arrived])]),
            PoolType::Max => {
                let winners = g.op("_pooling_winners").call([g.input(1)]);
                let taken = op("take").call([arrived.reshape(&[arrived.size()]), winners]);
                Ok(vec![map([taken, winners], |[x, winner]| winner.lt(0).select(0, x))])
            }
            PoolType::Lp => {
                let [head, data, norm] = [0, 1, 2].map(|index| g.input(index));
                let power =
                    |x: Expr| (1..self.power()).fold(Expr::from(1), |product, _| product * x);
                let shares = map([head, norm], |[g, y]| power(y).select(g / power(y), 0));
                let sums = g.forward().attr("pool_type", PoolType::Sum).call([data]);
                let spread = differentiate(&[sums], &[shares], &[data])[0];
                Ok(g.derive(&[map([spread, data], |[share, x]| share * power(x))]))
            }
        }
    }
}

#[derive(Params)]
struct Winners(Pooling);

/// The flat index of the element that `max` takes from each window, or -1 if the window is empty.
#[operator(name = "_pooling_winners", internal, zero_gradient)]
impl Operator for Winners {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.0.shapes(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.set(Out(0), DType::I64)
    }

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        let (geometry, data) = (self.0.0.geometry(call.shape(In(0)))?, call.input_slice::<T>(0));
        let [input, output, cost] = plane_sizes(&geometry);
        parallel::rows(call.output_slice::<i64>(0), output, cost, |plane, out| {
            let start = plane * input;
            self.0.patches(&geometry, |index, patch| {
                out[index] = patch.winner(&data[start..]).map_or(-1, |i| (start + i) as i64);
            });
        });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use remx_sdk::testing::Case;

    #[test]
    fn an_average_counts_the_padding_but_not_the_overhang() {
        let case = Case::new("Pooling").attr("pool_type", "avg").attr("kernel", [3]);
        let case = case.attr("stride", [2]).attr("pad", [1]).attr("pooling_convention", "full");
        let out = case.input(&[1, 1, 4], &[3.0f32, 6.0, 9.0, 12.0]).run().unwrap();
        assert_eq!(out[0].as_slice().unwrap(), [3.0, 9.0, 6.0]);
    }

    #[test]
    fn a_maximum_keeps_nan_and_negative_infinity() {
        let case = Case::new("Pooling").attr("kernel", [2]).attr("stride", [2]);
        let data = [1.0, f32::NAN, f32::NEG_INFINITY, f32::NEG_INFINITY];
        let out = &case.input(&[1, 1, 4], &data).run().unwrap()[0];
        assert!(out[[0, 0, 0]].is_nan());
        assert_eq!(out[[0, 0, 1]], f64::NEG_INFINITY);
    }
}
