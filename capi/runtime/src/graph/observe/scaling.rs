//! What the model of more cores says of each kernel.
//!
//! Kernels cut their tasks by the number of threads. So the calls of each take turns at planning for
//! other numbers, and one run of a program serves for all.

use serde_json::{Value as Json, json};

use crate::base::Mutex;
use crate::engine::threads::model::{CORES, Cost};
use crate::engine::threads::{MAX_THREADS, thread_count};

static TURNS: Mutex<Vec<usize>> = Mutex::new(Vec::new());

/// The calls of each timed kernel plan for these numbers of threads in turn. 0 stands for the real one.
pub fn plan_in_turns(threads: Vec<usize>) {
    *TURNS.lock() = threads;
}

/// For a kernel that has been called so often.
pub(super) fn threads_to_plan_for(calls: u64) -> usize {
    let turns = TURNS.lock();
    let turn = (calls as usize).checked_rem(turns.len()).map(|turn| turns[turn].min(MAX_THREADS));
    turn.filter(|&threads| threads > 0).unwrap_or_else(thread_count)
}

/// For each number of threads that a kernel has planned for, its call with the least work.
#[derive(Default)]
pub(super) struct BestCalls(Vec<(usize, Cost)>);

impl BestCalls {
    pub fn add(&mut self, threads: usize, cost: Cost) {
        match self.0.iter_mut().find(|(known, _)| *known == threads) {
            Some((_, best)) if cost.work < best.work => *best = cost,
            Some(_) => {}
            None => self.0.push((threads, cost)),
        }
    }

    pub fn to_json(&self) -> Json {
        let call = |(threads, Cost { work, serial, times, loops, tasks }): &(usize, Cost)| {
            let times = CORES.iter().zip(times);
            let times: Json =
                times.map(|(cores, time)| (cores.to_string(), time.as_secs_f64())).collect();
            let (work, serial) = (work.as_secs_f64(), serial.as_secs_f64());
            json!({
                "threads": threads, "work": work, "serial": serial, "loops": loops, "tasks": tasks,
                "seconds": times,
            })
        };
        self.0.iter().map(call).collect()
    }
}
