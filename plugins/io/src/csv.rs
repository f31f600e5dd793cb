//! `CSVIter`.

use remx_sdk::Device;
use remx_sdk::iterator::{Batch, DataIterator, DataSource};
use remx_sdk::prelude::*;

use crate::batches::{Dataset, Examples};
use crate::buffer::{Buffer, Slot};
use crate::params::{BatchParams, IgnoredKeys, PrefetchParams, Shard};
use crate::text::numbers::{Parsed, bare, leading, number};
use crate::text::{self, Format, LabelRows, Labelled, Row, Table};
use crate::{prefetch, workers};

register!(|offers| offers.iterator::<CsvParams>(
    "CSVIter",
    "Reads files that have one example on each line, as numbers between commas, semicolons or tabs."
));

/// Parsing fewer numbers than this takes about as long as waking a thread.
const NUMBERS_PER_THREAD: usize = 4096;
const MAX_THREADS: usize = 4;

#[derive(Params)]
struct CsvParams {
    /// The file, or a folder of files.
    data_csv: String,
    /// The shape of one example.
    #[param(min = 1)]
    data_shape: Vec<usize>,
    /// The file or folder with a row of labels for each example. With `NULL` each label is 0.
    #[param(default = "NULL")]
    label_csv: String,
    /// The shape of one label.
    #[param(default = "(1,)", min = 1)]
    label_shape: Vec<usize>,
    #[param(flatten)]
    batch: BatchParams,
    #[param(flatten)]
    prefetch: PrefetchParams,
    #[param(flatten)]
    _ignored: IgnoredKeys,
}

fn element_count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &length| count.saturating_mul(length))
}

fn open_table(paths: &str, shape: &[usize]) -> Result<Table> {
    let is_separator = |c| matches!(c, ',' | ';' | '\t');
    let format = Format { fields: element_count(shape), is_separator, has_comments: false };
    Table::open(paths, format, Shard::WHOLE)
}

impl DataSource for CsvParams {
    fn open(self) -> Result<Box<dyn DataIterator>> {
        let data = open_table(&self.data_csv, &self.data_shape)?;
        let labels = match self.label_csv.as_str() {
            "NULL" => None,
            paths => Some(open_table(paths, &self.label_shape)?),
        };
        let batching = self.batch.batching();
        let shares =
            batching.size.saturating_mul(element_count(&self.data_shape)) / NUMBERS_PER_THREAD;
        let csv = Csv {
            data,
            data_shape: self.data_shape,
            label_shape: if labels.is_some() { self.label_shape } else { Vec::new() },
            labels: labels.map(|table| LabelRows { table, skipped: 0, is_last: true }),
            dtype: self.prefetch.dtype.unwrap_or(DType::F32),
            threads: workers::at_most((shares / 4).clamp(1, MAX_THREADS)),
        };
        Ok(prefetch::iterate(csv, batching, if shares == 0 { 0 } else { self.prefetch.depth() }))
    }
}

struct Csv {
    data: Table,
    data_shape: Vec<usize>,
    labels: Option<LabelRows>,
    label_shape: Vec<usize>,
    dtype: DType,
    threads: usize,
}

impl Dataset for Csv {
    type Example = Labelled;

    fn name(&self) -> String {
        self.data.name.clone()
    }

    fn examples(&self, _: u64) -> Result<Examples<Labelled>> {
        Ok(text::labelled(&self.data, self.labels.as_ref()))
    }

    fn batch(&self, examples: &[Labelled]) -> Result<Batch> {
        let (count, dtype) = (examples.len(), self.dtype);
        let mut data = Buffer::new(count, &self.data_shape, dtype, Device::CPU)?;
        let mut label = Buffer::for_labels(count, &self.label_shape, dtype, Device::CPU)?;
        let tasks = examples.iter().zip(data.slots()).zip(label.slots());
        workers::try_each(self.threads, tasks, |((example, data), label)| {
            read_row(&example.data, data, "data_shape")?;
            match &example.label {
                Some(row) => read_row(row, label, "label_shape")?,
                None => label.fill(&[0]),
            }
            Ok(())
        })?;
        let indices = examples.iter().map(|example| example.index).collect();
        Ok(Batch { data: data.finish(), label: label.finish(), indices, padding: 0 })
    }
}

fn read_row(row: &Row, out: Slot, shape_name: &str) -> Result<()> {
    let read = match out.dtype {
        DType::F64 => read_fields::<f64>,
        dtype if dtype.is_float() => read_fields::<f32>,
        _ => read_fields::<i64>,
    };
    read(&row.text, row.separator(), out, shape_name).map_err(|error| row.blame(error))
}

/// A separator between quotes belongs to the field.
fn field_end(rest: &str, separator: u8) -> usize {
    let quoted =
        rest.trim_start_matches(' ').strip_prefix('"').and_then(|text| text.split_once('"'));
    let start = quoted.map_or(0, |(_, after)| rest.len() - after.len());
    memchr::memchr(separator, &rest.as_bytes()[start..]).map_or(rest.len(), |end| start + end)
}

fn read_fields<T: Parsed>(row: &str, separator: u8, out: Slot, shape_name: &str) -> Result<()> {
    let wanted = out.bytes.len() / out.dtype.size();
    // Spreadsheets write empty columns after the last.
    let row = row.trim_end_matches(|c: char| c.is_whitespace() || c == char::from(separator));
    let (mut values, mut rest) = (Vec::with_capacity(wanted.min(row.len())), row);
    loop {
        let (value, after) = match leading(rest.as_bytes(), out.dtype) {
            Some((value, after)) if after.first().is_none_or(|&next| next == separator) => {
                (Some(value), after.len())
            }
            _ => {
                let end = field_end(rest, separator);
                let (field, column) = (&rest[..end], values.len() + 1);
                let is_spare = column > wanted && bare(field).is_empty();
                let value = (!is_spare).then(|| number::<T>(field, out.dtype)).transpose();
                (value.map_err(|e| e.within(format_args!("column {column}")))?, rest.len() - end)
            }
        };
        values.extend(value);
        if after == 0 {
            break;
        }
        rest = &rest[rest.len() - after + 1..];
    }
    let count = values.len();
    ensure!(count == wanted, "the row has {count} numbers, but {shape_name} needs {wanted}");
    out.fill(&values);
    Ok(())
}
