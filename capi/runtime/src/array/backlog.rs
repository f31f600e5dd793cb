//! Work that cannot run yet, because it follows from an all-reduce that other devices have yet to call.
//!
//! One thread usually makes all of one device's calls and then the next device's. So a call that would
//! have to wait is kept here, with all later work on its arrays, and runs when the last device comes.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use remx_abi::{Result, ensure};

use super::Array;
use crate::base::{Mutex, fork};

/// How long a reader waits for an idle thread to make the missing calls.
const PATIENCE: Duration = Duration::from_secs(5);

/// It gets the shares of all participants, if it is one.
type Work = Box<dyn FnOnce(Result<&[Array]>) + Send>;

/// One call's part in an all-reduce.
pub(crate) struct Participant {
    pub key: String,
    pub count: usize,
    pub share: Array,
}

struct Job {
    work: Option<Work>,
    participant: Option<Participant>,
    /// The earlier jobs that it waits for, and the later ones that wait for it.
    blockers: usize,
    dependents: Vec<u64>,
}

#[derive(Default)]
struct Backlog {
    jobs: BTreeMap<u64, Job>,
    job_count: u64,
    /// For each alias class, the last job that writes it and the later ones that read it.
    users: HashMap<usize, (Option<u64>, Vec<u64>)>,
    ready: BTreeSet<u64>,
    /// The participants that wait only for their peers, by key.
    arrived: BTreeMap<String, BTreeSet<u64>>,
}

static BACKLOG: LazyLock<Mutex<Backlog>> = LazyLock::new(Mutex::default);
static HAS_JOBS: AtomicBool = AtomicBool::new(false);
thread_local!(static IS_IN_JOB: Cell<bool> = const { Cell::new(false) });

impl Backlog {
    fn blockers(&self, operands: &[(&Array, bool)]) -> impl Iterator<Item = u64> {
        let users = operands.iter().filter_map(|&(array, is_written)| {
            let (writer, readers) = self.users.get(&array.alias_class())?;
            Some(writer.iter().chain(if is_written { &readers[..] } else { &[] }))
        });
        users.flatten().copied().filter(|job| self.jobs.contains_key(job))
    }

    /// The oldest participants of a key, if there are enough of them.
    fn quorum(&self, key: &str, on_distinct_devices: bool) -> Option<Vec<u64>> {
        let (mut devices, mut members) = (Vec::new(), Vec::new());
        for job in &self.arrived[key] {
            let Participant { count, share, .. } = self.jobs[job].participant.as_ref()?;
            if !(on_distinct_devices && devices.contains(&share.result_device())) {
                devices.push(share.result_device());
                members.push(*job);
            }
            if members.len() == *count {
                return Some(members);
            }
        }
        None
    }

    /// The jobs to run next, together. A layer may be called twice on one device, so calls on the
    /// same device count as peers only once a reader `is_stalled`.
    fn next(&mut self, is_stalled: bool) -> Option<Vec<u64>> {
        while let Some(job) = self.ready.pop_first() {
            let Some(Participant { key, .. }) = &self.jobs[&job].participant else {
                return Some(vec![job]);
            };
            self.arrived.entry(key.clone()).or_default().insert(job);
            if let Some(members) = self.quorum(key, true) {
                return Some(members);
            }
        }
        self.arrived.keys().take_while(|_| is_stalled).find_map(|key| self.quorum(key, false))
    }

    fn start(&mut self, job: u64) -> Option<(Work, Option<Participant>)> {
        let Job { work, participant, .. } = self.jobs.get_mut(&job)?;
        if let Some(Participant { key, .. }) = participant
            && self.arrived.get_mut(key).is_some_and(|jobs| jobs.remove(&job) && jobs.is_empty())
        {
            self.arrived.remove(key);
        }
        Some((work.take()?, participant.take()))
    }

    fn finish(&mut self, job: u64) {
        for later in self.jobs.remove(&job).into_iter().flat_map(|job| job.dependents) {
            self.jobs.entry(later).and_modify(|job| job.blockers -= 1);
            self.ready.extend((self.jobs[&later].blockers == 0).then_some(later));
        }
        if self.jobs.is_empty() {
            self.users.clear();
            HAS_JOBS.store(false, Relaxed);
        }
    }
}

/// Runs the jobs that `choose` gives, and says whether there were any.
fn run(choose: impl FnOnce(&mut Backlog) -> Option<Vec<u64>>) -> bool {
    let mut backlog = BACKLOG.lock();
    let Some(jobs) = choose(&mut backlog) else { return false };
    let (work, participants): (Vec<_>, Vec<_>) =
        jobs.iter().filter_map(|&job| backlog.start(job)).unzip();
    drop(backlog);
    IS_IN_JOB.set(true);
    let share = |Participant { key, count, share }| {
        ensure!(
            jobs.len() == count,
            "{key} waits for {count} devices, but a result was needed before all had called it"
        );
        share.duplicate()
    };
    let shares: Result<Vec<Array>> = participants.into_iter().flatten().map(share).collect();
    work.into_iter().for_each(|work| work(shares.as_deref().map_err(Clone::clone)));
    IS_IN_JOB.set(false);
    jobs.into_iter().for_each(|job| BACKLOG.lock().finish(job));
    true
}

pub(crate) fn is_empty() -> bool {
    !HAS_JOBS.load(Relaxed)
}

/// Unless it is, nothing has to wait for it.
#[inline]
pub(crate) fn is_in_use() -> bool {
    !is_empty() && !IS_IN_JOB.get()
}

/// Whether a job must come before work on these operands, each with whether it is written.
pub(crate) fn blocks(operands: &[(&Array, bool)]) -> bool {
    BACKLOG.lock().blockers(operands).next().is_some()
}

pub(super) fn will_write(array: &Array) -> bool {
    is_in_use() && blocks(&[(array, false)])
}

/// Runs `work` after the jobs that block it, and for a participant with its peers. That may be now.
pub(crate) fn postpone(operands: &[(&Array, bool)], participant: Option<Participant>, work: Work) {
    for (array, _) in operands.iter().filter(|(_, is_written)| *is_written) {
        array.preserve_snapshots();
        array.storage().derived.outdate();
    }
    let mut backlog = BACKLOG.lock();
    let (job, blockers) = (backlog.job_count, backlog.blockers(operands).collect::<Vec<_>>());
    backlog.job_count += 1;
    for &earlier in &blockers {
        backlog.jobs.entry(earlier).and_modify(|earlier| earlier.dependents.push(job));
    }
    for &(array, is_written) in operands {
        let users = backlog.users.entry(array.alias_class()).or_default();
        if is_written { *users = (Some(job), Vec::new()) } else { users.1.push(job) }
    }
    backlog.ready.extend(blockers.is_empty().then_some(job));
    let (work, blockers, dependents) = (Some(work), blockers.len(), Vec::new());
    backlog.jobs.insert(job, Job { work, participant, blockers, dependents });
    HAS_JOBS.store(true, Relaxed);
    drop(backlog);
    while !IS_IN_JOB.get() && run(|backlog| backlog.next(false)) {}
}

#[cold]
pub(super) fn wait_for(operands: &[(&Array, bool)]) {
    wait_while(|| blocks(operands));
}

pub(crate) fn wait_for_all() {
    wait_while(is_in_use);
}

/// Participants whose peers do not come fail, so that nothing waits for ever.
fn wait_while(is_blocked: impl Fn() -> bool) {
    let mut idle_since = Instant::now();
    let abandoned = |backlog: &mut Backlog| Some(vec![*backlog.arrived.values().min()?.first()?]);
    while is_blocked() {
        if fork::others_are_running() {
            idle_since = Instant::now();
        }
        if !(run(|backlog| backlog.next(true)) || idle_since.elapsed() > PATIENCE && run(abandoned))
        {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
    while run(|backlog| backlog.next(false)) {}
}

/// A forked child does not go on with its parent's step. Freeing arrays could call a frontend.
pub(crate) fn forget_parents_work() {
    if HAS_JOBS.swap(false, Relaxed) {
        std::mem::forget(std::mem::take(&mut *BACKLOG.lock()));
    }
}
