//! With servers, each value is on one of them, or if it is large has its rows split among all.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use remx_sdk::prelude::*;

use super::{Slot, Task, Values};
use crate::environment;
use crate::job::Member;
use crate::message::{Reader, Writer};
use crate::mpi::{Group, Mailbox};
use crate::part::{Part, bytes_to_fill, places_in, row_bytes, row_count};
use crate::protocol::*;

/// The rows that each server holds, by its place among the members.
type Shards = BTreeMap<usize, Range<usize>>;

pub struct Client {
    member: Member,
    mailbox: Mailbox,
    /// The number of elements from which a value is split.
    large: usize,
}

impl Client {
    pub fn new(member: Member, mailbox: Mailbox) -> Result<Self> {
        let large = environment::number("MXNET_KVSTORE_BIGARRAY_BOUND")?.unwrap_or(1_000_000);
        Ok(Self { member, mailbox, large })
    }

    fn servers(&self) -> Range<usize> {
        self.member.workers..self.member.workers + self.member.servers
    }

    fn shards(&self, slot: &Slot) -> Shards {
        let (Member { workers, servers, .. }, rows) = (self.member, row_count(&slot.spec));
        let count = if slot.spec.size() < self.large { 1 } else { rows.clamp(1, servers) };
        let shard =
            |n| (workers + (slot.id + n) % servers, rows * n / count..rows * (n + 1) / count);
        (0..count).map(shard).collect()
    }

    fn request(task: &Task, shard: &Range<usize>) -> Result<Vec<i64>> {
        let mut request = Writer(vec![EXCHANGE, task.slot.id as i64]);
        match &task.pushed {
            None => _ = request.word(PUSH_NOTHING),
            Some(part) => {
                request.word(if task.slot.is_sync { PUSH_SYNC } else { PUSH_ASYNC });
                // SAFETY: the task holds its values.
                unsafe { part.write(&task.slot.spec, shard, &mut request) }?;
            }
        }
        let (want, rows) = match &task.rows {
            Some(rows) => (WANT_ROWS, &rows[places_in(shard, rows)]),
            None => (if task.outs.is_empty() { WANT_NOTHING } else { WANT_ALL }, &[][..]),
        };
        Ok(request.word(want).words(rows.iter().map(|row| row - shard.start as i64)).finish())
    }

    fn deliver(task: &Task, shard: &Range<usize>, answer: &mut Reader) -> Result<()> {
        if task.outs.is_empty() {
            return Ok(());
        }
        let places = task.rows.as_ref().map_or(shard.clone(), |rows| places_in(shard, rows));
        let (bytes, width) = (answer.bytes()?, row_bytes(&task.slot.spec));
        for out in &task.outs {
            // SAFETY: the task holds its outs, and its own values have been sent.
            let out = unsafe { bytes_to_fill(out) }?;
            out[places.start * width..places.end * width].copy_from_slice(bytes);
        }
        Ok(())
    }
}

impl Values for Client {
    fn init(&mut self, workers: &Group, slot: &Arc<Slot>, value: &Part) -> Result<()> {
        if workers.rank == 0 {
            for (server, shard) in self.shards(slot) {
                let mut request = Writer(vec![INIT, slot.id as i64, slot.number()]);
                // SAFETY: a meeting's value is held.
                unsafe { value.write(&slot.spec, &shard, &mut request) }?;
                self.mailbox.send(server, request.0)?;
                self.mailbox.receive()?;
            }
        }
        // The others wait for this, and then split values as the first worker does.
        let mut large = vec![self.large as i64];
        workers.broadcast(&mut large)?;
        self.large = large[0] as usize;
        Ok(())
    }

    fn run(&mut self, _: &Group, tasks: Vec<Task>) -> Result<()> {
        let mut open = BTreeMap::new();
        for task in tasks {
            let shards = self.shards(&task.slot);
            for (&server, shard) in &shards {
                self.mailbox.send(server, Self::request(&task, shard)?)?;
            }
            open.insert(task.slot.id as i64, (task, shards));
        }
        while !open.is_empty() {
            let (server, words) = self.mailbox.receive()?;
            let answer = &mut Reader(&words);
            let id = answer.word()?;
            let (task, mut shards) = open.remove(&id).ok_or_else(|| error!("a stray answer"))?;
            let shard = shards.remove(&server).ok_or_else(|| error!("a stray answer"))?;
            Self::deliver(&task, &shard, answer)?;
            match shards.is_empty() {
                true => task.pending.complete(Ok(())),
                false => _ = open.insert(id, (task, shards)),
            }
        }
        Ok(())
    }

    fn command(&mut self, head: i32, body: &str) -> Result<Result<()>> {
        let request = Writer(vec![COMMAND, 0, head.into()]).bytes(body.as_bytes()).finish();
        self.servers().try_for_each(|server| self.mailbox.send(server, request.clone()))?;
        let mut outcome = Ok(());
        for _ in self.servers() {
            let (server, words) = self.mailbox.receive()?;
            match Reader(&words[1..]).text()? {
                "" => {}
                complaint => outcome = Err(error!("{}: {complaint}", self.member.name_of(server))),
            }
        }
        Ok(outcome)
    }

    fn leave(&mut self) -> Result<()> {
        self.servers().try_for_each(|server| self.mailbox.send(server, vec![LEAVE, 0]))?;
        self.mailbox.flush()
    }
}
