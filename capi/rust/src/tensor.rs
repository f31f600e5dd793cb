//! The library's arrays, to and from `ndarray`'s.

use std::ffi::c_int;
use std::fmt;
use std::ptr::null;
use std::sync::Arc;

use half::{bf16, f16};
use ndarray::{Array, ArrayBase, ArrayD, Data, Dimension};

use crate::error::ensure;
use crate::mode::Mode;
use crate::sys::{Handle, Raw, call, read_list};
use crate::{Error, Result, op};

const CPU: c_int = 1;
const DENSE: c_int = 0;

mod sealed {
    pub trait Stored: Copy {
        /// What the library's bytes are read as. Every bit pattern is valid.
        type Bits: Copy + Default;
        const CODE: std::ffi::c_int;

        fn from_stored(bits: Self::Bits) -> Self;
    }
}

/// `f32`, `f64`, `f16`, `bf16`, `i8`, `u8`, `i32`, `i64` or `bool`.
pub trait Element: sealed::Stored {}

macro_rules! elements {
    ($($type:ty: $code:literal $name:literal $bits:ty, $convert:expr;)*) => {
        $(impl sealed::Stored for $type {
            type Bits = $bits;
            const CODE: c_int = $code;

            fn from_stored(bits: $bits) -> Self {
                $convert(bits)
            }
        }

        impl Element for $type {})*

        fn type_name(code: c_int) -> &'static str {
            match code {
                $($code => $name,)*
                _ => "a type unknown to this crate",
            }
        }
    };
}

elements! {
    f32: 0 "float32" f32, f32::from;
    f64: 1 "float64" f64, f64::from;
    f16: 2 "float16" u16, f16::from_bits;
    u8: 3 "uint8" u8, u8::from;
    i32: 4 "int32" i32, i32::from;
    i8: 5 "int8" i8, i8::from;
    i64: 6 "int64" i64, i64::from;
    bool: 7 "bool" u8, |byte| byte != 0;
    bf16: 12 "bfloat16" u16, bf16::from_bits;
}

/// An array in the library's memory. Clones share it. As an [`Input`] it is not copied.
#[derive(Clone)]
pub struct Tensor {
    handle: Arc<Handle>,
    shape: Vec<usize>,
    code: c_int,
}

impl Tensor {
    /// Copies an array of any layout.
    pub fn from_array<S: Data<Elem: Element>, D: Dimension>(
        array: &ArrayBase<S, D>,
    ) -> Result<Self> {
        let tensor = Self::allocate(array.shape(), <S::Elem as sealed::Stored>::CODE)?;
        let array = array.as_standard_layout();
        // SAFETY: the elements lie in a row, and have the tensor's type.
        unsafe {
            call!(MXNDArraySyncCopyFromCPU(tensor.raw(), array.as_ptr().cast(), array.len()))
        }?;
        Ok(tensor)
    }

    /// Copies it out. The element type must be its own, and so must the rank unless that is dynamic.
    pub fn to_array<T: Element, D: Dimension>(&self) -> Result<Array<T, D>> {
        ensure!(self.code == T::CODE, "the tensor is {self:?}, not {}", type_name(T::CODE));
        let rank = D::NDIM.unwrap_or(self.shape.len());
        ensure!(rank == self.shape.len(), "the tensor is {self:?}, not of rank {rank}");
        let dense = self.dense()?;
        let (size, mut bits) = (self.shape.iter().product(), Vec::new());
        ensure!(bits.try_reserve_exact(size).is_ok(), "there is no memory for a copy of {self:?}");
        bits.resize(size, T::Bits::default());
        // SAFETY: there is room for that many elements of its type, and the library checks the number.
        unsafe { call!(MXNDArraySyncCopyToCPU(dense.raw(), bits.as_mut_ptr().cast(), size)) }?;
        let values = bits.into_iter().map(T::from_stored).collect();
        let array = ArrayD::from_shape_vec(&self.shape[..], values);
        array.and_then(ArrayD::into_dimensionality).map_err(|error| Error(error.to_string()))
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// As MXNet spells it, such as `float32`.
    pub fn dtype(&self) -> &'static str {
        type_name(self.code)
    }

    pub(crate) fn raw(&self) -> Raw {
        self.handle.raw
    }

    pub(crate) fn is_float(&self) -> bool {
        self.dtype().contains("float")
    }

    fn dense(&self) -> Result<Self> {
        let mut storage = DENSE;
        // SAFETY: it takes an array, and room for a number.
        unsafe { call!(MXNDArrayGetStorageType(self.raw(), &raw mut storage)) }?;
        match storage {
            DENSE => Ok(self.clone()),
            _ => Ok(op("cast_storage").attr("stype", "default").run(&[self])?.remove(0)),
        }
    }

    /// A new dense array of its shape and type, with this value in each element.
    pub(crate) fn filled_like(&self, value: i32) -> Result<Self> {
        let shape = format!("{:?}", self.shape);
        let fill =
            op("_full").attr("shape", shape).attr("dtype", self.dtype()).attr("value", value);
        Ok(fill.numpy_shapes().run(&[])?.remove(0))
    }

    /// The same memory, under a handle that no recording knows.
    pub(crate) fn detached(&self) -> Result<Self> {
        // SAFETY: it gives a new array.
        unsafe { Self::new(|out| call!(MXNDArrayDetach(self.raw(), out))) }
    }

    fn allocate(shape: &[usize], code: c_int) -> Result<Self> {
        let dims: Vec<i64> = shape.iter().map(|&dim| dim as i64).collect();
        let (dims, rank) = (dims.as_ptr(), dims.len() as c_int);
        // SAFETY: the list has that many numbers, and it gives a new array.
        Mode::NUMPY.during(|| unsafe {
            Self::new(|out| call!(MXNDArrayCreateEx64(dims, rank, CPU, 0, 0, code, out)))
        })
    }

    /// # Safety
    /// If `make` succeeds it must have given a new array.
    unsafe fn new(make: impl FnOnce(&mut Raw) -> Result<()>) -> Result<Self> {
        let (mut rank, mut dims, mut code) = (0, null(), 0);
        // SAFETY: the caller's promise. The shape is read before the next call for one.
        unsafe {
            let handle = Handle::new(|api| api.MXNDArrayFree, make)?;
            // A kernel's error is kept on its outputs until they are read.
            call!(MXNDArrayWaitToRead(handle.raw))?;
            call!(MXNDArrayGetDType(handle.raw, &raw mut code))?;
            call!(MXNDArrayGetShapeEx64(handle.raw, &raw mut rank, &raw mut dims))?;
            let dims = read_list(dims, rank.max(0) as usize).into_iter();
            Ok(Self { handle: handle.into(), shape: dims.map(|dim| dim as usize).collect(), code })
        }
    }

    /// # Safety
    /// The list must have that many new arrays.
    pub(crate) unsafe fn take_all(list: *const Raw, count: usize) -> Result<Vec<Self>> {
        // SAFETY: the caller's promise.
        let taken: Vec<_> = unsafe {
            let take = |raw| {
                Self::new(|out| {
                    *out = raw;
                    Ok(())
                })
            };
            read_list(list, count).into_iter().map(take).collect()
        };
        // Each has an owner before an error is passed on.
        taken.into_iter().collect()
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}{:?}", self.dtype(), self.shape)
    }
}

/// An `ndarray` array or view, which is copied, or a [`Tensor`].
pub trait Input {
    fn to_tensor(&self) -> Result<Tensor>;
}

impl Input for Tensor {
    fn to_tensor(&self) -> Result<Tensor> {
        Ok(self.clone())
    }
}

impl<S: Data<Elem: Element>, D: Dimension> Input for ArrayBase<S, D> {
    fn to_tensor(&self) -> Result<Tensor> {
        Tensor::from_array(self)
    }
}

pub(crate) fn to_tensors(inputs: &[&dyn Input]) -> Result<Vec<Tensor>> {
    inputs.iter().map(|input| input.to_tensor()).collect()
}

pub(crate) fn handles(tensors: &[Tensor]) -> Vec<Raw> {
    tensors.iter().map(Tensor::raw).collect()
}
