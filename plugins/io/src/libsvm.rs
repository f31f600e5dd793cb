//! `LibSVMIter`.

use std::sync::Arc;

use remx_sdk::arrays::Array;
use remx_sdk::iterator::{Batch, DataIterator, DataSource};
use remx_sdk::prelude::*;
use remx_sdk::sparse::Parts;
use remx_sdk::{Device, Spec, StorageKind, warn};

use crate::batches::{Dataset, Examples, Pass};
use crate::files::Files;
use crate::params::{BatchParams, IgnoredKeys, PrefetchParams, Shard};
use crate::prefetch;
use crate::text::format::Format;
use crate::text::numbers::{leading, natural, number, quoted};
use crate::text::{self, LabelRows, Labelled, Row, Table};

register!(|offers| {
    offers.iterator::<LibSvmParams>(
    "LibSVMIter",
    "Reads CSR batches from files with a label and `index:value` pairs on each line. Indices count from 0, or from 1 if the path ends with `?indexing_mode=1`."
)
});

#[derive(Params)]
struct LibSvmParams {
    /// The file, or a folder of files.
    data_libsvm: String,
    /// The length of one example, as a tuple.
    #[param(min = 1)]
    data_shape: Vec<usize>,
    /// A file or folder whose pairs are CSR labels. With `NULL` each row of the data starts with its label.
    #[param(default = "NULL")]
    label_libsvm: String,
    /// The length of one label, as a tuple.
    #[param(default = "(1,)", min = 1)]
    label_shape: Vec<usize>,
    #[param(flatten)]
    shard: Shard,
    #[param(flatten)]
    batch: BatchParams,
    #[param(flatten)]
    prefetch: PrefetchParams,
    #[param(flatten)]
    _ignored: IgnoredKeys,
}

impl DataSource for LibSvmParams {
    fn open(self) -> Result<Box<dyn DataIterator>> {
        let (&[width], &[label_width]) = (&self.data_shape[..], &self.label_shape[..]) else {
            bail!("data_shape and label_shape must have one dimension each")
        };
        let dtype = self.prefetch.dtype.unwrap_or(DType::F32);
        ensure!(dtype == DType::F32, "dtype must be float32, not {dtype}");
        let (has_labels, shard) = (self.label_libsvm != "NULL", self.shard);
        ensure!(
            has_labels == (label_width > 1),
            "label_shape must be (1,) without label_libsvm, and longer with it"
        );
        let files = Files::find(&self.data_libsvm)?;
        let columns = Columns::of(&files, width, "data_shape")?;
        let data = Table::open(&files, Format::LibSvm, shard)?;
        let open_labels = || -> Result<_> {
            let label_files = Files::find(&self.label_libsvm)?;
            let rows = LabelRows {
                table: Table::open(&label_files, Format::LibSvm, Shard::WHOLE)?,
                skipped: Table::rows_before(&files, Format::LibSvm, shard)?,
                is_last: shard.part_index + 1 == shard.num_parts,
            };
            Ok((rows, Columns::of(&label_files, label_width, "label_shape")?))
        };
        let labels = has_labels.then(open_labels).transpose()?;
        // A file without labels looks the same, and would lose the first pair of each row.
        if let Some(Ok(row)) = data.rows().next()
            && row.text.split_ascii_whitespace().next().is_some_and(|label| label.contains(':'))
        {
            warn(
                &row.blame(error!("reading the first field as label:weight; weights are not used"))
                    .to_string(),
            );
        }
        let rows = LibSvm { data, columns, labels };
        Ok(prefetch::iterate(rows, self.batch.batching(), self.prefetch.depth()))
    }
}

/// The indices that a file may have.
#[derive(Clone, Copy)]
pub struct Columns {
    first: u64,
    width: usize,
    shape_name: &'static str,
}

impl Columns {
    pub fn of(files: &Files, width: usize, shape_name: &'static str) -> Result<Self> {
        files.check_options("libsvm", &["indexing_mode"])?;
        let counts_from_one = match files.option::<i32>("indexing_mode")?.unwrap_or(0) {
            ..0 => !has_index_zero(files)?,
            mode => mode > 0,
        };
        Ok(Self { first: counts_from_one.into(), width, shape_name })
    }

    fn position(self, index: u64) -> Result<i64> {
        let Self { first, width, shape_name } = self;
        ensure!(index >= first, "there is no index 0, since indexing_mode counts from 1");
        let hint =
            if first == 0 { ", or from 1 if the path ends with ?indexing_mode=1" } else { "" };
        ensure!(
            index - first < width as u64,
            "index {index} is past the {shape_name} of ({width},); indices count from {first}{hint}"
        );
        Ok((index - first) as i64)
    }
}

/// In any shard, since they must all count alike.
fn has_index_zero(files: &Files) -> Result<bool> {
    for row in Table::survey(files, Format::LibSvm)? {
        let row = row?;
        let fields = row.text.split_ascii_whitespace().skip(1);
        if fields.flat_map(pair).any(|(index, _)| index == 0) {
            return Ok(true);
        }
    }
    Ok(false)
}

struct LibSvm {
    data: Table,
    columns: Columns,
    labels: Option<(LabelRows, Columns)>,
}

impl Dataset for LibSvm {
    type Example = Labelled;
    type Carried = ();

    fn name(&self) -> String {
        self.data.name.clone()
    }

    fn examples(self: Arc<Self>, _: &Pass<Self>) -> Result<Examples<Labelled>> {
        Ok(text::labelled(&self.data, self.labels.as_ref().map(|(rows, _)| rows)))
    }

    fn batch(&self, examples: &[Labelled]) -> Result<Batch> {
        let rows = examples.iter().map(|example| &example.data);
        let data = Matrix::read(rows.collect(), self.columns)?;
        let label = if let Some((_, columns)) = self.labels {
            let rows = examples.iter().flat_map(|example| &example.label);
            Matrix::read(rows.collect(), columns)?.to_array()?
        } else {
            Array::from_slice(&[examples.len()], &data.labels)?
        };
        let indices = examples.iter().map(|example| example.index).collect();
        Ok(Batch { data: data.to_array()?, label, indices, padding: 0 })
    }
}

fn plain_pair(field: &str) -> Option<(u64, f32)> {
    let colon = field.bytes().position(|byte| byte == b':')?;
    let (value, rest) = leading(&field.as_bytes()[colon + 1..], DType::F32)?;
    rest.is_empty().then_some((field[..colon].parse().ok()?, value))
}

fn pair(field: &str) -> Result<(u64, f32)> {
    let read = || {
        let (index, value) = field.split_once(':').ok_or_else(|| error!("expected index:value"))?;
        Ok((natural(index)?, number(value, DType::F32)?))
    };
    read().map_err(|error: Error| error.within(quoted(field)))
}

/// A weight may follow it, as in `1:0.5`. A batch has no place for that.
fn label(field: &str) -> Result<f32> {
    let (label, weight) = field.split_once(':').unwrap_or((field, "1"));
    number::<f32>(weight, DType::F32).map_err(|error| error.within("the weight"))?;
    number(label, DType::F32).map_err(|error| error.within("the label"))
}

pub struct Matrix {
    columns: Columns,
    /// The number in front of each row.
    labels: Vec<f32>,
    starts: Vec<i64>,
    pub entries: Vec<(i64, f32)>,
}

impl Matrix {
    pub fn read(rows: Vec<&Row>, columns: Columns) -> Result<Self> {
        let mut matrix = Self { columns, labels: vec![], starts: vec![0], entries: vec![] };
        for row in rows {
            matrix.add_row(&row.text).map_err(|error| row.blame(error))?;
        }
        Ok(matrix)
    }

    fn add_row(&mut self, row: &str) -> Result<()> {
        let (mut fields, start) = (row.split_ascii_whitespace(), self.entries.len());
        self.labels.push(label(fields.next().unwrap_or(row))?);
        for field in fields.skip_while(|field| field.starts_with("qid:")) {
            let (index, value) = plain_pair(field).map_or_else(|| pair(field), Ok)?;
            self.entries.push((self.columns.position(index)?, value));
        }
        let entries = &mut self.entries[start..];
        entries.sort_unstable_by_key(|&(index, _)| index);
        if let Some(pair) = entries.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            bail!("index {} occurs twice", pair[0].0 as u64 + self.columns.first);
        }
        self.starts.push(self.entries.len() as i64);
        Ok(())
    }

    fn to_array(&self) -> Result<Array> {
        let (columns, values): (Vec<i64>, Vec<f32>) = self.entries.iter().copied().unzip();
        let spec = Spec::new(&[self.labels.len(), self.columns.width], DType::F32);
        let array = Array::allocate_sparse(&spec, StorageKind::CSR, Device::CPU)?;
        array.set_parts(Parts::Csr {
            values: Array::from_slice(&[values.len()], &values)?,
            starts: Array::from_slice(&[self.starts.len()], &self.starts)?,
            columns: Array::from_slice(&[columns.len()], &columns)?,
        })?;
        Ok(array)
    }
}
