//! Both kinds of sparse array, as values and their [keys](super::keys).

use std::ops::Range;

use remx_sdk::StorageKind;
use remx_sdk::arrays::Array;
use remx_sdk::prelude::*;
use remx_sdk::sparse::Parts;

use super::{CSR, Dense, Indices, ROW_SPARSE, keys};

pub struct Sparse {
    pub shape: Vec<usize>,
    /// One row for each key.
    pub values: Dense,
    /// The stored rows, or for CSR the column of each value.
    indices: Indices,
    /// For CSR, where each row starts.
    starts: Option<Indices>,
}

impl Sparse {
    pub(super) fn new(array: &Array) -> Result<Self> {
        let list = |part| Dense::new(part).map(Indices);
        let (values, indices, starts) = match array.parts()? {
            Parts::RowSparse { values, rows } => (values, rows, None),
            Parts::Csr { values, starts, columns } => (values, columns, Some(list(starts)?)),
        };
        let shape = array.spec()?.shape().to_vec();
        Ok(Self { shape, values: Dense::new(values)?, indices: list(indices)?, starts })
    }

    /// An input that must be stored in this way.
    pub fn input(call: &Call, index: usize, kind: StorageKind) -> Result<Self> {
        let array = call.is_sparse(In(index)).then(|| call.array(In(index))).transpose()?;
        match array {
            Some(array) if array.storage()? == kind => Self::new(&array),
            _ => bail!("input {index} must be a {kind} array"),
        }
    }

    pub fn row_sparse(shape: &[usize], values: Dense, rows: Indices) -> Self {
        Self { shape: shape.to_vec(), values, indices: rows, starts: None }
    }

    pub fn csr(shape: &[usize], values: Dense, starts: &[i64], columns: Indices) -> Result<Self> {
        let starts = Some(Indices::copy_of(starts)?);
        Ok(Self { shape: shape.to_vec(), values, indices: columns, starts })
    }

    pub fn from_keys(
        kind: StorageKind,
        shape: &[usize],
        keys: &[i64],
        values: Dense,
    ) -> Result<Self> {
        if kind == ROW_SPARSE {
            return Ok(Self::row_sparse(shape, values, Indices::copy_of(keys)?));
        }
        let (mut starts, mut indices) =
            (Indices::allocate(shape[0] + 1)?, Indices::allocate(keys.len())?);
        let (columns, width, mut next) = (&mut *indices, shape[1] as i64, 0);
        // Each turn takes the keys of the row before.
        for (row, start) in (0..).zip(&mut *starts) {
            while let Some(key) = keys.get(next).filter(|&&key| key < row * width) {
                columns[next] = key - (row - 1) * width;
                next += 1;
            }
            *start = next as i64;
        }
        Ok(Self { shape: shape.to_vec(), values, indices, starts: Some(starts) })
    }

    pub fn empty(kind: StorageKind, shape: &[usize], dtype: DType) -> Result<Self> {
        let values = Dense::allocate(&Self::values_shape(kind, shape, 0), dtype)?;
        Self::from_keys(kind, shape, &[], values)
    }

    /// A row-sparse array that stores every row of `values`.
    pub fn with_all_rows(values: Dense) -> Result<Self> {
        let shape = values.shape().to_vec();
        Ok(Self::row_sparse(&shape, values, Indices::counting(shape[0])?))
    }

    /// An array of `shape` with the same indices.
    pub fn with_values(&self, shape: &[usize], values: Dense) -> Result<Self> {
        let starts = self.starts.as_ref().map(Indices::alias).transpose()?;
        Ok(Self { shape: shape.to_vec(), values, indices: self.indices.alias()?, starts })
    }

    /// The shape of the values for `count` keys.
    pub fn values_shape(kind: StorageKind, shape: &[usize], count: usize) -> Vec<usize> {
        if kind == CSR { vec![count] } else { [&[count], &shape[1..]].concat() }
    }

    pub fn kind(&self) -> StorageKind {
        if self.starts.is_some() { CSR } else { ROW_SPARSE }
    }

    /// The number of keys.
    pub fn count(&self) -> usize {
        self.indices.len()
    }

    /// Whether its values are the whole dense array.
    pub fn has_all_rows(&self) -> bool {
        self.kind() == ROW_SPARSE && self.count() == self.shape[0]
    }

    pub fn indices(&self) -> &[i64] {
        &self.indices
    }

    pub fn starts(&self) -> &[i64] {
        self.starts.as_deref().unwrap_or_default()
    }

    /// The positions of a CSR row's values.
    pub fn row(&self, row: usize) -> Range<usize> {
        let starts = self.starts();
        starts[row] as usize..starts[row + 1] as usize
    }

    /// For each CSR value, its row times `row_step`, plus its column if `with_column`.
    pub fn offsets(&self, row_step: usize, with_column: bool) -> Result<Indices> {
        if row_step == 0 && with_column {
            return self.indices.alias();
        }
        let mut list = Indices::allocate(self.count())?;
        let (offsets, columns, mask) = (&mut *list, self.indices(), -i64::from(with_column));
        for (row, range) in keys::ranges(self.starts()).enumerate() {
            let pairs = offsets[range.clone()].iter_mut().zip(&columns[range]);
            pairs.for_each(|(offset, column)| *offset = (row * row_step) as i64 + (column & mask));
        }
        Ok(list)
    }

    pub fn keys(&self) -> Result<Indices> {
        if self.kind() == CSR { self.offsets(self.shape[1], true) } else { self.indices.alias() }
    }

    /// Where these rows, which are in range and in any order, are among the stored ones.
    pub fn find_rows(&self, rows: &[i64]) -> Result<Indices> {
        let (mut found, stored) = (Indices::copy_of(rows)?, self.indices());
        if !self.has_all_rows() {
            parallel::rows(&mut found, 1, 32, |_, row| row[0] = keys::position(row[0], stored));
        }
        Ok(found)
    }

    /// Replaces the contents of an array of its kind, shape and type.
    pub fn store(self, out: &Array) -> Result<()> {
        let (values, indices) = (self.values.array, self.indices.0.array);
        out.set_parts(match self.starts {
            Some(starts) => Parts::Csr { values, starts: starts.0.array, columns: indices },
            None => Parts::RowSparse { values, rows: indices },
        })
    }
}
