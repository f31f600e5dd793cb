//! Notices a member that has vanished or frozen, which MPI may wait for without end.
//!
//! Each member reports to the first one twice a second, from a thread of its own, and is answered
//! with how long every member has been silent.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use remx_sdk::prelude::*;

use crate::environment;
use crate::job::Member;
use crate::mpi::Mailbox;

const TICK: Duration = Duration::from_millis(25);
const PERIOD_MS: i64 = 500;
const ALIVE: i64 = 1;
const LEAVING: i64 = 0;
/// In place of the silence of a member that has left.
const GONE: i64 = -1;

struct Shared {
    /// Milliseconds, for each member.
    silences: Mutex<Vec<i64>>,
    is_leaving: AtomicBool,
}

pub struct Heartbeat {
    member: Member,
    shared: Arc<Shared>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Heartbeat {
    /// The seconds of silence that end the job.
    pub fn limit() -> Result<u32> {
        let seconds = environment::number("REMX_DEAD_AFTER")?.unwrap_or(40);
        ensure!(seconds >= 2, "REMX_DEAD_AFTER must be at least 2 seconds, but is {seconds}");
        Ok(seconds)
    }

    pub fn start(member: Member, mailbox: Mailbox, limit: u32) -> Result<Self> {
        let silences = vec![0; member.workers + member.servers].into();
        let shared = Arc::new(Shared { silences, is_leaving: false.into() });
        let mut watch = Watch { member, mailbox, limit, shared: shared.clone() };
        let thread = thread::Builder::new().name("remx-heartbeat".into()).spawn(move || {
            member.or_end_job(|| if member.index == 0 { watch.listen() } else { watch.report() })
        })?;
        Ok(Self { member, shared, thread: Some(thread).into() })
    }

    pub fn stop(&self) {
        self.shared.is_leaving.store(true, SeqCst);
        self.thread.lock().take().map(JoinHandle::join);
    }

    /// `nodes` is a sum of 1 (the scheduler), 2 (the servers) and 4 (the workers), or 8 + 2 * rank
    /// for a server, or 9 + 2 * rank for a worker.
    pub fn count_silent(&self, nodes: i32, seconds: i32) -> Result<u32> {
        let Member { workers, servers, .. } = self.member;
        let is_meant = |index: usize| {
            let (role, own) = match index.checked_sub(workers) {
                Some(rank) => (2, 8 + 2 * rank),
                None => (4, 9 + 2 * index),
            };
            if nodes < 8 { nodes & role != 0 } else { nodes as usize == own }
        };
        let exists = (1..8).contains(&nodes) || nodes > 0 && (0..workers + servers).any(is_meant);
        ensure!(exists, "there is no node {nodes}");
        let silences = self.shared.silences.lock();
        let is_silent = |index: usize| seconds > 0 && silences[index] > i64::from(seconds) * 1000;
        Ok((0..silences.len()).filter(|&index| is_meant(index) && is_silent(index)).count() as u32)
    }
}

struct Watch {
    member: Member,
    mailbox: Mailbox,
    limit: u32,
    shared: Arc<Shared>,
}

impl Watch {
    /// Sleeps, and says for how many milliseconds. Time in which this process was itself
    /// suspended is not held against the others.
    fn tick() -> i64 {
        let start = Instant::now();
        thread::sleep(TICK);
        start.elapsed().min(4 * TICK).as_millis() as i64
    }

    fn check(&self, index: usize, silence: i64) -> Result<()> {
        let (limit, name) = (self.limit, || self.member.name_of(index));
        ensure!(silence < i64::from(limit) * 1000, "{} has been silent for {limit} s", name());
        Ok(())
    }

    fn listen(&mut self) -> Result<()> {
        let mut silences = self.shared.silences.lock().clone();
        while silences[1..].iter().any(|&silence| silence != GONE) {
            let elapsed = Self::tick();
            for (index, silence) in silences.iter_mut().enumerate().skip(1) {
                *silence += if *silence == GONE { 0 } else { elapsed };
                self.check(index, *silence)?;
            }
            while let Some((index, report)) = self.mailbox.poll()? {
                silences[index] = if report == [LEAVING] { GONE } else { 0 };
                self.mailbox.send(index, silences.clone())?;
            }
            self.shared.silences.lock().clone_from(&silences);
        }
        self.mailbox.flush()
    }

    fn report(&mut self) -> Result<()> {
        loop {
            let is_leaving = self.shared.is_leaving.load(SeqCst);
            self.mailbox.send(0, vec![if is_leaving { LEAVING } else { ALIVE }])?;
            let mut waited = 0;
            let silences = loop {
                waited += Self::tick();
                if let Some((_, silences)) = self.mailbox.poll()? {
                    break silences;
                }
                self.shared.silences.lock()[0] = waited;
                self.check(0, waited)?;
            };
            *self.shared.silences.lock() = silences;
            if is_leaving {
                return self.mailbox.flush();
            }
            while waited < PERIOD_MS && !self.shared.is_leaving.load(SeqCst) {
                waited += Self::tick();
            }
        }
    }
}
