//! A model of how long a kernel would take on more cores, from the times of its tasks and the serial
//! time between its loops. It knows nothing of the memory's bandwidth, or of shared caches.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use remx_abi::Result;

use super::board::Job;
use super::{for_each, thread_count};

/// The machines that are modelled.
pub(crate) const CORES: [usize; 3] = [2, 16, 64];
/// What is assumed for starting and ending a loop, for each doubling of its threads.
const HANDOVER: Duration = Duration::from_micros(1);

/// Of a kernel, a task or a loop.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Cost {
    /// The time of all threads together.
    pub work: Duration,
    /// The part of that outside all loops.
    pub serial: Duration,
    /// The time on each number of [`CORES`].
    pub times: [Duration; CORES.len()],
    pub loops: usize,
    pub tasks: usize,
}

impl Cost {
    fn serial(time: Duration) -> Self {
        Self { work: time, serial: time, times: [time; CORES.len()], loops: 0, tasks: 0 }
    }

    fn then(self, next: Self) -> Self {
        Self {
            work: self.work + next.work,
            serial: self.serial + next.serial,
            times: std::array::from_fn(|i| self.times[i] + next.times[i]),
            loops: self.loops + next.loops,
            tasks: self.tasks + next.tasks,
        }
    }

    fn of_loop(tasks: &[Self]) -> Self {
        let all = tasks.iter().fold(Self::default(), |all, task| all.then(*task));
        let time = |i: usize| {
            // With loops inside the tasks, idle cores help. Brent's bound covers that.
            let longest = tasks.iter().map(|task| task.times[i]).max().unwrap_or_default();
            let time = makespan(tasks, CORES[i]).min(all.work / CORES[i] as u32 + longest);
            time + HANDOVER * tasks.len().clamp(1, CORES[i]).ilog2()
        };
        let (loops, count) = (all.loops + 1, all.tasks + tasks.len());
        let times = std::array::from_fn(time);
        Self { work: all.work, serial: Duration::ZERO, times, loops, tasks: count }
    }
}

/// When the last task ends, if each in turn goes whole to the core that is free first.
fn makespan(tasks: &[Cost], cores: usize) -> Duration {
    let mut ends = BinaryHeap::from(vec![Reverse(Duration::ZERO); cores.min(tasks.len())]);
    for task in tasks {
        ends.peek_mut().into_iter().for_each(|mut first| first.0 += task.work);
    }
    ends.into_iter().map(|end| end.0).max().unwrap_or_default()
}

/// The loops of a kernel or a task.
#[derive(Clone, Copy, Default)]
pub(crate) struct Recording {
    /// The count of threads that it is told.
    threads: usize,
    loops: Cost,
    /// By the clock.
    in_loops: Duration,
}

thread_local!(static RECORDING: Cell<Option<Recording>> = const { Cell::new(None) });

impl Recording {
    /// Runs `body`, which cuts its tasks for that many threads. They run on those that there are.
    pub fn of<R>(threads: usize, body: impl FnOnce() -> R) -> (R, Self) {
        struct Restore(Option<Recording>);
        impl Drop for Restore {
            fn drop(&mut self) {
                RECORDING.set(self.0);
            }
        }
        let _restore = Restore(RECORDING.replace(Some(Self { threads, ..Self::default() })));
        (body(), RECORDING.get().unwrap_or_default())
    }

    /// If the body has taken this long.
    pub fn cost(&self, elapsed: Duration) -> Cost {
        Cost::serial(elapsed.saturating_sub(self.in_loops)).then(self.loops)
    }
}

pub(super) fn is_recording() -> bool {
    RECORDING.get().is_some()
}

/// How many threads a kernel should cut its tasks for.
pub(crate) fn planned_thread_count() -> usize {
    RECORDING.get().map_or_else(thread_count, |recording| recording.threads)
}

#[cold]
pub(super) fn record_loop(count: usize, job: &Job) -> Result<()> {
    let (start, before) = (Instant::now(), RECORDING.get().unwrap_or_default());
    let costs: Vec<OnceLock<Cost>> = (0..count).map(|_| OnceLock::new()).collect();
    let outcome = for_each(count, &|index| {
        let start = Instant::now();
        let (outcome, inside) = Recording::of(before.threads, || job.run(index));
        costs[index].get_or_init(|| inside.cost(start.elapsed()));
        outcome
    });
    let costs: Vec<Cost> = costs.into_iter().filter_map(OnceLock::into_inner).collect();
    let loops = before.loops.then(Cost::of_loop(&costs));
    RECORDING.set(Some(Recording { loops, in_loops: before.in_loops + start.elapsed(), ..before }));
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tasks(count: usize, milliseconds: u64) -> Vec<Cost> {
        vec![Cost::serial(Duration::from_millis(milliseconds)); count]
    }

    fn milliseconds(cost: Cost) -> [u128; 3] {
        cost.times.map(|time| time.as_millis())
    }

    #[test]
    fn few_tasks_a_last_round_and_serial_time_limit_the_gain() {
        assert_eq!(milliseconds(Cost::of_loop(&tasks(8, 10))), [40, 10, 10]);
        assert_eq!(milliseconds(Cost::of_loop(&tasks(17, 10))), [90, 20, 10]);
        let kernel = tasks(1, 5)[0].then(Cost::of_loop(&tasks(64, 1)));
        assert_eq!(milliseconds(kernel), [37, 9, 6]);
        assert_eq!((kernel.work.as_millis(), kernel.serial.as_millis()), (69, 5));
    }

    #[test]
    fn idle_cores_help_with_inner_loops() {
        let both = Cost::of_loop(&[Cost::of_loop(&tasks(64, 1)); 2]);
        assert_eq!((milliseconds(both), both.loops, both.tasks), ([64, 12, 3], 3, 130));
    }
}
