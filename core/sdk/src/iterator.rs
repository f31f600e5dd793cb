//! A data iterator, which appears in `mx.io`.

use remx_abi::Result;

use crate::Params;
use crate::arrays::Array;

/// One step of an epoch. The first axis of both arrays counts the examples.
pub struct Batch {
    pub data: Array,
    pub label: Array,
    /// The number of each example in its source, or empty.
    pub indices: Vec<u64>,
    /// How many examples at the end only fill the batch up.
    pub padding: u32,
}

/// Offer one with [`Offers::iterator`](crate::Offers::iterator).
pub trait DataIterator: Send + 'static {
    /// Starts the next epoch.
    fn reset(&mut self) -> Result<()>;

    /// None at the end of an epoch.
    fn next_batch(&mut self) -> Result<Option<Batch>>;
}

/// The parameters of a data iterator.
pub trait DataSource: Params + 'static {
    /// Starts the first epoch.
    fn open(self) -> Result<Box<dyn DataIterator>>;
}
