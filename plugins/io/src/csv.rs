//! `CSVIter`.

use std::sync::Arc;

use std::borrow::Cow;

use remx_sdk::iterator::{Batch, DataIterator, DataSource};
use remx_sdk::prelude::*;
use remx_sdk::{Device, warn};

use crate::batches::{Dataset, Examples, Pass};
use crate::buffer::{Buffer, Slot};
use crate::files::Files;
use crate::params::{BatchParams, IgnoredKeys, PrefetchParams, Shard};
use crate::text::dialect::{CsvOptions, field_end, skip_padding};
use crate::text::format::Format;
use crate::text::numbers::{DecimalMark, Parsed, bare, leading, marked_number};
use crate::text::{self, LabelRows, Labelled, Layout, Row, Table};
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

fn open_table(paths: &str, shape: &[usize]) -> Result<(Table, CsvOptions)> {
    let files = Files::find(paths)?;
    let options = CsvOptions::of(&files)?;
    Ok((Table::open(&files, Format::Csv(element_count(shape), options), Shard::WHOLE)?, options))
}

impl DataSource for CsvParams {
    fn open(self) -> Result<Box<dyn DataIterator>> {
        let (data, data_options) = open_table(&self.data_csv, &self.data_shape)?;
        let (labels, label_options) = match self.label_csv.as_str() {
            "NULL" => None,
            paths => Some(open_table(paths, &self.label_shape)?),
        }
        .unzip();
        if data_options.label_column.is_some() && labels.is_none() {
            warn(
                "label_column only leaves its column out, as in MXNet; without label_csv each label is 0",
            );
        }
        let batching = self.batch.batching();
        let shares =
            batching.size.saturating_mul(element_count(&self.data_shape)) / NUMBERS_PER_THREAD;
        let csv = Csv {
            data,
            data_shape: self.data_shape,
            data_options,
            label_options: label_options.unwrap_or_default(),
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
    data_options: CsvOptions,
    labels: Option<LabelRows>,
    label_options: CsvOptions,
    label_shape: Vec<usize>,
    dtype: DType,
    threads: usize,
}

impl Dataset for Csv {
    type Example = Labelled;
    type Carried = ();

    fn name(&self) -> String {
        self.data.name.clone()
    }

    fn examples(self: Arc<Self>, _: &Pass<Self>) -> Result<Examples<Labelled>> {
        Ok(text::labelled(&self.data, self.labels.as_ref()))
    }

    fn batch(&self, examples: &[Labelled]) -> Result<Batch> {
        let (count, dtype) = (examples.len(), self.dtype);
        let mut data = Buffer::new(count, &self.data_shape, dtype, Device::CPU)?;
        let mut label = Buffer::for_labels(count, &self.label_shape, dtype, Device::CPU)?;
        let tasks = examples.iter().zip(data.slots()).zip(label.slots());
        workers::try_each(self.threads, tasks, |((example, data), label)| {
            read_row(&example.data, &self.data_options, data, "data_shape")?;
            match &example.label {
                Some(row) => read_row(row, &self.label_options, label, "label_shape")?,
                None => label.fill(&[0]),
            }
            Ok(())
        })?;
        let indices = examples.iter().map(|example| example.index).collect();
        Ok(Batch { data: data.finish(), label: label.finish(), indices, padding: 0 })
    }
}

fn read_row(row: &Row, options: &CsvOptions, out: Slot, shape_name: &str) -> Result<()> {
    let read = match out.dtype {
        DType::F64 => read_fields::<f64>,
        dtype if dtype.is_float() => read_fields::<f32>,
        _ => read_fields::<i64>,
    };
    read(&row.text, row.layout(), options, out, shape_name).map_err(|error| row.blame(error))
}

/// Reads decimals for as long as a separator follows each, and returns how many bytes are left.
fn read_plain<T: Parsed>(
    mut row: &[u8],
    separator: u8,
    dtype: DType,
    values: &mut Vec<T>,
) -> usize {
    while let Some((value, [next, after @ ..])) = leading(row, dtype)
        && *next == separator
    {
        values.push(value);
        row = after;
    }
    row.len()
}

/// A row with decimal commas, spelled for [`leading`]. It stops at what needs a closer look: points,
/// and commas unless they `are_marks`.
fn with_points(row: &str, are_marks: bool) -> Vec<u8> {
    let respell = |byte| match byte {
        b'.' => u8::MAX,
        b',' if are_marks => b'.',
        _ => byte,
    };
    row.bytes().map(respell).collect()
}

fn read_fields<T: Parsed>(
    row: &str,
    Layout { separator, decimal_mark, .. }: Layout,
    options: &CsvOptions,
    out: Slot,
    shape_name: &str,
) -> Result<()> {
    let wanted = out.bytes.len() / out.dtype.size();
    // Spreadsheets write empty columns after the last.
    let row = row.trim_end_matches(|c: char| c.is_whitespace() || c == char::from(separator));
    let mut values = Vec::with_capacity(wanted.min(row.len()));
    let plain = match decimal_mark {
        DecimalMark::Comma => {
            Cow::from(with_points(row, out.dtype.is_float() && !b",.".contains(&separator)))
        }
        _ => Cow::from(row.as_bytes()),
    };
    let mut rest = row;
    if !options.leaves_any_out() {
        rest = &row[row.len() - read_plain(&plain, separator, out.dtype, &mut values)..];
    }
    for column in values.len().. {
        rest = skip_padding(rest, separator);
        let is_read = !options.leaves_out(column);
        let (value, after) = match leading(&plain[row.len() - rest.len()..], out.dtype) {
            Some((value, after)) if after.first().is_none_or(|&next| next == separator) => {
                (is_read.then_some(value), after.len())
            }
            _ => {
                let end = field_end(rest, separator);
                let field = &rest[..end];
                let is_spare = values.len() >= wanted && bare(field).is_empty();
                let read = || marked_number::<T>(field, out.dtype, decimal_mark);
                let value = (is_read && !is_spare).then(read).transpose();
                let blame = |error: Error| error.within(format_args!("column {}", column + 1));
                (value.map_err(blame)?, rest.len() - end)
            }
        };
        values.extend(value);
        if after == 0 {
            break;
        }
        rest = &rest[rest.len() - after + 1..];
    }
    let count = values.len();
    let hint = match separator == b',' && (wanted, count) == (1, 2) {
        true => "; if the comma is a decimal one, end the path with ?decimal=,",
        false => "",
    };
    ensure!(count == wanted, "the row has {count} numbers, but {shape_name} needs {wanted}{hint}");
    out.fill(&values);
    Ok(())
}
