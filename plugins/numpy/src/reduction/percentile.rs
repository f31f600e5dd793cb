//! `percentile`.

use remx_sdk::prelude::*;

use super::axes::Over;
use crate::types;
use crate::values::{flat, narrowed, order_with_last, permuted, take};

#[derive(Choice, Clone, Copy)]
enum Interpolation {
    Higher,
    Linear,
    Lower,
    Midpoint,
    Nearest,
}

#[derive(Params)]
struct Percentile {
    /// The axes to reduce. With None, all are.
    axis: Option<Vec<i64>>,
    /// What a percentile is that falls between two elements.
    #[param(default = "linear")]
    interpolation: Interpolation,
    /// Keeps the reduced axes, with length 1.
    #[param(default = false)]
    keepdims: bool,
    /// One percentage, in place of `q`.
    q_scalar: Option<f64>,
}

fn result_type(dtype: DType) -> DType {
    if dtype == DType::F64 { dtype } else { DType::F32 }
}

/// The values below which given percentages of the elements lie, or NaN if an element is.
#[operator(
    name = "_npi_percentile",
    inputs = ["a", "q: Numbers from 0 to 100. Its axis, if it has one, is the result's first."],
)]
impl Operator for Percentile {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.keep_input_if("q", self.q_scalar.is_none());
        Ok(())
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.get(In(0)).map_or(Ok(()), |dtype| types.set(Out(0), result_type(dtype)))
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let data = forward.input(0);
        let q = self.q_scalar.map_or_else(|| forward.input(1), |q| Value::full(&[], DType::F64, q));
        ensure!(q.shape().len() <= 1, "q must be a number or a vector");
        let over = Over::new(data, self.axis.as_deref())?;
        let count = over.count();
        ensure!(count > 0, "an empty axis has no percentile");
        let lanes = permuted(data, &order_with_last(&over.axes, over.shape.len()));
        let sorted = op("sort").call([lanes.reshape(&[data.size() / count, count])]);

        let ranks = op("_percentile_ranks").attr("interpolation", self.interpolation);
        let ranks = ranks.attr("count", count).call([flat(q)]);
        let working = types::working_float(data.dtype());
        let [below, above] = [Expr::floor, Expr::ceil]
            .map(|round| take(sorted, map([ranks], |[rank]| round(rank)), 1).cast(working));
        let highest = narrowed(sorted, 1, count - 1, 1);
        let values = map([below, above, ranks, highest], |[below, above, rank, highest]| {
            let share = rank - rank.floor();
            let value = share.eq(0).select(below, below + (above - below) * share);
            highest.eq(highest).select(value, f64::NAN)
        });
        let shape = [q.shape(), over.result_shape(self.keepdims)].concat();
        Ok(vec![permuted(values, &[1, 0]).cast(result_type(data.dtype())).reshape(&shape)])
    }
}

#[derive(Params)]
struct Ranks {
    interpolation: Interpolation,
    count: usize,
}

/// Where each percentile lies among `count` sorted elements, perhaps between two.
#[operator(name = "_percentile_ranks", internal, zero_gradient)]
impl Operator for Ranks {
    fn types(&self, types: &mut Types) -> Result<()> {
        types.set(Out(0), DType::F64)
    }

    fn compute(&self, call: &Call) -> Result<()> {
        for (out, &q) in call.output_slice(0).iter_mut().zip(call.input_slice::<f64>(0)) {
            ensure!((0.0..=100.0).contains(&q), "q of a percentile must be from 0 to 100, not {q}");
            let rank = q / 100.0 * (self.count - 1) as f64;
            *out = match self.interpolation {
                Interpolation::Linear => rank,
                Interpolation::Lower => rank.floor(),
                Interpolation::Higher => rank.ceil(),
                Interpolation::Nearest => rank.round_ties_even(),
                Interpolation::Midpoint => rank.floor().midpoint(rank.ceil()),
            };
        }
        Ok(())
    }
}
