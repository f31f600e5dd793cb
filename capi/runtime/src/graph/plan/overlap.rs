//! Runs independent steps at the same time, if their kernels are too small to fill the threads.
//!
//! The host knows nothing of an operator's cost, so a plan measures its steps in its first few runs.
//! Only steps whose results follow from their inputs move, and so no result depends on the schedule.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use remx_abi::{Device, DeviceKind, Mode, Result, Spec, Traits};

use super::stages::{self, Facts, Kind};
use super::{Plan, Step, computed, set_releases};
use crate::array::holder::Holders;
use crate::array::{Array, Failures, backlog};
use crate::base::Mutex;
use crate::base::mode::ThreadModes;
use crate::engine::threads::{self, thread_count};
use crate::profiler::Place;

/// The runs that are measured. The best time of each step counts.
const TRIALS: usize = 3;
/// A shorter step is not worth moving its operands to another core.
const SHORTEST_MOVED: Duration = Duration::from_micros(15);
/// Results that are made early may take so many bytes, or an eighth of the plan's peak.
const SPARE_BYTES: usize = 2 << 20;

#[derive(Clone, Copy)]
struct Measurement {
    time: Duration,
    /// The part of that in which each thread had a task.
    full: Duration,
}

#[derive(Default)]
pub(super) struct Overlap {
    trials: Mutex<Vec<Vec<Measurement>>>,
    /// Set after the trials. None if no steps overlap.
    schedule: OnceLock<Option<Schedule>>,
}

/// How one run goes.
pub(super) enum Order<'a> {
    InTurn,
    Trial,
    Overlapped(&'a Schedule),
}

pub(super) struct Schedule {
    stages: Vec<Stage>,
    /// As [`Plan::times`].
    pub times: Vec<usize>,
}

/// Steps that run together.
struct Stage {
    steps: Vec<Step>,
    /// Their places in the plan.
    places: Vec<usize>,
    /// The plan's steps before this one have all run.
    turn: usize,
}

impl Plan {
    pub(super) fn order(&self, inputs: &[Array], device: Device) -> Order<'_> {
        // An enclosing kernel lends its arrays to this thread alone.
        let may_overlap = || {
            thread_count() > 1
                && device.kind != DeviceKind::GPU
                && Holders::current().is_empty()
                && backlog::is_empty()
                && !inputs.iter().any(Array::is_sparse)
        };
        match self.overlap.schedule.get() {
            None if self.steps.len() > 1 && may_overlap() => Order::Trial,
            Some(Some(schedule)) if may_overlap() => Order::Overlapped(schedule),
            _ => Order::InTurn,
        }
    }

    #[cold]
    pub(super) fn run_trial(&self, values: &mut [Option<Array>], device: Device) -> Result<()> {
        let measure = |step: &Step| {
            let start = Instant::now();
            let (outcome, full) = threads::time_full_loops(|| step.run(values, device));
            outcome.map(|()| Measurement { time: start.elapsed(), full })
        };
        let trial = self.steps.iter().map(measure).collect::<Result<_>>()?;
        let mut trials = self.overlap.trials.lock();
        trials.push(trial);
        if trials.len() == TRIALS {
            let all = std::mem::take(&mut *trials);
            let best =
                |step| all.iter().map(|trial| trial[step]).min_by_key(|it: &Measurement| it.time);
            self.overlap
                .schedule
                .get_or_init(|| self.schedule((0..self.steps.len()).filter_map(best)));
        }
        Ok(())
    }

    fn schedule(&self, measurements: impl Iterator<Item = Measurement>) -> Option<Schedule> {
        let mut makers = vec![None; self.value_count];
        let mut facts = Vec::new();
        for (step, Measurement { time, full }) in self.steps.iter().zip(measurements) {
            let node = &step.node;
            let op = node.op().filter(|op| !node.is_sparse && !op.mode.has(Mode::GPU))?;
            let reaches_out = [Traits::REENTRANT, Traits::STATEFUL, Traits::ALL_REDUCES];
            let kind = match () {
                _ if node.has_effects() || reaches_out.iter().any(|&it| op.contains(it)) => {
                    Kind::Barrier
                }
                _ if !op.is_deterministic() => Kind::Fixed,
                _ if step.is_view || time < SHORTEST_MOVED => Kind::Short,
                _ if full < time / 2 => Kind::Narrow,
                _ => Kind::Fixed,
            };
            let sources = node.inputs.iter().filter_map(|&value| makers[value]).collect();
            node.outputs.iter().for_each(|&value| makers[value] = Some(facts.len()));
            let bytes = if step.is_view { 0 } else { op.outputs.iter().map(Spec::bytes).sum() };
            facts.push(Facts { kind, sources, bytes });
        }
        let stage = |(turn, places): (usize, Vec<usize>)| {
            let steps = places.iter().map(|&place| self.steps[place].clone()).collect();
            Stage { steps, places, turn }
        };
        let gathered = stages::gather(&facts, SPARE_BYTES.max(self.peak_bytes() / 8));
        (gathered.len() < facts.len()).then(|| {
            let mut stages: Vec<Stage> = gathered.into_iter().map(stage).collect();
            set_releases(stages.iter_mut().flat_map(|stage| &mut stage.steps), &self.outputs);
            let times = self.times_in(stages.iter().map(|stage| &stage.steps[..]));
            Schedule { stages, times }
        })
    }
}

impl Schedule {
    pub fn run(&self, values: &mut [Option<Array>], device: Device) -> Result<()> {
        // `waitall` raises a thread's first error, so each joins the list at its step's own turn.
        let mut failures: Vec<(usize, Failures)> = Vec::new();
        let outcome = self.stages.iter().try_for_each(|stage| {
            let due = failures.partition_point(|(place, _)| *place < stage.turn);
            failures.drain(..due).for_each(|(_, failures)| failures.adopt());
            match (&stage.steps[..], stage.places[0]) {
                ([step], place) if place == stage.turn => return step.run(values, device),
                ([early], place) => {
                    let (outcome, own) = Failures::of(|| early.run(values, device));
                    failures.extend(own.map(|own| (place, own)));
                    outcome?
                }
                _ => failures.extend(stage.run(values, device)?),
            }
            failures.sort_by_key(|(place, _)| *place);
            Ok(())
        });
        failures.into_iter().for_each(|(_, failures)| failures.adopt());
        outcome
    }
}

impl Stage {
    /// Returns the deferred errors of its steps, by their places.
    fn run(&self, values: &mut [Option<Array>], device: Device) -> Result<Vec<(usize, Failures)>> {
        let calls: Vec<_> = self.steps.iter().filter_map(|it| Some((it, it.node.op()?))).collect();
        // These handles keep a later step from working in place on what an earlier one reads.
        let mut read = Vec::new();
        for (step, op) in &calls {
            step.place_outputs(op, values, device)?;
            read.extend(step.node.inputs.iter().map(|&value| computed(values, value).clone()));
        }
        let (modes, place, failed) =
            (ThreadModes::current(), Place::current(), Mutex::new(Vec::new()));
        threads::for_each(calls.len(), &|index| {
            let ((step, op), _inherited) = (calls[index], (modes.enter(), place.enter()));
            let (outcome, failures) = Failures::of(|| step.launch(op, values));
            if let Some(failures) = failures {
                failed.lock().push((self.places[index], failures));
            }
            outcome
        })?;
        self.steps.iter().for_each(|step| step.release(values));
        Ok(std::mem::take(&mut *failed.lock()))
    }
}
