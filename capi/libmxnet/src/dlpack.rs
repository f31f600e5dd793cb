//! Arrays as DLPack tensors, and the reverse. Neither way copies.

use std::ffi::{c_int, c_void};

use remx_abi::{DType, Device, DeviceKind, Result, Tuple, bail, ensure, error};
use remx_runtime::array::{Array, foreign};
use remx_runtime::autograd::NdArray;
use remx_runtime::host::is_shutting_down;

use crate::contents::read_shape;
use crate::ffi::{Handle, List, New, Out, status};
use crate::library::with_plugins;

type DLManagedTensorHandle = *mut c_void;

/// DLPack's device types.
const CPU: c_int = 1;
const CUDA: c_int = 2;
const CPU_PINNED: c_int = 3;

/// `DLDataType`.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq)]
struct ElementType {
    code: u8,
    bits: u8,
    lanes: u16,
}

/// Each type's code and bits. An unversioned tensor gets a type's first entry.
const TYPES: [(DType, u8, u8); 10] = [
    (DType::I8, 0, 8),
    (DType::I32, 0, 32),
    (DType::I64, 0, 64),
    (DType::U8, 1, 8),
    (DType::F16, 2, 16),
    (DType::F32, 2, 32),
    (DType::F64, 2, 64),
    (DType::BF16, 4, 16),
    // MXNet's spelling, and the one that DLPack has since chosen.
    (DType::BOOL, 1, 1),
    (DType::BOOL, 6, 8),
];

/// `DLTensor`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Tensor {
    data: *mut u8,
    device_kind: c_int,
    device_id: c_int,
    rank: c_int,
    element: ElementType,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// `DLManagedTensor`, from before it had a version.
#[repr(C)]
#[derive(Clone, Copy)]
struct Unversioned {
    tensor: Tensor,
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
}

/// `DLManagedTensorVersioned`. Another major version may differ after the deleter.
#[repr(C)]
struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
    flags: u64,
    tensor: Tensor,
}

const VERSION: [u32; 2] = [1, 0];
const READ_ONLY: u64 = 1;
const IS_COPIED: u64 = 2;

/// What keeps an exported tensor valid. One of its two forms is handed out.
struct Export {
    unversioned: Unversioned,
    versioned: Versioned,
    _dims: Vec<i64>,
    array: Array,
}

unsafe extern "C" fn delete_unversioned(managed: *mut Unversioned) {
    // SAFETY: this is the deleter of tensors whose context is their boxed `Export`.
    drop(unsafe { Box::from_raw((*managed).context.cast::<Export>()) });
}

unsafe extern "C" fn delete_versioned(managed: *mut Versioned) {
    // SAFETY: as above.
    drop(unsafe { Box::from_raw((*managed).context.cast::<Export>()) });
}

fn export(array: &NdArray, flags: u64) -> Result<(*mut Unversioned, *mut Versioned)> {
    let array = array.array()?.dense()?;
    let mut spellings = TYPES.into_iter().filter(|&(dtype, ..)| dtype == array.dtype());
    let mxnet = spellings.next().ok_or_else(|| error!("DLPack has no type {}", array.dtype()))?;
    let standard = spellings.next().unwrap_or(mxnet);
    let element = |(_, code, bits)| ElementType { code, bits, lanes: 1 };
    array.wait()?;
    let rank = array.shape().len();
    // The shape, and then the strides.
    let mut dims: Vec<i64> = array.shape().iter().map(|&dim| dim as i64).collect();
    dims.extend((1..=rank).map(|axis| array.shape()[axis..].iter().product::<usize>() as i64));
    let tensor = Tensor {
        data: array.expose(),
        device_kind: if array.is_on_gpu() { CUDA } else { CPU },
        device_id: array.device().id,
        rank: rank as c_int,
        element: element(mxnet),
        shape: dims.as_ptr(),
        strides: std::ptr::null(),
        byte_offset: 0,
    };
    let context = std::ptr::null_mut();
    let export = Box::into_raw(Box::new(Export {
        unversioned: Unversioned { tensor, context, deleter: Some(delete_unversioned) },
        versioned: Versioned {
            version: VERSION,
            context,
            deleter: Some(delete_versioned),
            flags,
            tensor: Tensor {
                // The standard knows one CPU.
                device_id: if array.is_on_gpu() { tensor.device_id } else { 0 },
                element: element(standard),
                strides: dims[rank..].as_ptr(),
                ..tensor
            },
        },
        _dims: dims,
        array,
    }));
    // SAFETY: the box lives until a deleter is called.
    unsafe {
        ((*export).unversioned.context, (*export).versioned.context) =
            (export.cast(), export.cast());
        Ok((&raw mut (*export).unversioned, &raw mut (*export).versioned))
    }
}

/// Another library's tensor, which it gets back when this is dropped.
enum Import {
    InPlace(*mut Unversioned),
    /// The caller's struct lived only for the call.
    Copied(Unversioned),
    Versioned(*mut Versioned),
}

// SAFETY: a DLPack deleter may be called on any thread.
unsafe impl Send for Import {}
// SAFETY: nothing but `drop` uses it.
unsafe impl Sync for Import {}

impl Drop for Import {
    fn drop(&mut self) {
        // The deleter may be the code of a frontend that is exiting.
        if is_shutting_down() {
            return;
        }
        // SAFETY: the tensor is valid until its deleter is called, which happens once.
        unsafe {
            match *self {
                Self::InPlace(managed) => (*managed).deleter.map(|delete| delete(managed)),
                Self::Copied(ref mut managed) => managed.deleter.map(|delete| delete(managed)),
                Self::Versioned(managed) => (*managed).deleter.map(|delete| delete(managed)),
            }
        };
    }
}

impl Tensor {
    fn dtype(&self) -> Result<DType> {
        let ElementType { code, bits, lanes } = self.element;
        match TYPES.into_iter().find(|known| (known.1, known.2, 1) == (code, bits, lanes)) {
            Some((dtype, ..)) => Ok(dtype),
            None => bail!("no array has its type: code {code}, {bits} bits, {lanes} lanes"),
        }
    }

    /// # Safety
    /// Its shape, and its strides unless they are null, must have `rank` items.
    unsafe fn row_major_shape(&self) -> Result<Vec<usize>> {
        // SAFETY: the caller's promise.
        let (shape, strides) = unsafe { (List::new(self.shape), List::new(self.strides)) };
        let shape = read_shape(shape.get(self.rank)?)?;
        if !strides.is_null() && !shape.contains(&0) {
            let (strides, mut expected) = (strides.get(self.rank)?, 1i64);
            for (&dim, &stride) in shape.iter().zip(strides).rev() {
                let is_dense = dim == 1 || stride == expected;
                ensure!(is_dense, "its strides {} are not row-major", Tuple(strides));
                expected = expected.saturating_mul(dim as i64);
            }
        }
        Ok(shape)
    }
}

/// `own` is the context of a tensor that has one of our deleters.
///
/// # Safety
/// The tensor must be valid until the result of `owner` is dropped.
unsafe fn import(
    tensor: Tensor,
    own: Option<*mut c_void>,
    owner: impl FnOnce() -> Import,
) -> Result<Array> {
    let kind = tensor.device_kind;
    let kind = match kind {
        CPU | CPU_PINNED => DeviceKind::CPU,
        CUDA => DeviceKind::GPU,
        _ => bail!("its device type is {kind}, which is neither a CPU nor a CUDA GPU"),
    };
    // SAFETY: the caller's promise.
    let (dtype, shape) = (tensor.dtype()?, unsafe { tensor.row_major_shape() }?);
    let start = tensor.data.wrapping_add(tensor.byte_offset as usize);
    // One of our own comes back as its array, so that the engine sees that they overlap.
    if let Some(context) = own {
        // SAFETY: our deleters go with that context.
        let array = unsafe { &*context.cast::<Export>() }.array.clone();
        if (array.data(), array.shape(), array.dtype()) == (start, &shape, dtype) {
            drop(owner());
            return Ok(array);
        }
    }
    let device = Device { kind, id: tensor.device_id };
    // SAFETY: the tensor's memory lives until its deleter is called.
    unsafe { foreign::borrow(start, &shape, dtype, device, || Box::new(owner())) }
}

/// # Safety
/// The tensor must be valid, and the caller's to give away.
unsafe fn import_unversioned(given: *mut Unversioned, is_transient: bool) -> Result<Array> {
    // SAFETY: the caller's promise.
    let managed = *unsafe { given.as_ref() }.ok_or_else(|| error!("it is null"))?;
    let ours: unsafe extern "C" fn(_) = delete_unversioned;
    let is_own = managed.deleter.is_some_and(|deleter| std::ptr::fn_addr_eq(deleter, ours));
    let owner = || if is_transient { Import::Copied(managed) } else { Import::InPlace(given) };
    // SAFETY: as above.
    unsafe { import(managed.tensor, is_own.then_some(managed.context), owner) }
}

/// # Safety
/// As for `import_unversioned`.
unsafe fn import_versioned(given: *mut Versioned) -> Result<Array> {
    ensure!(!given.is_null(), "it is null");
    // SAFETY: the caller's promise. Every version starts with its number.
    let [major, minor] = unsafe { (*given).version };
    ensure!(major == VERSION[0], "its version is {major}.{minor}, not {}.x", VERSION[0]);
    // SAFETY: as above, and the layout is known.
    let Versioned { context, deleter, flags, tensor, .. } = unsafe { given.read() };
    ensure!(flags & READ_ONLY == 0, "it is read-only");
    let ours: unsafe extern "C" fn(_) = delete_versioned;
    let is_own = deleter.is_some_and(|deleter| std::ptr::fn_addr_eq(deleter, ours));
    // SAFETY: the caller's promise.
    unsafe { import(tensor, is_own.then_some(context), || Import::Versioned(given)) }
}

fn hand_imported(out: &New<NdArray>, import: impl FnOnce() -> Result<Array>) -> c_int {
    with_plugins(|| {
        out.hand_optional(None)?;
        out.hand(import().map_err(|error| error.within("cannot use the DLPack tensor"))?.into())
    })
}

/// The tensor keeps the array's memory alive until its deleter is called.
#[unsafe(no_mangle)]
extern "C" fn MXNDArrayToDLPack(array: Handle<NdArray>, out: Out<DLManagedTensorHandle>) -> c_int {
    status(|| {
        out.set(std::ptr::null_mut())?;
        out.set(export(array.get()?, 0)?.0.cast())
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayFromDLPack(tensor: DLManagedTensorHandle, out: New<NdArray>) -> c_int {
    MXNDArrayFromDLPackEx(tensor, false, out)
}

/// On success the array owns the tensor, which must be row-major. The struct of a transient
/// tensor need not outlive the call.
#[unsafe(no_mangle)]
extern "C" fn MXNDArrayFromDLPackEx(
    tensor: DLManagedTensorHandle,
    is_transient: bool,
    out: New<NdArray>,
) -> c_int {
    // SAFETY: the caller gives a tensor away.
    hand_imported(&out, || unsafe { import_unversioned(tensor.cast(), is_transient) })
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayCallDLPackDeleter(tensor: DLManagedTensorHandle) -> c_int {
    status(|| {
        // Python calls this for a tensor that nothing has taken.
        drop((!tensor.is_null()).then(|| Import::InPlace(tensor.cast())));
        Ok(())
    })
}

/// As `MXNDArrayToDLPack`, for a `DLManagedTensorVersioned`. `is_copy` tells the consumer that
/// nothing else has the array.
#[unsafe(no_mangle)]
extern "C" fn RemxNDArrayToDLPackVersioned(
    array: Handle<NdArray>,
    is_copy: bool,
    out: Out<*mut c_void>,
) -> c_int {
    status(|| {
        out.set(std::ptr::null_mut())?;
        out.set(export(array.get()?, if is_copy { IS_COPIED } else { 0 })?.1.cast())
    })
}

/// On success the array owns the `DLManagedTensorVersioned`, which must be row-major and writable.
#[unsafe(no_mangle)]
extern "C" fn RemxNDArrayFromDLPackVersioned(tensor: *mut c_void, out: New<NdArray>) -> c_int {
    // SAFETY: the caller gives a tensor away.
    hand_imported(&out, || unsafe { import_versioned(tensor.cast()) })
}

/// Gives back a `DLManagedTensorVersioned` that nothing has taken.
#[unsafe(no_mangle)]
extern "C" fn RemxCallDLPackVersionedDeleter(tensor: *mut c_void) -> c_int {
    status(|| {
        drop((!tensor.is_null()).then(|| Import::Versioned(tensor.cast())));
        Ok(())
    })
}
