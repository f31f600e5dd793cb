//! Gives each example the random numbers that it would get in MXNet with one decoding thread.
//!
//! There each image goes on with the twister of the one before. So that ours can be made in any
//! order, the augmentation is first rehearsed on their sizes alone.

use std::sync::Arc;

use remx_sdk::Twister;
use remx_sdk::prelude::*;

use super::Images;
use super::records::Record;
use crate::batches::{Examples, Pass};
use crate::workers;

/// How far a twister may lie behind the examples that share it, in words.
const LONGEST_SKIP: u64 = 2000;

pub struct Seeds {
    /// MXNet's constant for the iterator: the augmentation's seed, and added to that of the order.
    pub base: u32,
    pub order: i32,
    /// With it, each example's twister is seeded by its place.
    pub augmentation: Option<i32>,
}

/// What one pass leaves to the next.
#[derive(Clone)]
pub struct Twisters {
    pass: u64,
    order: Twister,
    augmentation: Twister,
}

#[derive(Clone)]
enum Start {
    Seed(u32),
    After(Arc<Twister>, usize),
}

#[derive(Clone)]
pub struct Example {
    pub record: Record,
    start: Start,
    /// As they are after the group of records that it was read with.
    pub twisters: Arc<Twisters>,
}

impl Example {
    pub fn twister(&self) -> Twister {
        match &self.start {
            Start::Seed(seed) => Twister::new(*seed),
            Start::After(earlier, words) => {
                let mut twister = Twister::clone(earlier);
                twister.discard(*words);
                twister
            }
        }
    }
}

impl Images {
    pub(super) fn drawn_examples(self: Arc<Self>, pass: &Pass<Self>) -> Examples<Example> {
        let (carried, seeds) = (pass.carried.as_deref(), &self.seeds);
        let mut twisters = carried.cloned().unwrap_or_else(|| Twisters {
            pass: 0,
            order: Twister::new(seeds.base.wrapping_add_signed(seeds.order)),
            augmentation: Twister::new(seeds.base),
        });
        let passes = pass.number - carried.map_or(0, |carried| carried.pass + 1) + 1;
        twisters.pass = pass.number;
        let groups = self.records.groups(pass.number, passes, &mut twisters.order);
        let (mut slot, batch_size) = (pass.first_slot, self.batch_size);
        Box::new(groups.flat_map(move |(records, damage)| {
            let starts = match self.seeds.augmentation {
                Some(seed) => self.seeded_by_place(seed, slot, records.len()),
                None => self.rehearsed(&records, &mut twisters.augmentation),
            };
            slot = (slot + records.len()) % batch_size;
            let mut group: Vec<_> = records.into_iter().zip(starts).collect();
            if self.records.shuffles_groups() {
                twisters.order.shuffle(&mut group);
            }
            let twisters = Arc::new(twisters.clone());
            let example =
                move |(record, start)| Ok(Example { record, start, twisters: twisters.clone() });
            group.into_iter().map(example).chain(damage.map(Err))
        }))
    }

    /// MXNet counts from the batch that it decodes into, or from its end if it shuffles afterwards.
    fn seeded_by_place(&self, seed: i32, first_slot: usize, count: usize) -> Vec<Start> {
        let place = |index: usize| match () {
            () if self.records.is_indexed() => (first_slot + index) % self.batch_size,
            () if self.records.shuffles_groups() => self.batch_size + index,
            () => first_slot + index,
        };
        let first = self.seeds.base.wrapping_add_signed(seed);
        (0..count).map(|index| Start::Seed(first.wrapping_add(place(index) as u32))).collect()
    }

    /// A bad record draws nothing here. It is reported with its batch.
    fn rehearsed(&self, records: &[Record], twister: &mut Twister) -> Vec<Start> {
        let rehearse = |(mut canvas, mut labels), twister: &mut Twister| {
            let prepare = || self.task.prepare(&mut canvas, &mut labels, self.shape, twister);
            workers::without_panic(prepare).ok()
        };
        // If the task draws nothing for one image, it draws nothing for any, and none need be read.
        let draws = |record| {
            let mut trial = Twister::new(0);
            rehearse(self.outline(record).ok()?, &mut trial).map(|()| trial.drawn() > 0)
        };
        let mut outlines: Vec<_> = records.iter().map(|_| None).collect();
        if records.iter().find_map(draws) == Some(true) {
            let read = |(record, outline): (&Record, &mut Option<_>)| {
                *outline = self.outline(record).ok();
                Ok(())
            };
            let outcome: Result<()> =
                workers::try_each(self.threads, records.iter().zip(&mut outlines), read);
            outcome.expect("no task fails");
        }
        let mut shared = Arc::new(twister.clone());
        let start = |outline: Option<_>| {
            if twister.drawn() - shared.drawn() > LONGEST_SKIP {
                shared = Arc::new(twister.clone());
            }
            let start = Start::After(shared.clone(), (twister.drawn() - shared.drawn()) as usize);
            outline.and_then(|outline| rehearse(outline, twister));
            self.normalization.draw(twister);
            start
        };
        outlines.into_iter().map(start).collect()
    }
}
