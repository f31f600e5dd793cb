//! The parameters that several iterators have.

use remx_sdk::params::{Attrs, ParamInfo};
use remx_sdk::prelude::*;
use remx_sdk::warn;

use crate::batches::{Batching, LastBatch};

pub const MAX_BATCH: u32 = 1 << 24;

#[derive(Params)]
pub struct BatchParams {
    /// How many examples a batch has.
    #[param(min = 1, max = MAX_BATCH)]
    pub batch_size: u32,
    /// Fills an epoch's last batch from the start of the data; the next epoch goes on from there.
    /// Otherwise the batch before it supplies the filling. Either way `pad` counts it.
    #[param(default = true)]
    round_batch: bool,
}

impl BatchParams {
    pub fn batching(&self) -> Batching {
        let last = if self.round_batch { LastBatch::Wrap } else { LastBatch::Fill };
        Batching { size: self.batch_size as usize, last }
    }
}

#[derive(Choice, PartialEq)]
pub enum Consumer {
    Cpu,
    Gpu,
}

#[derive(Params)]
pub struct PrefetchParams {
    /// How many batches are prepared ahead, at most.
    #[param(default = 4)]
    prefetch_buffer: u64,
    /// Where the model runs. With `cpu` the iterator does not work while the model does.
    #[param(default = "gpu")]
    pub ctx: Consumer,
    /// The type of the data. `None` is the iterator's usual one.
    #[param(type_info = "{None, 'bfloat16', 'float16', 'float32', 'float64', 'int32', 'int64', \
                         'int8', 'uint8'},optional, default='None'")]
    pub dtype: Option<DType>,
}

impl PrefetchParams {
    /// How many batches to keep ready.
    pub fn depth(&self) -> usize {
        const MAX_DEPTH: u64 = 16;
        if self.ctx == Consumer::Cpu { 0 } else { self.prefetch_buffer.min(MAX_DEPTH) as usize }
    }

    pub fn float_dtype(&self) -> Result<DType> {
        let dtype = self.dtype.unwrap_or(DType::F32);
        ensure!(dtype.is_float(), "dtype must be a floating-point type, not {dtype}");
        Ok(dtype)
    }
}

#[derive(Params, Clone, Copy)]
pub struct Shard {
    /// Into how many parts the data is divided, as for the workers of a distributed job.
    #[param(default = 1, min = 1)]
    pub num_parts: usize,
    /// Which part to read, from 0.
    #[param(default = 0)]
    pub part_index: usize,
}

impl Shard {
    pub const WHOLE: Self = Self { num_parts: 1, part_index: 0 };

    pub fn checked(self) -> Result<Self> {
        let Self { num_parts, part_index } = self;
        ensure!(part_index < num_parts, "part_index is {part_index}, but num_parts is {num_parts}");
        Ok(self)
    }

    /// Its share of `total` units. Each share but the last is the same multiple of `granule`.
    pub fn share(self, total: u64, granule: u64) -> Result<std::ops::Range<u64>> {
        let length = total.div_ceil(self.checked()?.num_parts as u64).next_multiple_of(granule);
        let start = length.saturating_mul(self.part_index as u64).min(total);
        Ok(start..(start + length).min(total))
    }

    /// How a message names the shard's data.
    pub fn name(self, path: &str) -> String {
        match self.num_parts {
            1 => path.into(),
            count => format!("part {} of {count} of {path}", self.part_index),
        }
    }
}

/// Parameters that MXNet accepts but does not list.
pub struct Unlisted<P>(pub P);

impl<P: Params> Params for Unlisted<P> {
    fn parse(attrs: &mut Attrs) -> Result<Self> {
        P::parse(attrs).map(Self)
    }

    fn describe(_: &mut Vec<ParamInfo>) {}
}

/// The last field. MXNet's iterators ignore keys that they do not know, and scripts pass many.
pub struct IgnoredKeys;

impl Params for IgnoredKeys {
    fn parse(attrs: &mut Attrs) -> Result<Self> {
        const FOR_THE_FRONTEND: [&str; 3] = ["data_name", "label_name", "name"];
        for (key, _) in attrs.rest() {
            if !FOR_THE_FRONTEND.contains(&key.as_str()) {
                warn(&format!("the data iterator has no parameter '{key}', and ignores it"));
            }
        }
        Ok(Self)
    }

    fn describe(_: &mut Vec<ParamInfo>) {}
}
