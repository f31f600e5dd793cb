use remx_nn_spec::split_at_axis;
use remx_sdk::prelude::*;
use remx_sdk::simd::vectorized;

use crate::rules::{one_float_type, shaped_like_data};
use crate::sums::widened;

#[derive(Params)]
struct LocalResponse {
    /// Multiplies the mean of the squares.
    #[param(default = 1e-4)]
    alpha: f32,
    /// The power.
    #[param(default = 0.75)]
    beta: f32,
    /// The constant term.
    #[param(default = 2)]
    knorm: f32,
    /// The number of channels in the window, which is odd.
    nsize: u32,
}

/// Divides by `(knorm + alpha * m) ** beta`, where `m` is the mean square of the `nsize` channels
/// around each element, with zeros beyond the ends.
#[operator(
    name = "LRN",
    shapes = |shapes| shaped_like_data(shapes, 2).map(drop),
    types = one_float_type,
)]
fn local_response_normalization(params: &LocalResponse, data: Value) -> Result<Value> {
    ensure!(params.nsize % 2 == 1, "nsize must be odd, not {}", params.nsize);
    let totals = window_sum(widened(data), params.nsize as usize / 2, true);
    let factor = f64::from(params.alpha) / f64::from(params.nsize);
    Ok(map([data, totals], |[x, total]| {
        let base = total * factor + params.knorm;
        // The usual power is cheaper by roots.
        match params.beta {
            0.75 => x / (base.sqrt() * base.sqrt().sqrt()),
            beta => x * (base.ln() * -beta).exp(),
        }
    }))
}

fn window_sum(data: Value, reach: usize, squares: bool) -> Value {
    op("_channel_window_sum").attr("reach", reach).attr("squares", squares).call([data])
}

#[derive(Params)]
struct WindowSum {
    reach: usize,
    squares: bool,
}

/// Adds to each channel those within `reach` of it, or their `squares`.
#[operator(name = "_channel_window_sum", internal)]
impl Operator for WindowSum {
    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        let [_, channels, plane] = split_at_axis(call.shape(In(0)), 1);
        let data = call.input_slice::<T>(0);
        parallel::rows(call.output_slice::<T>(0), plane, plane, |row, out| {
            let channel = row % channels;
            let (before, after) =
                (channel.min(self.reach), (channels - 1 - channel).min(self.reach));
            out.fill(T::zero());
            vectorized!(_s => for other in row - before..row + after + 1 {
                for (total, &x) in out.iter_mut().zip(&data[other * plane..]) {
                    *total += if self.squares { x * x } else { x };
                }
            });
        });
        Ok(())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let sums = window_sum(g.output_grad(0), self.reach, false);
        let through_squares = || map([sums, g.input(0)], |[sum, x]| sum.mul_no_nan(x * 2));
        Ok(vec![if self.squares { through_squares() } else { sums }])
    }
}
