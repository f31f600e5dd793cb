//! A kernel's safe access to its operands.

mod copies;
mod loans;

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;
use std::thread::ThreadId;

use ndarray::{ArrayViewD, ArrayViewMutD};
use remx_abi::{
    DType, Device, DeviceKind, Frame, KernelCall, Mode, Result, Tensor, TensorFlags, ensure,
};

use self::loans::{Access, Loan};
use crate::{Element, Port, Random};

/// The operands of one run of a kernel. All are dense and row-major.
///
/// A tensor can be viewed as any [`Element`]: if it is stored as another type, the
/// view is a converted copy, which for an output is converted back afterwards. So
/// `call.input::<i64>(1)` reads indices of any type, and float16 is computed in `f32`.
///
/// An output starts with arbitrary contents. One that the kernel never asks for becomes zeros.
pub struct Call<'a> {
    raw: &'a KernelCall<'a>,
    loans: RefCell<Vec<Loan>>,
    /// The kernel's own, once an operand has been lent as an array.
    thread: OnceCell<Arc<ThreadId>>,
    /// How many inputs and outputs there are, without the port that carries saved state.
    counts: [usize; 2],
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
        let counts = [raw.inputs.len(), raw.outputs.len()];
        Self { raw, loans: RefCell::default(), thread: OnceCell::new(), counts }
    }

    pub(crate) fn counting(mut self, counts: [usize; 2]) -> Self {
        self.counts = counts;
        self
    }

    /// An operand's index as the host counts them.
    pub(crate) fn position(&self, port: Port) -> usize {
        match port {
            Port::In(index) => index,
            Port::Out(index) => self.raw.inputs.len() + index,
        }
    }

    pub(crate) fn frame(&self) -> Result<Frame> {
        ensure!(!self.raw.frame.0.is_null(), "this needs a host");
        Ok(self.raw.frame)
    }

    #[track_caller]
    fn tensor(&self, port: Port) -> &'a Tensor<'a> {
        let (tensors, index, kind) = match port {
            Port::In(index) => (self.raw.inputs.as_slice(), index, "input"),
            Port::Out(index) => (self.raw.outputs.as_slice(), index, "output"),
        };
        let count = tensors.len();
        assert!(index < count, "there is no {kind} {index}: the call has {count}");
        &tensors[index]
    }

    pub fn input_count(&self) -> usize {
        self.counts[0]
    }

    pub fn output_count(&self) -> usize {
        self.counts[1]
    }

    #[track_caller]
    pub fn shape(&self, port: Port) -> &'a [usize] {
        self.tensor(port).shape.as_slice()
    }

    /// The number of elements.
    #[track_caller]
    pub fn size(&self, port: Port) -> usize {
        self.shape(port).iter().product()
    }

    #[track_caller]
    pub fn dtype(&self, port: Port) -> DType {
        self.tensor(port).dtype
    }

    /// Such an operand has no slice or view. See [`crate::sparse`].
    #[track_caller]
    pub fn is_sparse(&self, port: Port) -> bool {
        self.tensor(port).flags.has(TensorFlags::SPARSE)
    }

    /// Whether two operands are one array, as they can be for a kernel that works in place.
    pub fn is_same(&self, one: Port, other: Port) -> bool {
        self.tensor(one).data == self.tensor(other).data && self.shape(one) == self.shape(other)
    }

    /// Whether anything will read this output.
    #[track_caller]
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
    #[track_caller]
    pub fn input<T: Element>(&self, index: usize) -> ArrayViewD<'_, T> {
        ArrayViewD::from_shape(self.shape(Port::In(index)), self.input_slice(index))
            .expect("a tensor fits its shape")
    }

    /// Each output can be taken once.
    #[track_caller]
    pub fn output<T: Element>(&self, index: usize) -> ArrayViewMutD<'_, T> {
        ArrayViewMutD::from_shape(self.shape(Port::Out(index)), self.output_slice(index))
            .expect("a tensor fits its shape")
    }

    /// An input's elements in row-major order.
    #[track_caller]
    pub fn input_slice<T: Element>(&self, index: usize) -> &[T] {
        // SAFETY: `lend` refuses this if anything may write the memory, and later writers too.
        unsafe { &*self.lend(Port::In(index), Access::Shared) }
    }

    /// Each output can be taken once.
    #[track_caller]
    #[allow(clippy::mut_from_ref)]
    pub fn output_slice<T: Element>(&self, index: usize) -> &mut [T] {
        // SAFETY: `lend` refuses every other loan of this memory.
        unsafe { &mut *self.lend(Port::Out(index), Access::Exclusive) }
    }

    /// An input that the signature marks as mutated. It can be taken once.
    #[track_caller]
    #[allow(clippy::mut_from_ref)]
    pub fn mutated_slice<T: Element>(&self, index: usize) -> &mut [T] {
        // SAFETY: `lend` refuses every other loan of this memory.
        unsafe { &mut *self.lend(Port::In(index), Access::Exclusive) }
    }
}
