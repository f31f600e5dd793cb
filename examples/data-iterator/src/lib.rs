//! After `remx.load("libdata_iterator.so")` this is `mx.io.SquaresIter`.

use remx_sdk::arrays::Array;
use remx_sdk::iterator::{Batch, DataIterator, DataSource};
use remx_sdk::prelude::*;

plugin!();
register!(|offers| offers
    .iterator::<Squares>("SquaresIter", "Whole numbers, labelled with their squares."));

#[derive(Params)]
struct Squares {
    /// How many numbers an epoch has.
    #[param(min = 1)]
    count: usize,
    /// The last batch is filled up from the start.
    #[param(min = 1, max = 1000000)]
    batch_size: usize,
    #[param(skip)]
    next: usize,
}

impl DataSource for Squares {
    fn open(self) -> Result<Box<dyn DataIterator>> {
        Ok(Box::new(self))
    }
}

impl DataIterator for Squares {
    fn reset(&mut self) -> Result<()> {
        self.next = 0;
        Ok(())
    }

    fn next_batch(&mut self) -> Result<Option<Batch>> {
        if self.next >= self.count {
            return Ok(None);
        }
        let indices: Vec<u64> =
            (self.next..).take(self.batch_size).map(|i| (i % self.count) as u64).collect();
        let (data, label): (Vec<f32>, Vec<f32>) =
            indices.iter().map(|&i| (i as f32, (i as f32).powi(2))).unzip();
        self.next += self.batch_size;
        Ok(Some(Batch {
            data: Array::from_slice(&[self.batch_size, 1], &data)?,
            label: Array::from_slice(&[self.batch_size], &label)?,
            indices,
            padding: self.next.saturating_sub(self.count) as u32,
        }))
    }
}
