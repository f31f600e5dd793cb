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

/// Each type's code and bits. The first entry of a type is the one that is written.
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

/// `DLManagedTensor`, from before it had a version.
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
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Tensor)>,
}

/// What keeps an exported tensor valid.
struct Export {
    tensor: Tensor,
    _shape: Vec<i64>,
    array: Array,
}

unsafe extern "C" fn delete_export(tensor: *mut Tensor) {
    // SAFETY: this is the deleter of tensors whose context is their boxed `Export`.
    drop(unsafe { Box::from_raw((*tensor).context.cast::<Export>()) });
}

fn export(array: Array) -> Result<*mut Tensor> {
    let found = TYPES.into_iter().find(|&(dtype, ..)| dtype == array.dtype());
    let (_, code, bits) = found.ok_or_else(|| error!("DLPack has no type {}", array.dtype()))?;
    array.wait()?;
    let shape: Vec<i64> = array.shape().iter().map(|&dim| dim as i64).collect();
    let tensor = Tensor {
        data: array.expose(),
        device_kind: if array.is_on_gpu() { CUDA } else { CPU },
        device_id: array.device().id,
        rank: shape.len() as c_int,
        element: ElementType { code, bits, lanes: 1 },
        shape: shape.as_ptr(),
        strides: std::ptr::null(),
        byte_offset: 0,
        context: std::ptr::null_mut(),
        deleter: Some(delete_export),
    };
    let export = Box::into_raw(Box::new(Export { tensor, _shape: shape, array }));
    // SAFETY: the box lives until the deleter is called.
    unsafe {
        (*export).tensor.context = export.cast();
        Ok(&raw mut (*export).tensor)
    }
}

/// Another library's tensor, which it gets back when this is dropped.
enum Import {
    InPlace(*mut Tensor),
    /// The caller's struct lived only for the call.
    Copied(Tensor),
}

// SAFETY: a DLPack deleter may be called on any thread.
unsafe impl Send for Import {}
// SAFETY: nothing but `drop` uses it.
unsafe impl Sync for Import {}

impl Drop for Import {
    fn drop(&mut self) {
        let tensor = match self {
            Self::InPlace(tensor) => *tensor,
            Self::Copied(tensor) => tensor,
        };
        // The deleter may be the code of a frontend that is exiting.
        if !is_shutting_down() {
            // SAFETY: the tensor is valid until its deleter is called, which happens once.
            unsafe { (*tensor).deleter.into_iter().for_each(|delete| delete(tensor)) };
        }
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

/// # Safety
/// The tensor must be valid, and the caller's to give away.
unsafe fn import(given: *mut Tensor, is_transient: bool) -> Result<Array> {
    // SAFETY: the caller's promise, here and below.
    let tensor = *unsafe { given.as_ref() }.ok_or_else(|| error!("it is null"))?;
    let kind = tensor.device_kind;
    let kind = match kind {
        CPU | CPU_PINNED => DeviceKind::CPU,
        CUDA => DeviceKind::GPU,
        _ => bail!("its device type is {kind}, which is neither a CPU nor a CUDA GPU"),
    };
    // SAFETY: as above.
    let (dtype, shape) = (tensor.dtype()?, unsafe { tensor.row_major_shape() }?);
    let start = tensor.data.wrapping_add(tensor.byte_offset as usize);
    let owner = || if is_transient { Import::Copied(tensor) } else { Import::InPlace(given) };
    // One of our own comes back as its array, so that the engine sees that they overlap.
    let own: unsafe extern "C" fn(*mut Tensor) = delete_export;
    if tensor.deleter.is_some_and(|deleter| std::ptr::fn_addr_eq(deleter, own)) {
        // SAFETY: that deleter goes with that context.
        let array = unsafe { &*tensor.context.cast::<Export>() }.array.clone();
        if (array.data(), array.shape(), array.dtype()) == (start, &shape, dtype) {
            drop(owner());
            return Ok(array);
        }
    }
    let device = Device { kind, id: tensor.device_id };
    // SAFETY: the tensor's memory lives until its deleter is called.
    unsafe { foreign::borrow(start, &shape, dtype, device, || Box::new(owner())) }
}

/// The tensor keeps the array's memory alive until its deleter is called.
#[unsafe(no_mangle)]
extern "C" fn MXNDArrayToDLPack(array: Handle<NdArray>, out: Out<DLManagedTensorHandle>) -> c_int {
    status(|| {
        out.set(std::ptr::null_mut())?;
        out.set(export(array.get()?.array()?.dense()?)?.cast())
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
    with_plugins(|| {
        out.hand_optional(None)?;
        // SAFETY: the caller gives a tensor away.
        let array = unsafe { import(tensor.cast(), is_transient) };
        out.hand(array.map_err(|error| error.within("cannot use the DLPack tensor"))?.into())
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayCallDLPackDeleter(tensor: DLManagedTensorHandle) -> c_int {
    status(|| {
        // Python calls this for a tensor that nothing has taken.
        drop((!tensor.is_null()).then(|| Import::InPlace(tensor.cast())));
        Ok(())
    })
}
