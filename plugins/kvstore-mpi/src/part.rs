//! One worker's value for a key, and its form in a message.

use std::fmt;
use std::ops::Range;

use remx_sdk::arrays::Array;
use remx_sdk::prelude::*;
use remx_sdk::sparse::Parts;
use remx_sdk::{Device, Spec, StorageKind};

use crate::message::{Reader, Writer};
use crate::stored::cast;

/// A scalar has one row.
pub fn row_count(spec: &Spec) -> usize {
    spec.shape().first().copied().unwrap_or(1)
}

pub fn row_bytes(spec: &Spec) -> usize {
    spec.bytes() / row_count(spec).max(1)
}

pub fn with_rows(spec: &Spec, count: usize) -> Spec {
    let mut shape = spec.shape().to_vec();
    shape.iter_mut().take(1).for_each(|rows| *rows = count);
    Spec::new(&shape, spec.dtype())
}

/// Where those of some sorted `rows` that lie in a shard are.
pub fn places_in(shard: &Range<usize>, rows: &[i64]) -> Range<usize> {
    let place = |limit: usize| rows.partition_point(|&row| (row as usize) < limit);
    place(shard.start)..place(shard.end)
}

/// The memory of a dense array.
///
/// # Safety
/// Nothing may write to it meanwhile.
pub unsafe fn bytes_of(array: &Array) -> Result<&[u8]> {
    // SAFETY: the caller's promise.
    unsafe { bytes_to_fill(array) }.map(|bytes| &*bytes)
}

/// # Safety
/// Nothing else may use the array meanwhile.
#[expect(clippy::mut_from_ref, reason = "an array is a handle to shared memory")]
pub unsafe fn bytes_to_fill(array: &Array) -> Result<&mut [u8]> {
    Ok(match array.spec()?.bytes() {
        0 => &mut [],
        // SAFETY: the array has that many bytes, and the caller keeps others away.
        length => unsafe { std::slice::from_raw_parts_mut(array.data()?, length) },
    })
}

pub enum Form {
    Dense,
    /// The values are those of these rows, which are sorted.
    Rows(Vec<i64>),
    /// The values are float32, and 0 or this threshold with either sign.
    TwoBit(f32),
}

const DENSE: i64 = 0;
const ROWS: i64 = 1;
const TWO_BIT: i64 = 2;

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Dense => "dense",
            Self::Rows(_) => "row_sparse",
            Self::TwoBit(_) => "compressed",
        })
    }
}

pub struct Part {
    pub form: Form,
    pub values: Array,
}

impl Part {
    /// A dense array on the CPU is shared, not copied.
    pub fn of(array: &Array) -> Result<Self> {
        if array.storage()? == StorageKind::DENSE {
            return Ok(Self { form: Form::Dense, values: array.on_cpu()? });
        }
        match remx_kvstore_common::duplicate(array)?.parts()? {
            Parts::RowSparse { values, rows } => {
                Ok(Self { form: Form::Rows(rows.to_vec()?), values })
            }
            _ => bail!("a distributed store takes no {} arrays", array.storage()?),
        }
    }

    /// Writes one shard of a value that is `spec` as a whole.
    ///
    /// # Safety
    /// The values must be held.
    pub unsafe fn write(&self, spec: &Spec, shard: &Range<usize>, to: &mut Writer) -> Result<()> {
        // SAFETY: the caller's promise.
        let (bytes, width) = (unsafe { bytes_of(&self.values) }?, row_bytes(&self.values.spec()?));
        let values = |rows: &Range<usize>| &bytes[rows.start * width..rows.end * width];
        to.spec(&with_rows(spec, shard.len()));
        match &self.form {
            Form::Dense => _ = to.word(DENSE).bytes(values(shard)),
            Form::Rows(rows) => {
                let places = places_in(shard, rows);
                let rows = rows[places.clone()].iter().map(|row| row - shard.start as i64);
                to.word(ROWS).words(rows).bytes(values(&places));
            }
            Form::TwoBit(threshold) => {
                let values = bytemuck::try_cast_slice(values(shard)).unwrap_or_default();
                to.word(TWO_BIT).word(threshold.to_bits().into());
                pack(values, to.room(values.len().div_ceil(4)));
            }
        }
        Ok(())
    }

    /// What [`Part::write`] wrote, as a new array.
    pub fn read(from: &mut Reader) -> Result<Array> {
        let spec = from.spec()?;
        match from.word()? {
            DENSE => Array::from_bytes(&spec, from.bytes()?),
            ROWS => {
                let rows = from.words()?;
                let values = Array::from_bytes(&with_rows(&spec, rows.len()), from.bytes()?)?;
                let array = Array::allocate_sparse(&spec, StorageKind::ROW_SPARSE, Device::CPU)?;
                let rows = Array::from_slice(&[rows.len()], rows)?;
                array.set_parts(Parts::RowSparse { values, rows }).map(|()| array)
            }
            _ => {
                let threshold = f32::from_bits(from.word()? as u32);
                let values = unpack(from.bytes()?, threshold, spec.size());
                cast(Array::from_slice(spec.shape(), &values)?, spec.dtype())
            }
        }
    }
}

fn pack(values: &[f32], bits: &mut [u8]) {
    let code = |value: f32| u8::from(value > 0.0) | u8::from(value < 0.0) << 1;
    for (four, byte) in values.chunks(4).zip(bits) {
        *byte = four.iter().rev().fold(0, |byte, &value| byte << 2 | code(value));
    }
}

fn unpack(bits: &[u8], threshold: f32, count: usize) -> Vec<f32> {
    let values = [0.0, threshold, -threshold, 0.0];
    let four = |&byte: &u8| [0, 2, 4, 6].map(|shift| values[usize::from(byte >> shift & 3)]);
    let mut values: Vec<f32> = bits.iter().flat_map(four).collect();
    values.truncate(count);
    values
}
