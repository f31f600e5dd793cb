//! A kernel's safe access to its operands.

use std::cell::RefCell;
use std::ptr::NonNull;

use ndarray::{ArrayViewD, ArrayViewMutD};
use remx_abi::{DType, Device, DeviceKind, Frame, KernelCall, Mode, Result, Tensor, TensorFlags};

use crate::{Element, Port, Random, gpu, scratch};

/// The operands of one run of a kernel. All are dense and row-major.
///
/// A tensor can be viewed as any [`Number`](crate::Number): if it is stored as another type, the
/// view is a converted copy, which for an output is converted back afterwards. So
/// `call.input::<i64>(1)` reads indices of any type, and float16 is computed in `f32`.
///
/// An output starts with arbitrary contents. One that the kernel never asks for becomes zeros.
pub struct Call<'a> {
    raw: &'a KernelCall<'a>,
    loans: RefCell<Vec<Loan>>,
    /// How many inputs and outputs there are, without the port that carries saved state.
    counts: [usize; 2],
}

struct Loan {
    port: Port,
    data: *mut u8,
    access: Access,
    copy: Option<Converted>,
}

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Shared,
    Exclusive,
    Raw,
}

/// A converted copy of a tensor. Views point into it, so it is held as a raw pointer.
struct Converted {
    elements: NonNull<u8>,
    length: usize,
    finish: unsafe fn(&Converted, Option<&Tensor>),
}

/// Writes the copy back if there is a target, and frees it.
///
/// # Safety
/// `copy` must hold a boxed slice of `T` that nothing borrows, as long as the target.
unsafe fn finish<T: Element>(copy: &Converted, target: Option<&Tensor>) {
    let elements =
        std::ptr::slice_from_raw_parts_mut(copy.elements.as_ptr().cast::<T>(), copy.length);
    // SAFETY: the caller's promise.
    let elements = unsafe { Box::from_raw(elements) };
    if let Some(tensor) = target {
        // SAFETY: the tensor is writable and has as many elements.
        unsafe { T::store(&elements, tensor.dtype, tensor.data) };
    }
}

/// A tensor's memory, for kernels that work in place. Nothing tracks its use.
#[derive(Clone, Copy, Debug)]
pub struct RawTensor<'a> {
    pub data: *mut u8,
    pub shape: &'a [usize],
    pub dtype: DType,
}

// SAFETY: it is only an address; each use of `data` is `unsafe` on its own account.
unsafe impl Send for RawTensor<'_> {}
// SAFETY: as above.
unsafe impl Sync for RawTensor<'_> {}

impl<'a> Call<'a> {
    /// # Safety
    /// The tensors must keep the promises of [`Tensor`].
    pub(crate) unsafe fn new(raw: &'a KernelCall<'a>) -> Self {
        Self { raw, loans: RefCell::default(), counts: [raw.inputs.len(), raw.outputs.len()] }
    }

    pub(crate) fn counting(mut self, counts: [usize; 2]) -> Self {
        self.counts = counts;
        self
    }

    /// How many inputs the host counts.
    pub(crate) fn all_inputs(&self) -> usize {
        self.raw.inputs.len()
    }

    pub(crate) fn frame(&self) -> Frame {
        self.raw.frame
    }

    fn tensor(&self, port: Port) -> &'a Tensor<'a> {
        match port {
            Port::In(index) => &self.raw.inputs.as_slice()[index],
            Port::Out(index) => &self.raw.outputs.as_slice()[index],
        }
    }

    pub fn input_count(&self) -> usize {
        self.counts[0]
    }

    pub fn output_count(&self) -> usize {
        self.counts[1]
    }

    pub fn shape(&self, port: Port) -> &'a [usize] {
        self.tensor(port).shape.as_slice()
    }

    /// The number of elements.
    pub fn size(&self, port: Port) -> usize {
        self.shape(port).iter().product()
    }

    pub fn dtype(&self, port: Port) -> DType {
        self.tensor(port).dtype
    }

    /// Such an operand has no slice or view. See [`crate::sparse`].
    pub fn is_sparse(&self, port: Port) -> bool {
        self.tensor(port).flags.has(TensorFlags::SPARSE)
    }

    /// Whether two operands are one array, as they can be for a kernel that works in place.
    pub fn is_same(&self, one: Port, other: Port) -> bool {
        self.tensor(one).data == self.tensor(other).data && self.shape(one) == self.shape(other)
    }

    /// Whether anything will read this output.
    pub fn wants(&self, output: usize) -> bool {
        !self.tensor(Port::Out(output)).flags.has(TensorFlags::UNUSED)
    }

    /// Whether an output starts as zeros that take no memory while they are left alone.
    pub fn is_zeroed(&self, port: Port) -> bool {
        self.tensor(port).flags.has(TensorFlags::ZEROED)
    }

    pub fn device(&self, port: Port) -> Device {
        self.tensor(port).device
    }

    pub fn is_on_gpu(&self, port: Port) -> bool {
        self.device(port).kind == DeviceKind::GPU
    }

    /// Whether the call is made under `autograd.record` or `is_train=True`.
    pub fn is_training(&self) -> bool {
        self.raw.mode.has(Mode::TRAINING)
    }

    /// See [`Facts::is_numpy`](crate::Facts::is_numpy).
    pub fn is_numpy(&self) -> bool {
        self.raw.mode.has(Mode::NUMPY)
    }

    /// The call's random numbers. The operator must be declared `random`.
    pub fn random(&self) -> Random {
        assert!(self.raw.random_key != [0, 0], "the operator is not declared `random`");
        Random { key: self.raw.random_key }
    }

    /// An input, as an `ndarray` view.
    pub fn input<T: Element>(&self, index: usize) -> ArrayViewD<'_, T> {
        ArrayViewD::from_shape(self.shape(Port::In(index)), self.input_slice(index))
            .expect("a tensor fits its shape")
    }

    /// Each output can be taken once.
    pub fn output<T: Element>(&self, index: usize) -> ArrayViewMutD<'_, T> {
        ArrayViewMutD::from_shape(self.shape(Port::Out(index)), self.output_slice(index))
            .expect("a tensor fits its shape")
    }

    /// An input's elements in row-major order.
    pub fn input_slice<T: Element>(&self, index: usize) -> &[T] {
        // SAFETY: `lend` refuses this if anything may write the memory, and later writers too.
        unsafe { &*self.lend(Port::In(index), Access::Shared) }
    }

    /// Each output can be taken once.
    #[allow(clippy::mut_from_ref)]
    pub fn output_slice<T: Element>(&self, index: usize) -> &mut [T] {
        // SAFETY: `lend` refuses every other loan of this memory.
        unsafe { &mut *self.lend(Port::Out(index), Access::Exclusive) }
    }

    /// An input that the signature marks as mutated. It can be taken once.
    #[allow(clippy::mut_from_ref)]
    pub fn mutated_slice<T: Element>(&self, index: usize) -> &mut [T] {
        // SAFETY: `lend` refuses every other loan of this memory.
        unsafe { &mut *self.lend(Port::In(index), Access::Exclusive) }
    }

    /// The memory as it is stored. Taking an output this way counts as filling it.
    pub fn raw(&self, port: Port) -> RawTensor<'a> {
        let tensor = self.tensor(port);
        if matches!(port, Port::Out(_)) {
            let loan = Loan { port, data: tensor.data, access: Access::Raw, copy: None };
            self.loans.borrow_mut().push(loan);
        }
        RawTensor { data: tensor.data, shape: tensor.shape.as_slice(), dtype: tensor.dtype }
    }

    /// Fills a dense output or mutated input with zeros, on any device. It can still be taken.
    pub fn clear(&self, port: Port) -> Result<()> {
        let bytes = self.size(port) * self.dtype(port).size();
        if bytes == 0 {
            return Ok(());
        }
        self.check_access(port, Access::Exclusive);
        let data = self.raw(port).data;
        // SAFETY: it is writable, has that many bytes, and no view of it exists.
        unsafe {
            match self.is_on_gpu(port) {
                true => gpu::zero(data, bytes, self.device(port))?,
                false => data.write_bytes(0, bytes),
            }
        }
        Ok(())
    }

    /// As [`Call::raw`], after checking that it may be written and that no view of it exists.
    pub(crate) fn raw_writable(&self, port: Port) -> RawTensor<'a> {
        self.check_loan(port, Access::Exclusive);
        self.raw(port)
    }

    fn lend<T: Element>(&self, port: Port, access: Access) -> *mut [T] {
        let (tensor, length) = (self.tensor(port), self.size(port));
        if length == 0 {
            return std::ptr::slice_from_raw_parts_mut(NonNull::dangling().as_ptr(), 0);
        }
        self.check_loan(port, access);
        let copy = (!T::is_native(tensor.dtype)).then(|| {
            let mut elements = scratch::filled(T::default(), length).into_boxed_slice();
            if matches!(port, Port::In(_)) {
                // SAFETY: the tensor has `length` elements of its type.
                unsafe { T::load(tensor.dtype, tensor.data, &mut elements) };
            }
            let elements = NonNull::from(Box::leak(elements)).cast();
            Converted { elements, length, finish: finish::<T> }
        });
        let elements = copy.as_ref().map_or(tensor.data, |copy| copy.elements.as_ptr());
        self.loans.borrow_mut().push(Loan { port, data: tensor.data, access, copy });
        std::ptr::slice_from_raw_parts_mut(elements.cast(), length)
    }

    fn check_loan(&self, port: Port, access: Access) {
        assert!(!self.is_on_gpu(port), "{port:?} is on a GPU, so take it raw");
        self.check_access(port, access);
    }

    /// Tensors overlap only in place, where their addresses are equal.
    fn check_access(&self, port: Port, access: Access) {
        let tensor = self.tensor(port);
        assert!(!self.is_sparse(port), "{port:?} is sparse, so take it as an array");
        let writable = tensor.flags.has(TensorFlags::WRITABLE);
        assert!(writable || access == Access::Shared, "{port:?} is not marked as mutated");
        let conflicts = |loan: &Loan| {
            loan.data == tensor.data
                && loan.access != Access::Raw
                && (loan.access == Access::Exclusive || access == Access::Exclusive)
        };
        assert!(!self.loans.borrow().iter().any(conflicts), "{port:?} is already in use");
    }

    /// Ends a run that succeeded.
    pub(crate) fn complete(mut self) {
        for index in 0..self.output_count() {
            let port = Port::Out(index);
            if self.wants(index)
                && !self.is_sparse(port)
                && !self.is_on_gpu(port)
                && !self.loans.get_mut().iter().any(|loan| loan.port == port)
            {
                let tensor = self.tensor(port);
                // SAFETY: the output has that many bytes, and no view is left.
                unsafe { tensor.data.write_bytes(0, self.size(port) * tensor.dtype.size()) };
            }
        }
        self.end_loans(true);
    }

    fn end_loans(&mut self, write_back: bool) {
        for loan in std::mem::take(self.loans.get_mut()) {
            if let Some(copy) = loan.copy {
                let written = write_back && loan.access == Access::Exclusive;
                // SAFETY: `finish` was chosen with the copy, and `&mut self` ends every view.
                unsafe { (copy.finish)(&copy, written.then(|| self.tensor(loan.port))) };
            }
        }
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        self.end_loans(false);
    }
}
