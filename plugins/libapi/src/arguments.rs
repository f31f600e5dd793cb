//! Strings, shapes and tensors, laid out as the parallel C arrays that the entry points take.

use std::ffi::{CStr, CString, c_int, c_uint};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering};

use remx_sdk::arrays::Array;
use remx_sdk::sparse::Parts;
use remx_sdk::{DType, Device, Result, StorageKind, ensure, error};

use crate::entry_points::{Object, Text};
use crate::sparse::{Indices, NO_INDICES, addresses};

/// As in MXNet, a library knows every CPU context as the first.
pub fn context(gpu: Option<Device>) -> (&'static CStr, c_int) {
    gpu.map_or((c"cpu", 0), |gpu| (c"gpu", gpu.id))
}

pub fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| error!("{text:?} has a null character"))
}

/// Whether `lib_api.h` has this type. It numbers its types as MXNet does.
pub fn is_supported(dtype: DType) -> bool {
    (DType::F32.0..=DType::I64.0).contains(&dtype.0)
}

#[derive(Default)]
pub struct Strings {
    owned: Vec<CString>,
    pointers: Vec<Text>,
}

// SAFETY: the pointers lead into `owned`, which is only read.
unsafe impl Send for Strings {}
// SAFETY: as above.
unsafe impl Sync for Strings {}

impl Strings {
    fn push(&mut self, text: &str) -> Result<()> {
        self.owned.push(c_string(text)?);
        self.pointers.extend(self.owned.last().map(|string| string.as_ptr()));
        Ok(())
    }

    pub fn as_ptr(&self) -> *const Text {
        self.pointers.as_ptr()
    }
}

/// Attributes or options.
#[derive(Default)]
pub struct Pairs {
    pub keys: Strings,
    pub values: Strings,
    pub count: c_int,
}

impl Pairs {
    pub fn new<'a>(pairs: impl IntoIterator<Item = &'a (String, String)>) -> Result<Self> {
        let mut list = Self::default();
        for (key, value) in pairs {
            list.keys.push(key)?;
            list.values.push(value)?;
            list.count += 1;
        }
        Ok(list)
    }
}

/// Shapes whose dimensions are of type `T`.
#[derive(Default)]
pub struct ShapeList<T> {
    owned: Vec<Vec<T>>,
    pub dims: Vec<*const T>,
    pub ranks: Vec<c_int>,
}

impl<T: TryFrom<usize>> ShapeList<T> {
    fn push(&mut self, shape: &[usize]) -> Result<()> {
        let dims: Option<Vec<T>> = shape.iter().map(|&dim| dim.try_into().ok()).collect();
        self.owned.push(dims.ok_or_else(|| error!("shape {shape:?} is too large for lib_api.h"))?);
        self.dims.extend(self.owned.last().map(Vec::as_ptr));
        self.ranks.push(shape.len() as c_int);
        Ok(())
    }

    pub fn count(&self) -> c_int {
        self.ranks.len() as c_int
    }
}

impl ShapeList<c_uint> {
    pub fn new<'a>(shapes: impl IntoIterator<Item = &'a [usize]>) -> Result<Self> {
        let mut list = Self::default();
        shapes.into_iter().try_for_each(|shape| list.push(shape))?;
        Ok(list)
    }
}

/// Tensors on one device. They own only the parts of sparse ones, and copies.
#[derive(Default)]
pub struct Tensors {
    pub names: Strings,
    pub shapes: ShapeList<i64>,
    pub data: Vec<Object>,
    pub dtypes: Vec<c_int>,
    pub versions: Vec<usize>,
    pub devices: Vec<Text>,
    pub device_ids: Vec<c_int>,
    pub storage_types: Vec<c_int>,
    /// `indices` and `indptr`.
    pub indices: [Vec<Object>; 2],
    pub index_counts: [Vec<i64>; 2],
    gpu: Option<Device>,
    parts: Vec<Parts>,
    copies: Vec<Array>,
}

impl Tensors {
    pub fn on(gpu: Option<Device>) -> Self {
        Self { gpu, ..Self::default() }
    }

    /// Leaves out the arrays that a pass cannot be shown: sparse ones, and those of other types.
    pub fn named(arrays: &[(String, Array)]) -> Result<Self> {
        let mut tensors = Self::default();
        for (name, array) in arrays {
            let spec = array.spec()?;
            if is_supported(spec.dtype()) && !array.storage()?.is_sparse() {
                tensors.names.push(name)?;
                let array = array.on_cpu()?;
                tensors.push(array.address_mut()?.cast(), spec.shape(), spec.dtype())?;
                tensors.copies.push(array);
            }
        }
        Ok(tensors)
    }

    pub fn push(&mut self, data: Object, shape: &[usize], dtype: DType) -> Result<()> {
        self.push_stored(StorageKind::DENSE, (data, [NO_INDICES; 2]), shape, dtype)
    }

    /// An output has no parts until the library calls `alloc_sparse`.
    pub fn push_sparse(&mut self, array: &Array, is_output: bool) -> Result<()> {
        let (spec, parts) = (array.spec()?, (!is_output).then(|| array.parts()).transpose()?);
        let places = parts.as_ref().map_or(Ok((null_mut(), [NO_INDICES; 2])), addresses)?;
        self.parts.extend(parts);
        self.push_stored(array.storage()?, places, spec.shape(), spec.dtype())
    }

    fn push_stored(
        &mut self,
        storage: StorageKind,
        (data, lists): (Object, [Indices; 2]),
        shape: &[usize],
        dtype: DType,
    ) -> Result<()> {
        // A library may reuse what it derived from a tensor whose version is unchanged. Plugins
        // are not told of changes, so no version is given twice.
        static VERSION: AtomicUsize = AtomicUsize::new(1);
        ensure!(is_supported(dtype), "lib_api.h has no type {dtype}; cast the array first");
        self.shapes.push(shape)?;
        self.data.push(data);
        self.dtypes.push(dtype.0);
        self.versions.push(VERSION.fetch_add(1, Ordering::Relaxed));
        let (kind, id) = context(self.gpu);
        self.devices.push(kind.as_ptr());
        self.device_ids.push(id);
        self.storage_types.push(storage.0);
        for (list, (indices, count)) in lists.into_iter().enumerate() {
            self.indices[list].push(indices);
            self.index_counts[list].push(count);
        }
        Ok(())
    }
}

/// Calls an entry point with the model's arguments and states in the middle.
macro_rules! call_with_arrays {
    ($function:expr, [$($first:expr),*], [$($arrays:expr),*], [$($last:expr),*]) => {
        $function(
            $($first,)*
            $(
                $arrays.names.as_ptr(), $arrays.shapes.count(), $arrays.data.as_ptr(),
                $arrays.shapes.dims.as_ptr(), $arrays.shapes.ranks.as_ptr(),
                $arrays.dtypes.as_ptr(), $arrays.versions.as_ptr(),
                $arrays.devices.as_ptr(), $arrays.device_ids.as_ptr(),
            )*
            $($last,)*
        )
    };
}
pub(crate) use call_with_arrays;
