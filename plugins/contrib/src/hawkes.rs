//! The likelihood of marked events under Hawkes processes with exponential decay.

use remx_sdk::prelude::*;

const RATE: usize = 0;
const ALPHA: usize = 1;
const BETA: usize = 2;
const STATE: usize = 3;
const LAGS: usize = 4;
const MARKS: usize = 5;
const VALID_LENGTH: usize = 6;
const MAX_TIME: usize = 7;

/// The time of one mark from one of its events to the next, or to the end of the observation.
struct Interval {
    mark: usize,
    /// The event at its start, unless it is the mark's first.
    from: Option<usize>,
    /// The event at its end, unless it is the mark's last.
    to: Option<usize>,
    duration: f64,
    /// The mark's state at the start, and the share of that which is left at the end.
    state: f64,
    decay: f64,
}

/// One row of each input that has a row per sample, and all of the others.
struct Sample<'a>([&'a [f64]; 8]);

impl<'a> Sample<'a> {
    /// The operator's inputs start at the call's input `first`.
    fn all(call: &'a Call, first: usize) -> Result<Vec<Self>> {
        let inputs: [&[f64]; 8] = std::array::from_fn(|index| call.input_slice(first + index));
        let count = inputs[MAX_TIME].len();
        let sample = |sample: usize| {
            let row = |index: usize| match inputs[index].len() / count {
                _ if index == ALPHA || index == BETA => inputs[index],
                width => &inputs[index][sample * width..][..width],
            };
            let mut rows: [&[f64]; 8] = std::array::from_fn(row);
            let (length, steps, marks) =
                (rows[VALID_LENGTH][0], rows[LAGS].len(), rows[RATE].len());
            let is_valid = (0.0..=steps as f64).contains(&length);
            ensure!(is_valid, "valid_length has {length}, but there are {steps} lags");
            rows[MARKS] = &rows[MARKS][..length.ceil() as usize];
            if let Some(mark) = rows[MARKS].iter().find(|&mark| !(0.0..marks as f64).contains(mark))
            {
                bail!("marks has {mark}, but there are {marks} processes");
            }
            Ok(Self(rows))
        };
        scratch::try_collect((0..count).map(sample))
    }

    fn parameters(&self, mark: usize) -> [f64; 3] {
        [RATE, ALPHA, BETA].map(|input| self.0[input][mark])
    }

    /// In the order in which they end, and the states at the end of the observation.
    fn intervals(&self) -> (Vec<Interval>, Vec<f64>) {
        let mut states = scratch::copy_of(self.0[STATE]);
        let mut latest = scratch::filled((None, 0.0), states.len());
        let times = self.0[LAGS].iter().scan(0.0, |time, lag| {
            *time += lag;
            Some(*time)
        });
        let events = self.0[MARKS].iter().zip(times).enumerate();
        let events = events.map(|(event, (&mark, time))| (mark as usize, Some(event), time));
        let ends = (0..states.len()).map(|mark| (mark, None, self.0[MAX_TIME][0]));
        let interval = |(mark, to, time): (usize, Option<usize>, f64)| {
            let (from, start) = std::mem::replace(&mut latest[mark], (to, time));
            let (state, decay) = (states[mark], (self.0[BETA][mark] * (start - time)).exp());
            states[mark] = state * decay + if to.is_some() { 1.0 } else { 0.0 };
            Interval { mark, from, to, duration: time - start, state, decay }
        };
        (scratch::collect(events.chain(ends).map(interval)), states)
    }

    /// The log-likelihood, and the last states.
    fn evaluate(&self) -> (f64, Vec<f64>) {
        let (intervals, states) = self.intervals();
        let term = |Interval { mark, to, duration, state, decay, .. }| {
            let [rate, alpha, beta] = self.parameters(mark);
            let event = to.map_or(0.0, |_| (rate + alpha * beta * state * decay).ln());
            event - rate * duration - alpha * state * (1.0 - decay)
        };
        (intervals.into_iter().map(term).sum(), states)
    }

    /// The gradient of each of its rows, given those of the log-likelihood and the last states.
    fn gradients(&self, head: f64, last_states: &[f64]) -> [Vec<f64>; 8] {
        let mut sums = self.0.map(|row| scratch::filled(0.0, row.len()));
        sums[STATE].copy_from_slice(last_states);
        for interval in self.intervals().0.into_iter().rev() {
            let Interval { mark, from, to, duration, state, decay } = interval;
            let [rate, alpha, beta] = self.parameters(mark);
            let intensity = to.map_or(0.0, |_| head / (rate + alpha * beta * state * decay));
            // The gradient of `state * decay`.
            let left = intensity * alpha * beta + head * alpha + sums[STATE][mark];
            sums[RATE][mark] += intensity - head * duration;
            sums[ALPHA][mark] += state * (intensity * beta * decay - head * (1.0 - decay));
            sums[BETA][mark] += state * decay * (intensity * alpha - left * duration);
            sums[STATE][mark] = left * decay - head * alpha;
            let longer = -head * rate - left * state * decay * beta;
            match to {
                Some(event) => sums[LAGS][event] += longer,
                None => sums[MAX_TIME][0] += longer,
            }
            from.inspect(|&event| sums[LAGS][event] -= longer);
        }
        // So far these are the gradients of the times, and a lag delays all that follow it.
        for event in (1..sums[LAGS].len()).rev() {
            sums[LAGS][event - 1] += sums[LAGS][event];
        }
        sums
    }
}

#[derive(Params)]
struct Hawkes {}

/// The log-likelihood of each sample's events, and each process's state at `max_time`.
///
/// Process `k` has the intensity `lda[k] + alpha[k] * beta[k] * state[k]`. Its state grows by 1 at
/// each of its events, and decays at the rate `beta[k]`.
#[operator(
    name = "_contrib_hawkesll",
    inputs = [
        "lda: The base intensities, as (samples, processes).",
        "alpha: How many events each event causes on average, for each process.",
        "beta: Each process's rate of decay.",
        "state: The states at time 0, as (samples, processes).",
        "lags: The time before each event, as (samples, events).",
        "marks: The process of each event, as int32.",
        "valid_length: Each sample's number of events.",
        "max_time: How long each sample was observed.",
    ],
    outputs = ["output", "out_state"],
)]
impl Operator for Hawkes {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let (rates, lags) = (shapes.rank(In(RATE), 2)?, shapes.rank(In(LAGS), 2)?);
        shapes.set(In(LAGS), [rates[0], lags[1]])?;
        shapes.set(In(ALPHA), [rates[1]])?;
        shapes.set(Out(0), [rates[0]])?;
        shapes.same([In(RATE), In(STATE), Out(1)])?;
        shapes.same([In(ALPHA), In(BETA)])?;
        shapes.same([In(LAGS), In(MARKS)])?;
        shapes.same([Out(0), In(VALID_LENGTH), In(MAX_TIME)])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.same((0..8).filter(|&input| input != MARKS).map(In).chain([Out(0), Out(1)]))?;
        types.set(In(MARKS), DType::I32)?;
        types.require_float(In(RATE))
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let samples = Sample::all(call, 0)?;
        let results = parallel::map(samples.len(), |index| samples[index].evaluate());
        let likelihoods = results.iter().map(|(likelihood, _)| likelihood);
        call.output_slice(0).iter_mut().zip(likelihoods).for_each(|(out, &x)| *out = x);
        let states = results.iter().flat_map(|(_, states)| states);
        call.output_slice(1).iter_mut().zip(states).for_each(|(out, &x)| *out = x);
        Ok(())
    }

    fn backward(&self, call: &Call) -> Result<()> {
        let (samples, processes) = (Sample::all(call, 2)?, call.shape(In(1))[1]);
        let (heads, last_states) = (call.input_slice(0), call.input_slice(1));
        let gradients = parallel::map(samples.len(), |index| {
            samples[index].gradients(heads[index], &last_states[index * processes..][..processes])
        });
        for input in
            [RATE, ALPHA, BETA, STATE, LAGS, MAX_TIME].into_iter().filter(|&i| call.wants(i))
        {
            let out = call.output_slice::<f64>(input);
            out.fill(0.0);
            // The inputs that all samples share are as long as one row, so their rows add up.
            let rows = gradients.iter().flat_map(|sample| &sample[input]);
            (0..out.len()).cycle().zip(rows).for_each(|(place, term)| out[place] += term);
        }
        Ok(())
    }
}
