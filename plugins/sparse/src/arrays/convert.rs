//! Arrays of any storage, and the conversions between them.

use remx_sdk::arrays::Array;
use remx_sdk::prelude::*;
use remx_sdk::{Port, StorageKind};

use super::{CSR, DENSE, Dense, Indices, Sparse, keys};

pub enum Operand {
    Dense(Dense),
    Sparse(Sparse),
}

impl Operand {
    pub fn of(call: &Call, port: Port) -> Result<Self> {
        let array = call.array(port)?;
        match call.is_sparse(port) {
            true => Sparse::new(&array).map(Self::Sparse),
            false => Dense::new(array).map(Self::Dense),
        }
    }

    pub fn inputs(call: &Call) -> Result<Vec<Self>> {
        (0..call.input_count()).map(|index| Self::of(call, In(index))).collect()
    }

    pub fn sparse(&self) -> Option<&Sparse> {
        match self {
            Self::Dense(_) => None,
            Self::Sparse(sparse) => Some(sparse),
        }
    }

    /// No copy is made of a row-sparse array that has all of its rows.
    pub fn dense(&self) -> Result<Dense> {
        match self {
            Self::Dense(dense) => dense.alias(),
            Self::Sparse(sparse) if sparse.has_all_rows() => sparse.values.alias(),
            Self::Sparse(sparse) => {
                let mut out = Dense::allocate(&sparse.shape, sparse.values.dtype())?;
                self.write_dense(&mut out).map(|()| out)
            }
        }
    }

    pub fn write_dense(&self, out: &mut Dense) -> Result<()> {
        match self {
            Self::Dense(dense) => dense.copy_to(out),
            Self::Sparse(sparse) if sparse.has_all_rows() => sparse.values.copy_to(out),
            Self::Sparse(sparse) => {
                out.clear();
                let values = sparse.values.cast(out.dtype())?;
                out.by_key(sparse.kind())?.scatter(&sparse.keys()?, &values);
                Ok(())
            }
        }
    }

    /// Writes it to an array of its shape, in that one's type and storage.
    pub fn deliver(self, out: &Array) -> Result<()> {
        let (kind, dtype) = (out.storage()?, out.spec()?.dtype());
        let mut sparse = match self {
            _ if kind == DENSE => return self.write_dense(&mut Dense::new(out.alias()?)?),
            Self::Dense(dense) => {
                let rows = dense.cast(dtype)?.by_key(kind)?;
                let keys = rows.nonzero_rows();
                Sparse::from_keys(kind, dense.shape(), &keys, rows.gather(&keys)?)?
            }
            Self::Sparse(sparse) if sparse.kind() == kind => sparse,
            Self::Sparse(rows) if kind == CSR => rows_to_csr(&rows)?,
            Self::Sparse(csr) => csr_to_rows(&csr)?,
        };
        sparse.values = sparse.values.cast(dtype)?;
        sparse.store(out)
    }
}

impl Dense {
    /// An operand, or a dense copy of it.
    pub fn of(call: &Call, port: Port) -> Result<Self> {
        Operand::of(call, port)?.dense()
    }

    /// A view that has one row for each key of this storage.
    pub fn by_key(&self, kind: StorageKind) -> Result<Self> {
        if kind == CSR { self.flat() } else { self.alias() }
    }
}

fn rows_to_csr(from: &Sparse) -> Result<Sparse> {
    let (elements, width) = (from.values.flat()?, from.shape[1] as i64);
    let kept = elements.nonzero_rows();
    let key =
        |position: &i64| from.indices()[(position / width) as usize] * width + position % width;
    let keys: Vec<i64> = scratch::collect(kept.iter().map(key));
    Sparse::from_keys(CSR, &from.shape, &keys, elements.gather(&kept)?)
}

fn csr_to_rows(from: &Sparse) -> Result<Sparse> {
    let (mut rows, mut places, width) =
        (Vec::new(), scratch::copy_of(from.indices()), from.shape[1]);
    for (row, range) in (0..).zip(keys::ranges(from.starts())).filter(|row| !row.1.is_empty()) {
        places[range].iter_mut().for_each(|place| *place += (rows.len() * width) as i64);
        scratch::push(&mut rows, row);
    }
    let values = Dense::zeros(&[rows.len(), width], from.values.dtype())?;
    values.flat()?.scatter(&places, &from.values);
    Ok(Sparse::row_sparse(&from.shape, values, Indices::copy_of(&rows)?))
}
