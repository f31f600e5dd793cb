//! Draws from a finite set: which members were drawn, and how often each was.

use rand_distr::{Binomial, Exp1};
use remx_sdk::Stream;
use remx_sdk::prelude::*;
use remx_sdk::rand::Rng;
use remx_sdk::rand::seq::index;

use super::{Context, Size, input_names};
use crate::discrete::{cumulative, draw_class};

#[derive(Params)]
struct Choice {
    /// How many members there are, or None if they are along the first axis of an input.
    #[param(type_info = ", required")]
    a: Option<usize>,
    /// The shape of the result.
    #[param(type_info = ", required")]
    size: Option<Vec<usize>>,
    #[param(flatten)]
    _context: Context,
    /// Lets a member be drawn more than once.
    #[param(default = true)]
    replace: bool,
    /// Takes each member's probability from a last input.
    #[param(default = false)]
    weighted: bool,
}

/// Members in the order of exponential waiting times, whose rates are the weights.
fn race(stream: &mut Stream, weights: &[f64], out: &mut [i64]) -> Result<()> {
    let runners = weights.iter().zip(0..).filter(|&(&weight, _)| weight > 0.0);
    let mut times: Vec<(f64, i64)> = scratch::collect(
        runners.map(|(weight, member)| (stream.sample::<f64, _>(Exp1) / weight, member)),
    );
    let (count, possible) = (out.len(), times.len());
    ensure!(count <= possible, "p is above 0 for {possible} members, too few for {count} samples");
    let earlier = |a: &(f64, i64), b: &(f64, i64)| a.0.total_cmp(&b.0);
    times.select_nth_unstable_by(count - 1, earlier);
    times[..count].sort_unstable_by(earlier);
    out.iter_mut().zip(times).for_each(|(out, (_, member))| *out = member);
    Ok(())
}

/// The indices of members that are drawn from a set.
#[operator(name = "_npi_choice", inputs = ["input1", "input2"], random, zero_gradient)]
impl Operator for Choice {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature
            .set_inputs(input_names(usize::from(self.a.is_none()) + usize::from(self.weighted)));
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let members = match self.a {
            Some(count) => i64::try_from(count).map_err(|_| error!("a, {count}, is too large"))?,
            None => match shapes.dims(In(0)).as_deref() {
                Some([]) => bail!("a must have at least one dimension"),
                dims => dims.map_or(UNKNOWN, |dims| dims[0]),
            },
        };
        if self.weighted {
            let weights = In(shapes.input_count() - 1);
            shapes.set(weights, [members]).map_err(|error| error.within("p"))?;
        }
        shapes.set(Out(0), self.size.clone().unwrap_or_default())
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.set(Out(0), DType::I64)
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let members = self.a.unwrap_or_else(|| call.shape(In(0))[0]);
        let (out, random) = (call.output_slice::<i64>(0), call.random());
        let count = out.len();
        if count == 0 {
            return Ok(());
        }
        let needed = if self.replace { 1 } else { count };
        ensure!(members >= needed, "a has {members} members, too few for {count} samples");
        if self.weighted {
            let weights = call.input_slice::<f64>(call.input_count() - 1);
            let sums = cumulative("p", weights, members)?;
            if !self.replace {
                return race(&mut random.stream(0), weights, out);
            }
            random.fill(out, |stream, _| draw_class(stream, &sums));
        } else if self.replace {
            random.fill(out, |stream, _| stream.random_range(0..members as i64));
        } else {
            let drawn = index::sample(&mut random.stream(0), members, count);
            out.iter_mut().zip(drawn).for_each(|(out, member)| *out = member as i64);
        }
        Ok(())
    }
}

#[derive(Params)]
struct Multinomial {
    /// The number of trials.
    #[param(max = i32::MAX)]
    n: usize,
    /// Each outcome's probability, or None to take them from an input. The last outcome has what
    /// the others leave.
    #[param(type_info = ", optional, default=None")]
    pvals: Option<Vec<f64>>,
    #[param(flatten)]
    size: Size,
}

/// For each outcome but the last, its probability in a trial that gave no earlier one.
fn conditional(probabilities: &[f64], dtype: DType) -> Result<Vec<f64>> {
    if let Some(bad) = probabilities.iter().find(|p| !(0.0..=1.0).contains(*p)) {
        bail!("pvals must be from 0 to 1, but holds {bad}");
    }
    let rounding = match dtype {
        DType::F16 | DType::BF16 => 1e-2,
        DType::F32 => 1e-5,
        _ => 1e-12,
    };
    let mut left = 1.0;
    let shares = probabilities[..probabilities.len() - 1].iter().map(|&probability| {
        let share = if probability < left { probability / left } else { 1.0 };
        left -= probability;
        share
    });
    let shares = scratch::collect(shares);
    ensure!(left >= -rounding, "pvals without its last adds up to {}, more than 1", 1.0 - left);
    Ok(shares)
}

/// How often each outcome comes up in `n` trials. The outcomes are along a last axis.
#[operator(name = "_npi_multinomial", inputs = ["a: The probabilities."], random, zero_gradient)]
impl Operator for Multinomial {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.set_inputs(self.pvals.is_none().then_some("data"));
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let outcomes = match &self.pvals {
            Some(pvals) => Some(pvals.len()),
            None => {
                shapes.rank(In(0), 1).map_err(|error| error.within("pvals"))?[0].try_into().ok()
            }
        };
        let Some(outcomes) = outcomes else { return Ok(()) };
        shapes.set(Out(0), self.size.size.iter().flatten().copied().chain([outcomes]))
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.set(Out(0), DType::I64)
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let (out, random) = (call.output_slice::<i64>(0), call.random());
        if out.is_empty() {
            return Ok(());
        }
        let shares = match &self.pvals {
            Some(pvals) => conditional(pvals, DType::F64),
            None => conditional(call.input_slice(0), call.dtype(In(0))),
        }?;
        let outcomes = shares.len() + 1;
        parallel::rows(out, outcomes, 50 * outcomes, |row, counts| {
            let (mut stream, mut left) = (random.stream(row), self.n as u64);
            for (count, &share) in counts.iter_mut().zip(shares.iter().chain(&[1.0])) {
                let drawn = stream.sample(Binomial::new(left, share).expect("it is a probability"));
                (*count, left) = (drawn as i64, left - drawn);
            }
        });
        Ok(())
    }
}
