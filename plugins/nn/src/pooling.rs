use std::convert::identity;

use remx_nn_spec::{Layout, PoolType, PoolingConvention};
use remx_sdk::prelude::*;

use crate::pooling_sweep::{Sweep, Window};

#[derive(Params)]
pub struct Pooling(pub remx_nn_spec::Pooling);

/// The greater one, or NaN if either is.
#[inline(always)]
fn greater<T: Float>(a: T, b: T) -> T {
    let top = if b > a { b } else { a };
    // With plain `b` here, the compiler would join the two tests into a branch on the data.
    if b.is_nan() { a + b } else { top }
}

impl Pooling {
    fn divisor(&self, window: Window) -> f64 {
        if self.0.pool_type == PoolType::Avg { window.divisor as f64 } else { 1.0 }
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
        let (sweep, data) = (Sweep::new(&self.0, call.shape(In(0)))?, call.input_slice::<T>(0));
        let ([input, output, cost], add) = (sweep.plane_sizes(), |a: f64, b| a + b);
        parallel::rows(call.output_slice::<T>(0), output, cost, |plane, out| {
            let data = &data[plane * input..][..input];
            match self.0.pool_type {
                PoolType::Max => {
                    sweep.reduce(data, T::min_value(), |_, x| x, greater, |i, _, top| out[i] = top)
                }
                PoolType::Sum | PoolType::Avg => {
                    let finish = |i: usize, window, sum| out[i] = T::of(sum / self.divisor(window));
                    sweep.reduce(data, 0.0, |_, x| x.as_f64(), add, finish);
                }
                PoolType::Lp => {
                    let root = [identity, f64::sqrt, f64::cbrt][self.power() as usize - 1];
                    let lift = |_, x: T| x.as_f64().powi(self.power());
                    sweep.reduce(data, 0.0, lift, add, |i, _, sum| out[i] = T::of(root(sum)));
                }
            }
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
        let sweep = Sweep::new(&self.0, call.shape(Out(0)))?;
        let [input, output, cost] = sweep.plane_sizes();
        let operands: Vec<&[T]> = (0..call.input_count()).map(|i| call.input_slice(i)).collect();
        parallel::rows(call.output_slice::<T>(0), input, cost, |plane, grad| {
            let heads = &operands[0][plane * output..][..output];
            let data = operands.get(1).map_or(&[][..], |data| &data[plane * input..][..input]);
            match self.0.pool_type {
                PoolType::Max => {
                    grad.fill(T::zero());
                    sweep.winners(data, |i, winner| {
                        winner.into_iter().for_each(|at| grad[at] += heads[i])
                    });
                }
                PoolType::Sum | PoolType::Avg => {
                    sweep.spread(
                        |i, window| heads[i].as_f64() / self.divisor(window),
                        |_| 1.0,
                        grad,
                    );
                }
                PoolType::Lp => {
                    // The derivative is (x / norm) ^ (p - 1), and 0 where that divides by 0.
                    let power = |x: T| x.as_f64().powi(self.power() - 1);
                    let share = |i: usize, _| match power(operands[2][plane * output + i]) {
                        0.0 => 0.0,
                        divisor => heads[i].as_f64() / divisor,
                    };
                    sweep.spread(share, |at| power(data[at]), grad);
                }
            }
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
        let (sweep, data) = (Sweep::new(&self.0.0, call.shape(In(0)))?, call.input_slice::<T>(0));
        let [input, output, cost] = sweep.plane_sizes();
        parallel::rows(call.output_slice::<i64>(0), output, cost, |plane, out| {
            let start = plane * input;
            sweep.winners(&data[start..], |index, winner| {
                out[index] = winner.map_or(-1, |i| (start + i) as i64);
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
