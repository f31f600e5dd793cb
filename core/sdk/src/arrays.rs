//! Whole arrays of the host, for plugins that keep them or hand them to a frontend.

use std::ffi::c_void;
use std::sync::Weak;
use std::thread::ThreadId;

use remx_abi::{
    ArrayHandle, ArraysRef, Attr, Device, DeviceKind, Error, Object, Result, Spec, Tuple, ensure,
    error,
};

use crate::Number;

use crate::host::HostTable;

pub(crate) static ARRAYS: HostTable<ArraysRef> = HostTable::new();

/// An owned handle to an array.
#[derive(Debug)]
pub struct Array(pub(crate) ArrayHandle, pub(crate) Option<Lease>);

/// Marks an operand of a running kernel. Its lock is that thread's, so another would wait for ever.
#[derive(Clone, Debug)]
pub(crate) struct Lease {
    pub thread: Weak<ThreadId>,
    pub is_exclusive: bool,
}

// SAFETY: the host orders all access to an array, from any thread.
unsafe impl Send for Array {}
// SAFETY: as above.
unsafe impl Sync for Array {}

impl Array {
    /// An array with undefined contents.
    pub fn allocate(spec: &Spec, device: Device) -> Result<Self> {
        ARRAYS.get()?.allocate()(spec, device).into_result().map(Self::own)
    }

    /// A CPU array with these values, of their type.
    pub fn from_slice<T: Number>(shape: &[usize], values: &[T]) -> Result<Self> {
        let (array, count) =
            (Self::allocate(&Spec::new(shape, T::DTYPE), Device::CPU)?, values.len());
        ensure!(array.spec()?.size() == count, "{count} values do not fill shape {}", Tuple(shape));
        // SAFETY: a number has no padding.
        unsafe {
            let bytes = std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values));
            array.write_bytes(bytes)?;
        }
        Ok(array)
    }

    /// The elements, converted.
    pub fn to_vec<T: Number>(&self) -> Result<Vec<T>> {
        let spec = self.spec()?;
        let (mut words, mut values) = (
            crate::scratch::filled(0u64, spec.bytes().div_ceil(8)),
            crate::scratch::filled(T::zero(), spec.size()),
        );
        // SAFETY: the words are aligned for, and hold, its elements.
        unsafe {
            let bytes = std::slice::from_raw_parts_mut(words.as_mut_ptr().cast(), spec.bytes());
            self.read_bytes(bytes)?;
            T::load(spec.dtype(), words.as_ptr().cast(), &mut values);
        }
        Ok(values)
    }

    /// Copies the elements of a dense array as they are.
    pub fn read_bytes(&self, bytes: &mut [u8]) -> Result<()> {
        let spec = self.spec()?;
        ensure!(spec.bytes() == bytes.len(), "{spec} does not have {} bytes", bytes.len());
        // SAFETY: `self` owns a valid handle.
        unsafe { ARRAYS.get()?.read()(self.handle_to_lock(false)?, bytes.into()) }.into()
    }

    pub(crate) fn write_bytes(&self, bytes: &[u8]) -> Result<()> {
        // SAFETY: `self` owns a valid handle.
        unsafe { ARRAYS.get()?.write()(self.handle_to_lock(true)?, bytes.into()) }.into()
    }

    /// For a handle that the host has just given away.
    pub(crate) fn own(handle: ArrayHandle) -> Self {
        Self(handle, None)
    }

    /// Its handle, for a call that will take its lock.
    pub(crate) fn handle_to_lock(&self, writes: bool) -> Result<ArrayHandle> {
        let lease = self.1.as_ref().filter(|lease| lease.is_exclusive || writes);
        let owner = lease.and_then(|lease| lease.thread.upgrade());
        let is_own = owner.is_none_or(|owner| *owner == std::thread::current().id());
        ensure!(is_own, "a parallel task cannot use an operand as an array");
        Ok(self.0)
    }

    /// A CPU array with these bytes.
    pub fn from_bytes(spec: &Spec, bytes: &[u8]) -> Result<Self> {
        ensure!(spec.bytes() == bytes.len(), "{spec} does not have {} bytes", bytes.len());
        let array = Self::allocate(spec, Device::CPU)?;
        array.write_bytes(bytes).map(|()| array)
    }

    /// Another handle to it, or a copy on the CPU if it is dense and on a GPU.
    pub fn on_cpu(&self) -> Result<Self> {
        if self.device()?.kind != DeviceKind::GPU || self.storage()?.is_sparse() {
            return self.alias();
        }
        let copy = Self::allocate(&self.spec()?, Device::CPU)?;
        invoke("_copyto", &[], &[self], &[&copy])?;
        Ok(copy)
    }

    /// The first element, to read, of an array that is new or part of a running kernel's operand.
    pub fn address(&self) -> Result<*const u8> {
        self.lent_address(false).map(<*mut u8>::cast_const)
    }

    /// As [`Array::address`], to write. Ask again after the array has been used in another way.
    pub fn address_mut(&self) -> Result<*mut u8> {
        self.lent_address(true)
    }

    fn lent_address(&self, writes: bool) -> Result<*mut u8> {
        let address = ARRAYS.get()?.address().ok_or_else(|| error!("upgrade remx"))?;
        // SAFETY: `self` owns a valid handle.
        unsafe { address(self.0, writes) }.into()
    }

    /// The first element, to keep, unless it is on a GPU. Using it is not ordered with the host's own
    /// work, and from now on the host keeps nothing that it derives from the array, such as a packing.
    pub fn data(&self) -> Result<*mut u8> {
        // SAFETY: `self` owns a valid handle.
        unsafe { ARRAYS.get()?.data()(self.0) }.into()
    }

    /// A handle that holds no array.
    pub fn none() -> Result<Self> {
        Ok(Self::own(ARRAYS.get()?.none()()))
    }

    /// # Safety
    /// The handle must be valid.
    pub(crate) unsafe fn alias_of(handle: ArrayHandle) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { ARRAYS.get()?.alias()(handle, false) }.into_result().map(Self::own)
    }

    /// As [`Array::alias_of`], at the same place on autograd's tape.
    pub(crate) unsafe fn tracked_alias_of(handle: ArrayHandle) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { ARRAYS.get()?.alias()(handle, true) }.into_result().map(Self::own)
    }

    pub(crate) fn into_handle(mut self) -> ArrayHandle {
        self.1 = None;
        std::mem::ManuallyDrop::new(self).0
    }

    /// The C API's `NDArrayHandle`, which the receiver frees.
    pub fn into_raw(self) -> *mut c_void {
        self.into_handle().0
    }

    /// Another handle to the same memory.
    pub fn alias(&self) -> Result<Self> {
        // SAFETY: `self` owns a valid handle.
        let alias = unsafe { ARRAYS.get()?.alias()(self.0, false) };
        Ok(Self(alias.into_result()?, self.1.clone()))
    }

    /// Its memory from element `skipped` on, in another shape.
    pub fn view(&self, skipped: usize, shape: &[usize]) -> Result<Self> {
        // SAFETY: `self` owns a valid handle.
        let view = unsafe { ARRAYS.get()?.view()(self.0, skipped, shape.into()) };
        Ok(Self(view.into_result()?, self.1.clone()))
    }

    pub fn spec(&self) -> Result<Spec> {
        // SAFETY: `self` owns a valid handle.
        unsafe { ARRAYS.get()?.spec()(self.0) }.into()
    }

    pub fn device(&self) -> Result<Device> {
        // SAFETY: `self` owns a valid handle.
        unsafe { ARRAYS.get()?.device()(self.0) }.into()
    }
}

impl Drop for Array {
    fn drop(&mut self) {
        if let Ok(arrays) = ARRAYS.get() {
            // SAFETY: `self` owns the handle.
            unsafe { arrays.release()(self.0) }
        }
    }
}

/// Work that goes on after the call that started it. Until it is complete, its arrays are used
/// only through [`Array::data`]: all else waits for them, and so does `waitall`.
pub struct Pending(Option<Object>);

impl Pending {
    /// Waits for the arrays. It fails if one that is read has a deferred error.
    pub fn new(read: &[&Array], written: &[&Array]) -> Result<Self> {
        let hold = ARRAYS.get()?.hold().ok_or_else(|| error!("the host cannot hold arrays"))?;
        let (read, written) = (handles(read, false)?, handles(written, true)?);
        // SAFETY: each handle belongs to a borrowed `Array`.
        let held = unsafe { hold(read[..].into(), written[..].into()) };
        Ok(Self(Some(held.into_result()?)))
    }

    /// An error is raised when a written array is read.
    pub fn complete(mut self, outcome: Result<()>) {
        self.finish(outcome.err());
    }

    fn finish(&mut self, error: Option<Error>) {
        let complete = ARRAYS.get().ok().and_then(|arrays| arrays.complete());
        if let (Some(held), Some(complete)) = (self.0.take(), complete) {
            // SAFETY: the object came from `hold`.
            unsafe { complete(held, error.into()) }
        }
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.finish(self.0.is_some().then(|| error!("a plugin abandoned its work on this array")));
    }
}

fn handles(arrays: &[&Array], writes: bool) -> Result<Vec<ArrayHandle>> {
    arrays.iter().map(|array| array.handle_to_lock(writes)).collect()
}

/// Runs an operator, unrecorded. It writes to `outputs`, or if there are none returns new arrays.
pub fn invoke(
    operator: &str,
    attrs: &[(&str, &str)],
    inputs: &[&Array],
    outputs: &[&Array],
) -> Result<Vec<Array>> {
    call(operator, attrs, [inputs, outputs], false)
}

/// As [`invoke`], but autograd sees it as a call of the user's. For packed functions.
pub fn invoke_recorded(
    operator: &str,
    attrs: &[(&str, &str)],
    inputs: &[&Array],
    outputs: &[&Array],
) -> Result<Vec<Array>> {
    call(operator, attrs, [inputs, outputs], true)
}

fn call(
    operator: &str,
    attrs: &[(&str, &str)],
    operands: [&[&Array]; 2],
    may_record: bool,
) -> Result<Vec<Array>> {
    let attrs: Vec<Attr> = attrs.iter().map(|&(key, value)| Attr::new(key, value)).collect();
    let (inputs, outputs) = (handles(operands[0], false)?, handles(operands[1], true)?);
    let invoke = ARRAYS.get()?.invoke();
    // SAFETY: each handle belongs to a borrowed `Array`.
    let made = unsafe {
        invoke(operator.into(), attrs[..].into(), inputs[..].into(), outputs[..].into(), may_record)
    };
    Ok(made.into_result()?.into_iter().map(Array::own).collect())
}
