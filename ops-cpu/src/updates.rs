//! An optimizer's step over many weights, as one parallel loop.

use remx_optimizer_spec::{Moments, Momentum, Scaling};
use remx_sdk::simd::{Level, Simd, Vector, vectorized};

use crate::scratch::{LINE, Scratch};
use crate::{subnormals, tasks};

/// The elements of a task. Small weights share one, and large ones are cut into several.
const TASK: usize = 1 << 14;

/// One weight, with arrays of `len` values each.
#[derive(Clone, Copy)]
pub struct Weight {
    pub len: usize,
    pub old: *const f32,
    pub gradient: *const f32,
    /// As many as the method has.
    pub states: [*mut f32; 2],
    pub new: *mut f32,
    pub rate: f32,
    pub decay: f32,
}

// SAFETY: these are only addresses, and `step` says who may touch what.
unsafe impl Sync for Weight {}

/// The formula of an operator of the optimizer plugin, rounded in the same way.
pub trait Method: Sync {
    const STATES: usize;

    /// Returns the new weight.
    fn apply<V: Vector>(&self, terms: Terms<V>, states: &mut [V; 2]) -> V;
}

pub struct Terms<V> {
    weight: V,
    /// Rescaled.
    gradient: V,
    /// The decay's part of the gradient.
    penalty: V,
    limit: V,
    rate: V,
}

impl<V: Vector> Terms<V> {
    #[inline(always)]
    fn clipped(&self, gradient: V) -> V {
        self.limit.min_or((self.limit ^ self.limit.simd().splat(-0.0)).max_or(gradient))
    }

    #[inline(always)]
    fn descent(&self) -> V {
        (self.clipped(self.gradient) + self.penalty) * self.rate
    }
}

#[inline(always)]
fn flushed<V: Vector>(state: V) -> V {
    let s = state.simd();
    V::select(state.abs().lt(s.splat(f32::MIN_POSITIVE)), s.splat(0.0), state)
}

#[inline(always)]
fn blend<V: Vector>(average: V, value: V, kept: f32) -> V {
    let s = value.simd();
    flushed(average * s.splat(kept) + value * s.splat((1.0 - f64::from(kept)) as f32))
}

/// Plain gradient descent.
impl Method for () {
    const STATES: usize = 0;

    #[inline(always)]
    fn apply<V: Vector>(&self, terms: Terms<V>, _: &mut [V; 2]) -> V {
        terms.weight - terms.descent()
    }
}

impl Method for Momentum {
    const STATES: usize = 1;

    #[inline(always)]
    fn apply<V: Vector>(&self, terms: Terms<V>, [velocity, _]: &mut [V; 2]) -> V {
        *velocity = flushed(*velocity * velocity.simd().splat(self.momentum) - terms.descent());
        terms.weight + *velocity
    }
}

/// Adam.
impl Method for Moments {
    const STATES: usize = 2;

    #[inline(always)]
    fn apply<V: Vector>(&self, terms: Terms<V>, [mean, variance]: &mut [V; 2]) -> V {
        let gradient = terms.clipped(terms.gradient + terms.penalty);
        *mean = blend(*mean, gradient, self.betas.beta1);
        *variance = blend(*variance, gradient * gradient, self.betas.beta2);
        terms.weight - *mean / (variance.sqrt() + mean.simd().splat(self.epsilon)) * terms.rate
    }
}

/// # Safety
/// Each weight's arrays must have its length. Two arrays are apart or have the same address.
pub unsafe fn step<M: Method>(level: Level, method: &M, scaling: &Scaling, weights: &[Weight]) {
    // SAFETY: the caller's promise, and the stand-ins are apart from everything.
    unsafe {
        if !share_memory::<M>(weights) {
            return in_tasks(level, (method, scaling), weights, true);
        }
        let mut results: Vec<Scratch> = weights.iter().map(|it| Scratch::new(it.len)).collect();
        let staged = |(old, new): (&Weight, &mut Scratch)| Weight { new: new.as_mut_ptr(), ..*old };
        let staged: Vec<Weight> = weights.iter().zip(&mut results).map(staged).collect();
        in_tasks(level, (method, scaling), &staged, false);
        for (weight, result) in weights.iter().zip(&results).filter(|(it, _)| it.len > 0) {
            weight.new.copy_from_nonoverlapping(result.as_ptr(), weight.len);
        }
    }
}

/// # Safety
/// As for [`step`], and if it `may_spread`, no two weights [`share_memory`].
unsafe fn in_tasks<M: Method>(
    level: Level,
    (method, scaling): (&M, &Scaling),
    weights: &[Weight],
    may_spread: bool,
) {
    let _flushing = subnormals::flush();
    let mut ends = Vec::with_capacity(weights.len());
    let total = weights.iter().fold(0, |start, weight| {
        // Tasks then meet at cache lines.
        ends.push(start + weight.len.next_multiple_of(LINE));
        ends[ends.len() - 1]
    });
    let threads = if may_spread { tasks::threads_for(total) } else { 1 };
    tasks::run(threads, total.div_ceil(TASK), |task| {
        let (low, high) = (task * TASK, (task + 1) * TASK);
        let first = ends.partition_point(|&end| end <= low);
        let mut start = if first == 0 { 0 } else { ends[first - 1] };
        for (weight, &end) in weights[first..].iter().zip(&ends[first..]) {
            let range = low.saturating_sub(start)..weight.len.min(high - start);
            // SAFETY: the range is inside the arrays, and no other thread has it.
            vectorized!(level, s => unsafe { weight.update(s, method, scaling, range) });
            if end >= high {
                break;
            }
            start = end;
        }
    });
}

/// Whether two weights have an array in common.
fn share_memory<M: Method>(weights: &[Weight]) -> bool {
    let mut uses = Vec::with_capacity(5 * weights.len());
    for (index, weight) in weights.iter().enumerate().filter(|(_, weight)| weight.len > 0) {
        let written = weight.states[..M::STATES].iter().chain([&weight.new]);
        uses.extend(written.map(|array| (array.addr(), index)));
        uses.extend([weight.old, weight.gradient].map(|array| (array.addr(), index)));
    }
    uses.sort_unstable();
    uses.windows(2).any(|pair| pair[0].0 == pair[1].0 && pair[0].1 != pair[1].1)
}

impl Weight {
    /// # Safety
    /// `range` must be inside the arrays, and no other thread may touch it.
    #[inline(always)]
    unsafe fn update<S: Simd, M: Method>(
        self,
        s: S,
        method: &M,
        scaling: &Scaling,
        range: std::ops::Range<usize>,
    ) {
        let limit =
            if scaling.clip_gradient >= 0.0 { scaling.clip_gradient } else { f32::INFINITY };
        let (limit, factor) = (s.splat(limit), s.splat(scaling.rescale_grad));
        let (rate, decay) = (s.splat(self.rate), s.splat(self.decay));
        for at in range.clone().step_by(S::LANES) {
            let (count, mut states) = (S::LANES.min(range.end - at), [s.splat(0.0); 2]);
            // SAFETY: `count` values from `at` on are inside the range.
            unsafe {
                let weight = s.read_some(self.old.add(at), count);
                let gradient = s.read_some(self.gradient.add(at), count) * factor;
                for (state, array) in states.iter_mut().zip(self.states).take(M::STATES) {
                    *state = s.read_some(array.add(at), count);
                }
                let terms = Terms { weight, gradient, penalty: weight * decay, limit, rate };
                let new = method.apply(terms, &mut states);
                for (state, array) in states.into_iter().zip(self.states).take(M::STATES) {
                    s.write_some(state, array.add(at), count);
                }
                s.write_some(new, self.new.add(at), count);
            }
        }
    }
}
