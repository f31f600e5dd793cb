use std::fmt;

use abi_stable::StableAbi;

use crate::flags::flags;
use crate::{RSlice, RVec};

/// An element type, by its MXNet code.
#[repr(transparent)]
#[derive(StableAbi, Clone, Copy, PartialEq, Eq, Hash)]
pub struct DType(pub i32);

impl DType {
    /// Not inferred yet.
    pub const UNKNOWN: Self = Self(-1);
    pub const F32: Self = Self(0);
    pub const F64: Self = Self(1);
    pub const F16: Self = Self(2);
    pub const U8: Self = Self(3);
    pub const I32: Self = Self(4);
    pub const I8: Self = Self(5);
    pub const I64: Self = Self(6);
    pub const BOOL: Self = Self(7);
    pub const BF16: Self = Self(12);

    pub const ALL: [Self; 9] = [
        Self::BF16,
        Self::BOOL,
        Self::F16,
        Self::F32,
        Self::F64,
        Self::I32,
        Self::I64,
        Self::I8,
        Self::U8,
    ];

    pub const fn name(self) -> &'static str {
        match self {
            Self::F32 => "float32",
            Self::F64 => "float64",
            Self::F16 => "float16",
            Self::U8 => "uint8",
            Self::I32 => "int32",
            Self::I8 => "int8",
            Self::I64 => "int64",
            Self::BOOL => "bool",
            Self::BF16 => "bfloat16",
            _ => "unknown",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|dtype| dtype.name() == name)
    }

    /// Bytes per element; 0 for a code that is not known.
    pub const fn size(self) -> usize {
        match self {
            Self::U8 | Self::I8 | Self::BOOL => 1,
            Self::F16 | Self::BF16 => 2,
            Self::F32 | Self::I32 => 4,
            Self::F64 | Self::I64 => 8,
            _ => 0,
        }
    }

    pub const fn is_known(self) -> bool {
        self.size() != 0
    }

    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64 | Self::F16 | Self::BF16)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Debug for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A kind of device, by its MXNet code.
#[repr(transparent)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DeviceKind(pub i32);

impl DeviceKind {
    pub const CPU: Self = Self(1);
    pub const GPU: Self = Self(2);
    pub const CPU_PINNED: Self = Self(3);
    pub const CPU_SHARED: Self = Self(5);

    pub const ALL: [Self; 4] = [Self::CPU, Self::GPU, Self::CPU_PINNED, Self::CPU_SHARED];

    pub const fn name(self) -> &'static str {
        match self {
            Self::CPU => "cpu",
            Self::GPU => "gpu",
            Self::CPU_PINNED => "cpu_pinned",
            Self::CPU_SHARED => "cpu_shared",
            _ => "unknown",
        }
    }
}

/// What MXNet calls a context.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Device {
    pub kind: DeviceKind,
    pub id: i32,
}

impl Device {
    pub const CPU: Self = Self { kind: DeviceKind::CPU, id: 0 };
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({})", self.kind.name(), self.id)
    }
}

/// The shape and element type of a tensor.
#[repr(C)]
#[derive(StableAbi, Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spec {
    shape: RVec<usize>,
    dtype: DType,
}

impl Spec {
    pub fn new(shape: &[usize], dtype: DType) -> Self {
        Self { shape: shape.into(), dtype }
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The number of elements.
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn bytes(&self) -> usize {
        self.size() * self.dtype.size()
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.dtype, Tuple(&self.shape))
    }
}

/// Shows a shape as Python writes a tuple.
pub struct Tuple<'a, T>(pub &'a [T]);

impl<T: fmt::Display> fmt::Display for Tuple<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let items: Vec<String> = self.0.iter().map(T::to_string).collect();
        write!(f, "({}{})", items.join(", "), if items.len() == 1 { "," } else { "" })
    }
}

flags! {
    TensorFlags {
        /// The kernel may write: an output, or an input that the operator mutates.
        WRITABLE = 0,
        /// Nothing reads this output, so the kernel need not fill it. Its memory is valid.
        UNUSED = 1,
        /// It is sparse, so `data` only identifies it, and points to no elements.
        SPARSE = 2,
        /// All bytes of this output are zero, and take no memory until they are written.
        ZEROED = 3,
        /// Since 1.1. The kernel's own calls of operators can reach it, until it is
        /// [withdrawn](crate::CallbacksTable::withdraw).
        REACHABLE = 4,
        /// Since 1.1. No lock is held, since the kernel calls a frontend. It can change at any time.
        UNLOCKED = 5,
    }
}

/// A dense, row-major tensor, lent to a kernel for one call.
///
/// `data` is not null, is aligned for the element type, and holds initialised bytes, on its `device`.
/// A writable tensor overlaps no other tensor of the call, unless the kernel declared
/// [`KernelFlags::IN_PLACE`](crate::KernelFlags::IN_PLACE).
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug)]
pub struct Tensor<'a> {
    pub data: *mut u8,
    pub shape: RSlice<'a, usize>,
    pub dtype: DType,
    pub device: Device,
    pub flags: TensorFlags,
}
