//! The text files beside a RecordIO file: its index (`.idx`) and its list of images (`.lst`).

use std::collections::HashMap;

use remx_sdk::prelude::*;

use crate::files::Files;
use crate::params::Shard;
use crate::text::Table;
use crate::text::format::{Format, list_fields};
use crate::text::numbers::{DecimalMark, marked_number, natural};

/// Calls `body` with the fields of each row.
fn for_each_row(
    path: &str,
    format: Format,
    mut body: impl FnMut(&[&str]) -> Result<()>,
) -> Result<()> {
    let mut rows = Table::open(&Files::find(path)?, format, Shard::WHOLE)?.rows().peekable();
    ensure!(rows.peek().is_some(), "{path} has no rows");
    rows.try_for_each(|row| {
        let row = row?;
        body(&list_fields(row.text.trim())).map_err(|error| row.blame(error))
    })
}

/// The position of each record, in ascending order. `records` has `length` bytes.
pub fn read_index(path: &str, records: &str, length: u64) -> Result<Vec<u64>> {
    let mut positions = Vec::new();
    for_each_row(path, Format::Index, |fields| {
        let [_, position] = fields else {
            bail!(
                "a row of an index has a key and a position, but this has {} fields",
                fields.len()
            )
        };
        let position = natural(position)?;
        ensure!(position < length, "position {position} is past the end of {records}");
        positions.push(position);
        Ok(())
    })?;
    positions.sort_unstable();
    Ok(positions)
}

/// The labels of each image, by its id.
pub struct LabelList {
    path: String,
    labels: HashMap<u64, Box<[f32]>>,
}

impl LabelList {
    /// A row has an id, labels and a path. Without a `width`, all but its ends are labels.
    pub fn read(path: &str, width: Option<usize>) -> Result<Self> {
        let mut labels: HashMap<u64, Box<[f32]>> = HashMap::new();
        for_each_row(path, Format::ImageList, |fields| {
            let id = natural(fields.first().unwrap_or(&""))?;
            let wanted = width.unwrap_or(fields.len().saturating_sub(2).max(1));
            let found = fields.len().saturating_sub(1);
            ensure!(found >= wanted, "{found} fields follow the id, too few for {wanted} labels");
            let row = fields[1..=wanted]
                .iter()
                .map(|field| marked_number(field, DType::F32, DecimalMark::Unknown));
            let row: Box<[f32]> = row.collect::<Result<_>>()?;
            let bits = |labels: &[f32]| labels.iter().map(|x| x.to_bits()).collect::<Vec<_>>();
            let is_settled = labels.get(&id).is_none_or(|known| bits(known) == bits(&row));
            ensure!(is_settled, "image {id} has other labels on an earlier line");
            labels.insert(id, row);
            Ok(())
        })?;
        Ok(Self { path: path.into(), labels })
    }

    pub fn get(&self, id: u64) -> Result<Vec<f32>> {
        let labels = self.labels.get(&id).map(|labels| labels.to_vec());
        labels.ok_or_else(|| error!("{} has no row with its id", self.path))
    }

    pub fn widest(&self) -> usize {
        self.labels.values().map(|labels| labels.len()).max().unwrap_or(0)
    }
}
