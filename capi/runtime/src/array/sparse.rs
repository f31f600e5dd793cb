//! Sparse arrays. Each has a shape and a type like any array, but no bytes: its elements are in
//! dense parts, which belong to it alone and are in host memory.

use std::sync::Arc;

use parking_lot::Mutex;
use remx_abi::{
    DType, Device, DeviceKind, Error, Result, Spec, StorageKind, Tuple, bail, ensure, error,
};
use smallvec::SmallVec;

use super::sparse_format::{check_indices, check_sizes, merged, sorted};
use super::{Array, Claims, DeferredError, Storage, checked_bytes};
use crate::device::{Memory, check_device};

pub(crate) struct Sparse {
    kind: StorageKind,
    contents: Mutex<Contents>,
}

struct Contents {
    /// The values, and then MXNet's auxiliary arrays in their order.
    parts: Vec<Array>,
    /// The same, or copies if the indices are not in order. Frontends set one part at a time, so
    /// this waits until they are first used.
    ordered: Option<Vec<Array>>,
}

fn empty_parts(spec: &Spec, kind: StorageKind, device: Device) -> Result<Vec<Array>> {
    let device = if device.kind == DeviceKind::GPU { Device::CPU } else { device };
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

impl Array {
    /// A dense array has arbitrary contents, and a sparse one stores nothing.
    pub fn with_storage(spec: &Spec, kind: StorageKind, device: Device) -> Result<Self> {
        if matches!(kind, StorageKind::DENSE | StorageKind::UNKNOWN) {
            return Self::for_spec(spec, device);
        }
        check_device(device)?;
        checked_bytes(spec.shape(), spec.dtype())?;
        let contents = Contents { parts: empty_parts(spec, kind, device)?, ordered: None };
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

    fn malformed(&self, error: Error) -> Error {
        error.within(format_args!("the {} array is malformed", self.storage_kind()))
    }

    /// Whether its parts fit together. Only a `full` check reads the indices, which must rise.
    pub fn check_format(&self, full: bool) -> Result<()> {
        let parts = self.unchecked_parts()?;
        check_sizes(self.shape(), &parts)
            .and_then(|()| if full { check_indices(self.shape(), &parts) } else { Ok(()) })
            .map_err(|error| self.malformed(error))
    }

    /// Its parts for a kernel: with indices that rise and are in range.
    pub fn ordered_parts(&self) -> Result<Vec<Array>> {
        let contents = self.contents()?;
        let order = |_: &[u8]| {
            let Contents { parts, ordered } = &mut *contents.lock();
            if let Some(known) = ordered {
                return Ok(known.clone());
            }
            check_sizes(self.shape(), parts)?;
            let mut parts = parts.clone();
            if check_indices(self.shape(), &parts).is_err() {
                parts = sorted(&parts)?;
                if self.storage_kind() == StorageKind::CSR {
                    parts = merged(&parts)?;
                }
                check_indices(self.shape(), &parts)?;
            }
            Ok(ordered.insert(parts).clone())
        };
        self.read(order)?.map_err(|error| self.malformed(error))
    }

    /// Makes its ordered parts its own, after a kernel that may have changed them.
    pub(crate) fn adopt_ordered_parts(&self) {
        if let Ok(contents) = self.contents() {
            let Contents { parts, ordered } = &mut *contents.lock();
            ordered.iter().for_each(|ordered| parts.clone_from(ordered));
        }
    }

    fn own_part(&self, index: usize, part: Array) -> Result<Array> {
        let needed = if index == 0 { self.dtype } else { DType::I64 };
        ensure!(
            part.dtype == needed,
            "part {index} of the sparse array must be {needed}, not {}",
            part.dtype
        );
        let part = part.dense()?;
        if part.is_on_gpu() {
            return part.duplicate_on(Device::CPU);
        }
        if part.is_sole_owner() && part.fills_storage() { Ok(part) } else { part.duplicate() }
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
            places.clone_from_slice(&parts);
            contents.ordered = None;
            drop(contents);
            if let Some(failure) = parts.iter().find_map(DeferredError::of) {
                self.discard_contents();
                // SAFETY: `write` holds it.
                unsafe { failure.attach_to(self) };
            }
            Ok(())
        })
    }

    /// Makes it all zeros.
    pub fn clear(&self) -> Result<()> {
        if self.is_sparse() {
            return self
                .set_parts(0, empty_parts(&self.spec(), self.storage_kind(), self.device())?);
        }
        self.zero_bytes()
    }

    /// Makes it store nothing, or keeps its parts if there is no memory for that.
    pub(super) fn drop_parts(&self) {
        let empty = empty_parts(&self.spec(), self.storage_kind(), self.device());
        if let (Ok(contents), Ok(parts)) = (self.contents(), empty) {
            *contents.lock() = Contents { parts, ordered: None };
        }
    }

    /// Copies the parts, or a deferred error, into an array of the same storage kind.
    pub(super) fn copy_parts(&self, to: &Self) -> Result<()> {
        let _held = Claims::new([(self, false)]).hold();
        self.copy_parts_unheld(to)
    }

    pub(super) fn copy_parts_unheld(&self, to: &Self) -> Result<()> {
        if let Some(failure) = DeferredError::of(self) {
            failure.pass_to(to);
            return Ok(());
        }
        let parts = self.contents()?.lock().parts.clone();
        to.set_parts(0, parts)
    }
}
