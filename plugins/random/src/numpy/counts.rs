//! Draws from a finite set: which members were drawn, and how often each was.

use std::collections::HashMap;

use rand_distr::Binomial;
use remx_sdk::Twister;
use remx_sdk::prelude::*;
use remx_sdk::rand::Rng;
use remx_sdk::rand::seq::SliceRandom;

use super::{Context, Size, input_names};
use crate::discrete::{accumulate, class_at};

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

/// MXNet takes the remainder of a word. Beyond this bound that favours the small ones by over 0.4%.
const LARGEST_DIVISOR: usize = 1 << 24;

fn below(twister: &mut Twister, bound: usize) -> usize {
    if bound <= LARGEST_DIVISOR { twister.word() as usize % bound } else { twister.below(bound) }
}

/// The members whose weights' logarithms are greatest after Gumbel noise is added.
fn draw_by_weight(twister: &mut Twister, weights: &[f64], out: &mut [i64]) -> Result<()> {
    let mut noise = || -(-twister.unit::<f32>().max(f32::MIN_POSITIVE).ln()).ln();
    let keys = weights.iter().map(|weight| noise() + weight.ln() as f32).zip(0..);
    let mut keys: Vec<(f32, i64)> = scratch::collect(keys.filter(|(key, _)| key.is_finite()));
    let (count, possible) = (out.len(), keys.len());
    ensure!(count <= possible, "p is above 0 for {possible} members, too few for {count} samples");
    let greater = |a: &(f32, i64), b: &(f32, i64)| b.0.total_cmp(&a.0);
    keys.select_nth_unstable_by(count - 1, greater);
    keys[..count].sort_unstable_by(greater);
    out.iter_mut().zip(keys).for_each(|(out, (_, member))| *out = member);
    Ok(())
}

/// Different members, in no fair order. Reservoir sampling keeps the larger of the two sets, those
/// that are drawn and those that are not, and so evicts the smaller.
fn draw_evenly(twister: &mut Twister, members: usize, out: &mut [i64]) -> Result<()> {
    let room = out.len().max(members - out.len());
    let (mut newcomers, mut evicted) = (HashMap::new(), scratch::reserve(members - room));
    newcomers.try_reserve(members - room)?;
    for member in room..members {
        evicted.push(match below(twister, member + 1) {
            slot if slot < room => newcomers.insert(slot, member).unwrap_or(slot),
            _ => member,
        });
    }
    let is_kept = out.len() == room;
    for (slot, out) in out.iter_mut().enumerate() {
        *out = if is_kept { *newcomers.get(&slot).unwrap_or(&slot) } else { evicted[slot] } as i64;
    }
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
        let out = call.output_slice::<i64>(0);
        let count = out.len();
        if count == 0 {
            return Ok(());
        }
        let needed = if self.replace { 1 } else { count };
        ensure!(members >= needed, "a has {members} members, too few for {count} samples");
        if self.weighted {
            let weights = call.input_slice::<f64>(call.input_count() - 1);
            let mut sums = scratch::filled(0.0, weights.len());
            accumulate("p", weights, &mut sums)?;
            match self.replace {
                true => {
                    call.draw_serially(|twister| out.fill_with(|| class_at(twister.unit(), &sums)))
                }
                false => call.draw_serially(|twister| draw_by_weight(twister, weights, out))?,
            }
        } else if self.replace {
            call.draw_serially(|twister| out.fill_with(|| below(twister, members) as i64))
        } else {
            call.draw_serially(|twister| draw_evenly(twister, members, out))??;
            // MXNet leaves this out, so the twister must not move for it.
            out.shuffle(&mut call.random().stream(0));
            Ok(())
        }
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

/// MXNet draws each trial. For more than this many, it would need half a gigabyte.
const MOST_SINGLE_TRIALS: usize = 1 << 26;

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
        let out = call.output_slice::<i64>(0);
        if out.is_empty() {
            return Ok(());
        }
        let (pvals, dtype) = match &self.pvals {
            Some(pvals) => (&pvals[..], DType::F64),
            None => (call.input_slice(0), call.dtype(In(0))),
        };
        let shares = conditional(pvals, dtype)?;
        let is_by_trial = self.n.saturating_mul(out.len() / pvals.len()) <= MOST_SINGLE_TRIALS;
        let sums = pvals[..shares.len()].iter().scan(0.0, |sum, probability| {
            *sum += probability;
            Some(*sum)
        });
        let sums: Vec<f64> = scratch::collect(sums);
        call.draw_serially(|twister| {
            for counts in out.chunks_mut(pvals.len()) {
                match is_by_trial {
                    true => count_trials(twister, self.n, &sums, counts),
                    false => draw_counts(twister, self.n, &shares, counts),
                }
            }
            // MXNet also fills the scratch memory that it then copies the probabilities to.
            twister.discard(2 * self.pvals.as_ref().map_or(0, Vec::len));
        })
    }
}

/// `sums` are the running sums of the probabilities, but for the last.
fn count_trials(twister: &mut Twister, trials: usize, sums: &[f64], counts: &mut [i64]) {
    counts.fill(0);
    for _ in 0..trials {
        let point = twister.unit::<f64>();
        counts[sums.partition_point(|&sum| sum <= point)] += 1;
    }
}

/// `shares` are the [`conditional`] probabilities.
fn draw_counts(twister: &mut Twister, trials: usize, shares: &[f64], counts: &mut [i64]) {
    let mut left = trials as u64;
    for (count, &share) in counts.iter_mut().zip(shares.iter().chain(&[1.0])) {
        let drawn = twister.sample(Binomial::new(left, share).expect("it is a probability"));
        (*count, left) = (drawn as i64, left - drawn);
    }
}
