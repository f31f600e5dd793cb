//! A server: it holds shards of the values, and runs the optimizer on them.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use remx_kvstore_common::for_key;
use remx_sdk::arrays::Array;
use remx_sdk::kvstore::{Controller, Key};
use remx_sdk::prelude::*;

use crate::message::{Reader, Writer};
use crate::mpi::Mailbox;
use crate::part::Part;
use crate::protocol::*;
use crate::stored::{Optimizer, Stored};

/// A worker that is owed an answer.
struct Asker {
    worker: usize,
    want: i64,
    rows: Vec<i64>,
}

struct Shard {
    key: Key,
    stored: Stored,
    /// By worker, so that a sum does not depend on who came first.
    waiting: BTreeMap<usize, (Array, Asker)>,
}

pub struct Server<'a> {
    pub workers: usize,
    pub mailbox: Mailbox,
    pub controller: Controller,
    pub optimizer: &'a Mutex<Optimizer>,
}

impl Server<'_> {
    pub fn run(mut self) -> Result<()> {
        let (mut shards, mut present) = (BTreeMap::new(), self.workers);
        while present > 0 {
            let (worker, words) = self.mailbox.receive()?;
            let request = &mut Reader(&words);
            let (kind, id) = (request.word()?, request.word()?);
            let complaint = match kind {
                INIT => {
                    let key = Key::Number(request.word()? as i32);
                    let stored = Stored::new(Part::read(request)?);
                    shards.insert(id, Shard { key, stored, waiting: BTreeMap::new() });
                    None
                }
                COMMAND => self.command(request.word()? as i32, request.text()?).err(),
                EXCHANGE => {
                    let shard = shards.get_mut(&id).ok_or_else(|| error!("an unknown key"))?;
                    for_key(&shard.key.clone(), || self.exchange(worker, id, shard, request))?;
                    continue;
                }
                _ => {
                    present -= 1;
                    continue;
                }
            };
            let text = complaint.as_ref().map_or("", Error::message);
            self.mailbox
                .send(worker, Writer::default().word(id).bytes(text.as_bytes()).finish())?;
        }
        self.mailbox.flush()
    }

    fn command(&self, head: i32, body: &str) -> Result<()> {
        match head {
            head::MULTI_PRECISION => self.optimizer.lock().is_multi_precision = true,
            head::OPTIMIZER => {
                // A frontend's callback cannot fail, so only a missing updater shows that it has.
                self.optimizer.lock().updater = None;
                self.controller.control(head, body)?;
                ensure!(
                    self.optimizer.lock().updater.is_some(),
                    "it could not load the optimizer. A server runs the script only as far as \
                     its import of MXNet, so the optimizer's class must be in a module"
                );
            }
            _ if head::NEEDLESS.contains(&head) => {}
            _ => self.controller.control(head, body)?,
        }
        Ok(())
    }

    fn exchange(
        &mut self,
        worker: usize,
        id: i64,
        shard: &mut Shard,
        request: &mut Reader,
    ) -> Result<()> {
        let push = request.word()?;
        let part = (push != PUSH_NOTHING).then(|| Part::read(request)).transpose()?;
        let asker = Asker { worker, want: request.word()?, rows: request.words()?.to_vec() };
        let optimizer = self.optimizer.lock().clone();
        let (parts, askers) = match part {
            None => (vec![], vec![asker]),
            Some(part) if push == PUSH_ASYNC => {
                ensure!(
                    optimizer.updater.is_some(),
                    "dist_async needs set_optimizer before a push"
                );
                (vec![part], vec![asker])
            }
            Some(part) => {
                shard.waiting.insert(worker, (part, asker));
                if shard.waiting.len() < self.workers {
                    return Ok(());
                }
                std::mem::take(&mut shard.waiting).into_values().unzip()
            }
        };
        if !parts.is_empty() {
            shard.stored.merge(&shard.key, parts, &optimizer)?;
        }
        for Asker { worker, want, rows } in askers {
            let mut answer = Writer(vec![id]);
            if want != WANT_NOTHING {
                let values = shard.stored.read((want == WANT_ROWS).then_some(&rows))?;
                values.read_bytes(answer.room(values.spec()?.bytes()))?;
            }
            self.mailbox.send(worker, answer.0)?;
        }
        Ok(())
    }
}
