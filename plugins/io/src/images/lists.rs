//! The text files beside a RecordIO file: its index (`.idx`) and its list of images (`.lst`).

use std::collections::HashMap;

use remx_sdk::prelude::*;

use crate::params::Shard;
use crate::text::numbers::{bare, natural, number};
use crate::text::{Format, Table};

const FORMAT: Format = Format { fields: 2, is_separator: char::is_whitespace, has_comments: false };

/// Calls `body` with the fields of each row.
fn for_each_row(path: &str, mut body: impl FnMut(&[&str]) -> Result<()>) -> Result<()> {
    let mut rows = Table::open(path, FORMAT, Shard::WHOLE)?.rows().peekable();
    ensure!(rows.peek().is_some(), "{path} has no rows");
    rows.try_for_each(|row| {
        let row = row?;
        body(&fields(row.text.trim())).map_err(|error| row.blame(error))
    })
}

/// What follows the id separates them, since a path may hold anything.
fn fields(row: &str) -> Vec<&str> {
    match row.chars().find(|&c| !c.is_ascii_digit() && c != '"') {
        _ if row.contains('\t') => row.split('\t').map(bare).collect(),
        Some(separator @ (',' | ';')) => row.split(separator).map(bare).collect(),
        _ => row.split_whitespace().collect(),
    }
}

/// The position of each record, in ascending order. `records` has `length` bytes.
pub fn read_index(path: &str, records: &str, length: u64) -> Result<Vec<u64>> {
    let mut positions = Vec::new();
    for_each_row(path, |fields| {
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
        for_each_row(path, |fields| {
            let id = natural(fields.first().unwrap_or(&""))?;
            let wanted = width.unwrap_or(fields.len().saturating_sub(2).max(1));
            let found = fields.len() - 1;
            ensure!(found >= wanted, "{found} fields follow the id, too few for {wanted} labels");
            let row = fields[1..=wanted].iter().map(|field| number(field, DType::F32));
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
