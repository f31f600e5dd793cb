//! `LibSVMIter`.

use remx_sdk::arrays::Array;
use remx_sdk::iterator::{Batch, DataIterator, DataSource};
use remx_sdk::prelude::*;
use remx_sdk::sparse::Parts;
use remx_sdk::{Device, Spec, StorageKind};

use crate::batches::{Dataset, Examples};
use crate::params::{BatchParams, IgnoredKeys, PrefetchParams, Shard};
use crate::prefetch;
use crate::text::numbers::{leading, natural, number, quoted};
use crate::text::{self, Format, LabelRows, Labelled, Row, Table};

register!(|offers| {
    offers.iterator::<LibSvmParams>(
    "LibSVMIter",
    "Reads CSR batches from files with a label and `index:value` pairs on each line. Indices count from 0."
)
});

pub const FORMAT: Format =
    Format { fields: 1, is_separator: char::is_whitespace, has_comments: true };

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
        let data = Table::open(&self.data_libsvm, FORMAT, shard)?;
        let open_labels = || -> Result<_> {
            Ok(LabelRows {
                table: Table::open(&self.label_libsvm, FORMAT, Shard::WHOLE)?,
                skipped: Table::rows_before(&self.data_libsvm, FORMAT, shard)?,
                is_last: shard.part_index + 1 == shard.num_parts,
            })
        };
        let labels = has_labels.then(open_labels).transpose()?;
        let rows = LibSvm { data, width, labels, label_width };
        Ok(prefetch::iterate(rows, self.batch.batching(), self.prefetch.depth()))
    }
}

struct LibSvm {
    data: Table,
    width: usize,
    labels: Option<LabelRows>,
    label_width: usize,
}

impl Dataset for LibSvm {
    type Example = Labelled;

    fn name(&self) -> String {
        self.data.name.clone()
    }

    fn examples(&self, _: u64) -> Result<Examples<Labelled>> {
        Ok(text::labelled(&self.data, self.labels.as_ref()))
    }

    fn batch(&self, examples: &[Labelled]) -> Result<Batch> {
        let rows = examples.iter().map(|example| &example.data);
        let data = Matrix::read(rows.collect(), self.width, "data_shape")?;
        let label = if self.labels.is_some() {
            let rows = examples.iter().flat_map(|example| &example.label);
            Matrix::read(rows.collect(), self.label_width, "label_shape")?.to_array()?
        } else {
            Array::from_slice(&[examples.len()], &data.labels)?
        };
        let indices = examples.iter().map(|example| example.index).collect();
        Ok(Batch { data: data.to_array()?, label, indices, padding: 0 })
    }
}

fn plain_pair(field: &str) -> Option<(u64, f32)> {
    let (index, rest) = leading::<i64>(field.as_bytes(), DType::I64)?;
    let (value, rest) = leading(rest.strip_prefix(b":")?, DType::F32)?;
    rest.is_empty().then_some((index.try_into().ok()?, value))
}

fn pair(field: &str) -> Result<(u64, f32)> {
    let read = || {
        let (index, value) = field.split_once(':').ok_or_else(|| error!("expected index:value"))?;
        Ok((natural(index)?, number(value, DType::F32)?))
    };
    read().map_err(|error: Error| error.within(quoted(field)))
}

pub struct Matrix {
    width: usize,
    shape_name: &'static str,
    /// The number in front of each row.
    labels: Vec<f32>,
    starts: Vec<i64>,
    pub entries: Vec<(i64, f32)>,
}

impl Matrix {
    pub fn read(rows: Vec<&Row>, width: usize, shape_name: &'static str) -> Result<Self> {
        let mut matrix =
            Self { width, shape_name, labels: vec![], starts: vec![0], entries: vec![] };
        for row in rows {
            matrix.add_row(&row.text).map_err(|error| row.blame(error))?;
        }
        Ok(matrix)
    }

    fn add_row(&mut self, row: &str) -> Result<()> {
        let (mut fields, start) = (row.split_ascii_whitespace(), self.entries.len());
        let label = number(fields.next().unwrap_or(row), DType::F32);
        self.labels.push(label.map_err(|error| error.within("the label"))?);
        for field in fields.skip_while(|field| field.starts_with("qid:")) {
            let (index, value) = plain_pair(field).map_or_else(|| pair(field), Ok)?;
            ensure!(
                index < self.width as u64,
                "index {index} is past the {} of ({},); indices count from 0",
                self.shape_name,
                self.width
            );
            self.entries.push((index as i64, value));
        }
        let entries = &mut self.entries[start..];
        entries.sort_unstable_by_key(|&(index, _)| index);
        if let Some(pair) = entries.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            bail!("index {} occurs twice", pair[0].0);
        }
        self.starts.push(self.entries.len() as i64);
        Ok(())
    }

    fn to_array(&self) -> Result<Array> {
        let (columns, values): (Vec<i64>, Vec<f32>) = self.entries.iter().copied().unzip();
        let spec = Spec::new(&[self.labels.len(), self.width], DType::F32);
        let array = Array::allocate_sparse(&spec, StorageKind::CSR, Device::CPU)?;
        array.set_parts(Parts::Csr {
            values: Array::from_slice(&[values.len()], &values)?,
            starts: Array::from_slice(&[self.starts.len()], &self.starts)?,
            columns: Array::from_slice(&[columns.len()], &columns)?,
        })?;
        Ok(array)
    }
}
