//! Cuts a data set into the batches of one epoch.

use std::sync::Arc;

use remx_sdk::iterator::Batch;
use remx_sdk::{Result, ensure, error};

use crate::workers::without_panic;

pub type Examples<T> = Box<dyn Iterator<Item = Result<T>> + Send>;

pub trait Dataset: Sized + Send + Sync + 'static {
    /// Enough to make one example from. Getting it should be cheap.
    type Example: Clone + Send;

    /// What a pass takes over from the last example that was read before it.
    type Carried: Clone + Send;

    /// How a message names the data.
    fn name(&self) -> String;

    /// One pass over the data. The same `pass` must give the same order again.
    fn examples(self: Arc<Self>, pass: &Pass<Self>) -> Result<Examples<Self::Example>>;

    fn carried(_: &Self::Example) -> Option<Self::Carried> {
        None
    }

    /// The caller sets the padding.
    fn batch(&self, examples: &[Self::Example]) -> Result<Batch>;
}

/// What becomes of the examples that are too few for a batch.
#[derive(Clone, Copy, PartialEq)]
pub enum LastBatch {
    /// The next pass makes up the number, and the next epoch goes on from there.
    Wrap,
    /// The batch before it makes up the number.
    Fill,
    Drop,
}

#[derive(Clone, Copy)]
pub struct Batching {
    pub size: usize,
    pub last: LastBatch,
}

pub type Pass<D> = PassStart<<D as Dataset>::Carried>;

#[derive(Clone)]
pub struct PassStart<C> {
    pub number: u64,
    /// Where in a batch its first example goes.
    pub first_slot: usize,
    pub carried: Option<C>,
}

/// All that is needed to go on reading.
#[derive(Clone)]
pub struct Position<C> {
    pass: PassStart<C>,
    /// How many examples of the pass have been read.
    taken: usize,
    carried: Option<C>,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Starting,
    Reading,
    /// The epoch has ended, inside the pass that the next one continues.
    Wrapped,
    Ended,
}

impl<C: Clone> Position<C> {
    pub fn start() -> Self {
        let pass = PassStart { number: 0, first_slot: 0, carried: None };
        Self { pass, taken: 0, carried: None, state: State::Starting }
    }

    pub fn next_epoch(&mut self) {
        if std::mem::replace(&mut self.state, State::Starting) != State::Wrapped {
            self.next_pass(0);
        }
    }

    fn next_pass(&mut self, first_slot: usize) {
        let (number, carried) = (self.pass.number + 1, self.carried.clone());
        (self.pass, self.taken) = (PassStart { number, first_slot, carried }, 0);
    }

    pub fn ends_epoch(&self) -> bool {
        matches!(self.state, State::Wrapped | State::Ended)
    }
}

/// What `next` gives the caller, and where that leaves it.
pub type Step<D> = (Result<Option<Batch>>, Position<<D as Dataset>::Carried>);

pub struct Epoch<D: Dataset> {
    data: Arc<D>,
    batching: Batching,
    position: Position<D::Carried>,
    examples: Option<Examples<D::Example>>,
    previous: Vec<D::Example>,
}

impl<D: Dataset> Epoch<D> {
    pub fn resume(data: Arc<D>, batching: Batching, position: Position<D::Carried>) -> Self {
        Self { data, batching, position, examples: None, previous: Vec::new() }
    }

    /// After a bad example the epoch goes on with the next batch. After a bad file it ends.
    pub fn step(&mut self) -> Step<D> {
        let outcome = without_panic(|| {
            let chosen = self.choose().inspect_err(|_| self.position.state = State::Ended)?;
            let Some((examples, padding)) = chosen else { return Ok(None) };
            let batch = self.data.batch(&examples);
            self.previous = examples;
            Ok(Some(Batch { padding: padding as u32, ..batch? }))
        });
        (outcome, self.position.clone())
    }

    /// The examples of the next batch, and how many of them only fill it up.
    fn choose(&mut self) -> Result<Option<(Vec<D::Example>, usize)>> {
        let (size, mut examples) = (self.batching.size, Vec::new());
        let is_first = self.position.state == State::Starting;
        self.position.state = State::Reading;
        self.top_up(&mut examples)?;
        if is_first && examples.is_empty() {
            self.wrap(&mut examples)?;
        }
        let (count, padding) = (examples.len(), size - examples.len());
        if padding == 0 {
            return Ok(Some((examples, 0)));
        }
        self.position.state = State::Ended;
        match self.batching.last {
            _ if count == 0 => return Ok(None),
            LastBatch::Drop if is_first => {
                let name = self.data.name();
                return Err(error!("{name} has {count} examples, too few for a batch of {size}"));
            }
            LastBatch::Drop => return Ok(None),
            LastBatch::Fill => {
                for place in count..size {
                    examples
                        .push(self.previous.get(place).unwrap_or(&examples[place % count]).clone());
                }
            }
            LastBatch::Wrap => {
                while examples.len() < size {
                    self.wrap(&mut examples)?;
                }
                self.position.state = State::Wrapped;
            }
        }
        Ok(Some((examples, padding)))
    }

    /// Tops the batch up from a new pass.
    fn wrap(&mut self, batch: &mut Vec<D::Example>) -> Result<()> {
        self.position.next_pass(batch.len());
        self.examples = None;
        self.top_up(batch)?;
        ensure!(self.position.taken > 0, "{} has no examples", self.data.name());
        Ok(())
    }

    fn top_up(&mut self, batch: &mut Vec<D::Example>) -> Result<()> {
        let Position { pass, taken, .. } = &self.position;
        let examples = match &mut self.examples {
            Some(examples) => examples,
            none => none.insert(Box::new(self.data.clone().examples(pass)?.skip(*taken).fuse())),
        };
        for example in examples.take(self.batching.size - batch.len()) {
            let example = example?;
            self.position.carried = D::carried(&example);
            batch.push(example);
            self.position.taken += 1;
        }
        Ok(())
    }
}
