//! A worker's queue, and the background thread that works it off.

mod agreement;
mod client;
mod replicas;
mod task;

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, OnceLock};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use agreement::{Ballot, Round};
use client::Client;
use parking_lot::{Condvar, Mutex};
use remx_sdk::prelude::*;
use replicas::Replicas;
pub use task::{Meeting, Settings, Slot, Task};

use crate::job::Member;
use crate::mpi::{Group, Mailbox, Patience};
use crate::part::Part;

/// Workers that all wait this long, each for something else, will never agree.
const STUCK_AFTER: Duration = Duration::from_secs(30);

/// Where the values live. A failure ends the job.
trait Values: Send {
    /// Returns when every worker may pull the key.
    fn init(&mut self, workers: &Group, slot: &Arc<Slot>, value: &Part) -> Result<()>;
    /// Completes tasks of different keys. Those that need all workers are the same in each.
    fn run(&mut self, workers: &Group, tasks: Vec<Task>) -> Result<()>;
    /// Returns what a server has to complain of.
    fn command(&mut self, head: i32, body: &str) -> Result<Result<()>>;
    fn leave(&mut self) -> Result<()>;
}

type Reply = Arc<OnceLock<Result<()>>>;

#[derive(Default)]
struct Queue {
    /// By the id of their key, in the order of the calls. No list is empty.
    tasks: BTreeMap<usize, VecDeque<Task>>,
    /// Those in the queue, and those that are running.
    unfinished: usize,
    meetings: VecDeque<(Meeting, Reply)>,
    commands: VecDeque<(i32, String, Reply)>,
}

impl Queue {
    fn take(&mut self, ids: impl IntoIterator<Item = usize>) -> Vec<Task> {
        let tasks = ids.into_iter().filter_map(|id| self.tasks.get_mut(&id)?.pop_front()).collect();
        self.tasks.retain(|_, tasks| !tasks.is_empty());
        tasks
    }

    fn ids_of_solo_tasks(&self) -> Vec<usize> {
        let solo = self.tasks.iter().filter(|(_, tasks)| !tasks[0].needs_all_workers());
        solo.map(|(&id, _)| id).collect()
    }

    /// None if there is nothing to agree on.
    fn ballot(&self, keys: usize, is_stuck: bool) -> Option<Ballot> {
        let meeting = self.meetings.front().map(|(meeting, _)| meeting);
        let is_leaving = matches!(meeting, Some(Meeting::Leave));
        let meeting = meeting.filter(|_| !is_leaving || self.tasks.is_empty());
        if meeting.is_none() && self.tasks.is_empty() {
            return None;
        }
        let mut requests = vec![None; 1 + keys];
        requests[0] = meeting.map(Meeting::describe);
        self.tasks.iter().for_each(|(id, tasks)| requests[1 + id] = Some(tasks[0].describe()));
        Some(Ballot { requests, is_leaving: is_leaving && meeting.is_some(), is_stuck })
    }
}

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    added: Condvar,
    drained: Condvar,
}

pub struct Worker {
    shared: Arc<Shared>,
    thread: ThreadId,
    /// What a server's optimizer calls each key, by id. Held for the whole of an `init`.
    pub numbers: Mutex<Vec<i64>>,
}

impl Worker {
    pub fn start(member: Member, workers: Group, mailbox: Mailbox) -> Result<Self> {
        let shared = Arc::<Shared>::default();
        let values: Box<dyn Values> = match member.servers {
            0 => Box::new(Replicas::default()),
            _ => Box::new(Client::new(member, mailbox)?),
        };
        let mut background = Background { shared: shared.clone(), workers, values, keys: 0 };
        // The frontend's optimizer runs on this stack.
        let builder = thread::Builder::new().name("remx-kvstore".into()).stack_size(8 << 20);
        let thread = builder.spawn(move || member.or_end_job(|| background.run()))?.thread().id();
        Ok(Self { shared, thread, numbers: Mutex::default() })
    }

    pub fn submit(&self, task: Task) {
        let mut queue = self.shared.queue.lock();
        queue.unfinished += 1;
        queue.tasks.entry(task.slot.id).or_default().push_back(task);
        self.shared.added.notify_one();
    }

    fn check_may_wait(&self) -> Result<()> {
        ensure!(thread::current().id() != self.thread, "an updater cannot wait for the store");
        Ok(())
    }

    /// Waits for all tasks.
    pub fn drain(&self) -> Result<()> {
        self.check_may_wait()?;
        self.shared.drained.wait_while(&mut self.shared.queue.lock(), |queue| queue.unfinished > 0);
        Ok(())
    }

    fn ask(&self, add: impl FnOnce(&mut Queue, Reply)) -> Result<()> {
        self.check_may_wait()?;
        let reply = Reply::default();
        add(&mut self.shared.queue.lock(), reply.clone());
        self.shared.added.notify_one();
        reply.wait().clone()
    }

    pub fn meet(&self, meeting: Meeting) -> Result<()> {
        self.ask(|queue, reply| queue.meetings.push_back((meeting, reply)))
    }

    pub fn command(&self, head: i32, body: &str) -> Result<()> {
        self.drain()?;
        self.ask(|queue, reply| queue.commands.push_back((head, body.into(), reply)))
    }

    pub fn leave(&self) -> Result<()> {
        self.meet(Meeting::Leave)
    }
}

struct Background {
    shared: Arc<Shared>,
    workers: Group,
    values: Box<dyn Values>,
    /// How many have been initialized.
    keys: usize,
}

impl Background {
    fn run(&mut self) -> Result<()> {
        let shared = self.shared.clone();
        let mut round: Option<(Round, Patience)> = None;
        let mut fruitless_since: Option<Instant> = None;
        loop {
            let mut queue = shared.queue.lock();
            let solo = queue.ids_of_solo_tasks();
            if !solo.is_empty() {
                drop(queue);
                self.run_tasks(solo)?;
            } else if let Some((head, body, reply)) = queue.commands.pop_front() {
                drop(queue);
                let _ = reply.set(self.values.command(head, &body)?);
            } else if let Some((current, patience)) = &mut round {
                drop(queue);
                let Some(agreed) = current.poll(&self.workers)? else {
                    thread::sleep(patience.pause(false));
                    continue;
                };
                round = None;
                if agreed.is_empty() {
                    fruitless_since.get_or_insert_with(Instant::now);
                    thread::sleep(Duration::from_micros(200));
                    continue;
                }
                fruitless_since = None;
                self.run_tasks(agreed.iter().filter_map(|subject| subject.checked_sub(1)))?;
                if agreed[0] == 0 && !self.hold_meeting()? {
                    return Ok(());
                }
            } else {
                let is_stuck = fruitless_since.is_some_and(|since| since.elapsed() > STUCK_AFTER);
                let Some(ballot) = queue.ballot(self.keys, is_stuck) else {
                    shared.added.wait(&mut queue);
                    continue;
                };
                drop(queue);
                round = Some((Round::start(&self.workers, ballot)?, Patience::new()));
            }
        }
    }

    fn run_tasks(&mut self, ids: impl IntoIterator<Item = usize>) -> Result<()> {
        let tasks = self.shared.queue.lock().take(ids);
        let count = tasks.len();
        self.values.run(&self.workers, tasks)?;
        self.shared.queue.lock().unfinished -= count;
        self.shared.drained.notify_all();
        Ok(())
    }

    /// Returns whether the job goes on.
    fn hold_meeting(&mut self) -> Result<bool> {
        let first = self.shared.queue.lock().meetings.pop_front();
        let (meeting, reply) = first.expect("this worker has voted for a meeting");
        match &meeting {
            Meeting::Init(slot, value) => {
                self.values.init(&self.workers, slot, value)?;
                self.keys += 1;
            }
            Meeting::Barrier => {}
            Meeting::Leave => self.values.leave()?,
        }
        let _ = reply.set(Ok(()));
        Ok(!matches!(meeting, Meeting::Leave))
    }
}
