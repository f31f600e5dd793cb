//! Sparse arrays. Each has a shape and a type like any array, but no bytes: its elements are in
//! dense parts, which belong to it alone.

use std::sync::Arc;

use parking_lot::Mutex;
use remx_abi::{DType, Device, Result, Spec, StorageKind, Tuple, bail, ensure, error};
use smallvec::SmallVec;

use super::memory::Memory;
use super::{Array, Storage, check_device, checked_bytes};
use crate::engine::{self, Failure};

pub(crate) struct Sparse {
    kind: StorageKind,
    contents: Mutex<Contents>,
}

struct Contents {
    /// The values, and then MXNet's auxiliary arrays in their order.
    parts: Vec<Array>,
    /// Frontends set one part at a time, so the parts are checked when they are first used.
    is_checked: bool,
}

fn empty_parts(spec: &Spec, kind: StorageKind, device: Device) -> Result<Vec<Array>> {
    let indices = |length| Array::zeros(&Spec::new(&[length], DType::I64), device);
    let values = |shape: &[usize]| Array::allocate(shape, spec.dtype(), device);
    match (kind, spec.shape()) {
        (StorageKind::ROW_SPARSE, [_, row @ ..]) => {
            Ok(vec![values(&[&[0], row].concat())?, indices(0)?])
        }
        (StorageKind::CSR, &[rows, _]) => Ok(vec![values(&[0])?, indices(rows + 1)?, indices(0)?]),
        (StorageKind::ROW_SPARSE | StorageKind::CSR, shape) => {
            bail!("a {kind} array cannot have shape {}", Tuple(shape))
        }
        (StorageKind(code), _) => bail!("{code} is not the code of a storage type"),
    }
}

fn with_indices<R>(part: &Array, action: impl FnOnce(&[i64]) -> R) -> Result<R> {
    part.read(|bytes| action(if bytes.is_empty() { &[] } else { bytemuck::cast_slice(bytes) }))
}

fn check_rising(indices: &[i64], limit: usize, what: &str) -> Result<()> {
    if let Some(pair) = indices.windows(2).find(|pair| pair[0] >= pair[1]) {
        bail!("its {what} indices must rise, but {} follows {}", pair[1], pair[0]);
    }
    for &index in [indices.first(), indices.last()].into_iter().flatten() {
        ensure!(
            (0..limit as i64).contains(&index),
            "it has the {what} index {index}, but {limit} {what}s"
        );
    }
    Ok(())
}

fn check_sizes(shape: &[usize], parts: &[Array]) -> Result<()> {
    let (values, count) = (parts[0].shape(), parts[parts.len() - 1].size());
    ensure!(parts[1..].iter().all(|part| part.shape().len() == 1), "its indices must be vectors");
    let needed = if parts.len() == 2 { [&[count], &shape[1..]].concat() } else { vec![count] };
    ensure!(
        values == needed,
        "its data has shape {}, but its indices call for {}",
        Tuple(values),
        Tuple(&needed)
    );
    if let [_, starts, _] = parts {
        let (has, rows) = (starts.size(), shape[0]);
        ensure!(has == rows + 1, "its indptr has {has} elements for {rows} rows");
    }
    Ok(())
}

fn check_rows(starts: &[i64], columns: &[i64], width: usize) -> Result<()> {
    let count = columns.len() as i64;
    let is_whole =
        starts.is_sorted() && starts.first() == Some(&0) && starts.last() == Some(&count);
    ensure!(
        is_whole,
        "its indptr must go from 0 to {count}, the number of indices, and never fall"
    );
    starts.windows(2).enumerate().try_for_each(|(row, ends)| {
        check_rising(&columns[ends[0] as usize..ends[1] as usize], width, "column")
            .map_err(|error| error.within(format_args!("row {row}")))
    })
}

fn check_indices(shape: &[usize], parts: &[Array]) -> Result<()> {
    with_indices(&parts[1], |first| match parts.get(2) {
        None => check_rising(first, shape[0], "row"),
        Some(columns) => with_indices(columns, |columns| check_rows(first, columns, shape[1]))?,
    })?
}

impl Array {
    /// A dense array has arbitrary contents, and a sparse one stores nothing.
    pub fn with_storage(spec: &Spec, kind: StorageKind, device: Device) -> Result<Self> {
        if matches!(kind, StorageKind::DENSE | StorageKind::UNKNOWN) {
            return Self::for_spec(spec, device);
        }
        check_device(device)?;
        checked_bytes(spec.shape(), spec.dtype())?;
        let contents = Contents { parts: empty_parts(spec, kind, device)?, is_checked: true };
        let sparse = Some(Box::new(Sparse { kind, contents: contents.into() }));
        let storage = Arc::new(Storage { sparse, ..Storage::new(Memory::allocate(0)?, 0, device) });
        Ok(Self {
            storage,
            offset: 0,
            shape: SmallVec::from_slice(spec.shape()),
            dtype: spec.dtype(),
        })
    }

    pub fn storage_kind(&self) -> StorageKind {
        self.storage.sparse.as_ref().map_or(StorageKind::DENSE, |sparse| sparse.kind)
    }

    pub fn is_sparse(&self) -> bool {
        self.storage.sparse.is_some()
    }

    /// For what reads or writes elements in place.
    pub fn dense(self) -> Result<Self> {
        let kind = self.storage_kind();
        ensure!(!kind.is_sparse(), "the array is {kind}; convert it with tostype('default') first");
        Ok(self)
    }

    fn contents(&self) -> Result<&Mutex<Contents>> {
        let sparse = self.storage.sparse.as_ref();
        sparse.map(|sparse| &sparse.contents).ok_or_else(|| error!("the array is not sparse"))
    }

    /// Its parts as they are, once no writer is at work. It raises a deferred error.
    pub fn unchecked_parts(&self) -> Result<Vec<Array>> {
        let contents = self.contents()?;
        self.read(|_| contents.lock().parts.clone())
    }

    /// Its parts, if they fit together. Only a `full` check reads the indices.
    pub fn checked_parts(&self, full: bool) -> Result<Vec<Array>> {
        let contents = self.contents()?;
        let check = |_: &[u8]| {
            let Contents { parts, is_checked } = &mut *contents.lock();
            if !*is_checked {
                check_sizes(self.shape(), parts)?;
                if full {
                    check_indices(self.shape(), parts)?;
                    *is_checked = true;
                }
            }
            Ok(parts.clone())
        };
        let kind = self.storage_kind();
        self.read(check)?.map_err(|error: remx_abi::Error| {
            error.within(format_args!("the {kind} array is malformed"))
        })
    }

    fn own_part(&self, index: usize, part: Array) -> Result<Array> {
        let needed = if index == 0 { self.dtype } else { DType::I64 };
        ensure!(
            part.dtype == needed,
            "part {index} of the sparse array must be {needed}, not {}",
            part.dtype
        );
        let part = part.dense()?;
        if part.is_unique() && part.fills_storage() { Ok(part) } else { part.duplicate() }
    }

    /// Replaces the parts from number `first` on. A deferred error of theirs becomes its own.
    pub fn set_parts(&self, first: usize, parts: Vec<Array>) -> Result<()> {
        let contents = self.contents()?;
        let parts = (first..)
            .zip(parts)
            .map(|(index, part)| self.own_part(index, part))
            .collect::<Result<Vec<_>>>()?;
        self.write(|_| {
            let mut contents = contents.lock();
            let places = contents.parts.get_mut(first..first + parts.len());
            let places = places.ok_or_else(|| {
                error!("a {} array has no part {}", self.storage_kind(), first + parts.len() - 1)
            })?;
            parts.iter().filter_map(Failure::of).for_each(|failure| failure.spoil(self));
            places.clone_from_slice(&parts);
            contents.is_checked = false;
            Ok(())
        })
    }

    /// Makes it all zeros.
    pub fn clear(&self) -> Result<()> {
        if self.is_sparse() {
            return self
                .set_parts(0, empty_parts(&self.spec(), self.storage_kind(), self.device())?);
        }
        self.write(|bytes| bytes.fill(0));
        Ok(())
    }

    /// Copies the parts, and any deferred error, into an array of the same storage kind.
    pub(super) fn copy_parts(&self, to: &Self) -> Result<()> {
        let _held = engine::Claims::new([(self, false)]).hold();
        let parts = self.contents()?.lock().parts.clone();
        to.set_parts(0, parts)?;
        Failure::of(self).inspect(|failure| failure.spoil(to));
        Ok(())
    }
}
