//! Write plugins for remx: operators, faster kernels, graph passes, key-value stores, data
//! iterators and packed functions.
//!
//! A plugin is a `cdylib` that calls [`plugin!`] once. An operator has one of three bodies:
//!
//! ```
//! use remx_sdk::prelude::*;
//!
//! /// An expression gets every type, broadcasting, SIMD and its gradient.
//! #[operator]
//! fn swish(data: Expr) -> Expr {
//!     data * data.sigmoid()
//! }
//!
//! /// A composition calls other operators, and gets their gradients.
//! #[operator]
//! fn mean_square(data: Value) -> Value {
//!     op("mean").call([data * data])
//! }
//!
//! #[derive(Params)]
//! struct Roll {
//!     /// How many places each element moves.
//!     #[param(default = 1)]
//!     shift: usize,
//! }
//!
//! /// A kernel works on `ndarray` views or slices.
//! #[operator(backward = roll_flat_backward)]
//! fn roll_flat<T: Bits>(params: &Roll, data: &[T], out: &mut [T]) {
//!     out.copy_from_slice(data);
//!     out.rotate_right(params.shift % data.len());
//! }
//!
//! #[backward]
//! fn roll_flat_backward<T: Bits>(params: &Roll, out_grad: &[T], data_grad: &mut [T]) {
//!     data_grad.copy_from_slice(out_grad);
//!     data_grad.rotate_left(params.shift % out_grad.len());
//! }
//!
//! let rolled = remx_sdk::testing::Case::new("roll_flat").input(&[3], &[1.0f32, 2.0, 3.0]).run();
//! assert_eq!(rolled.unwrap()[0].as_slice().unwrap(), [3.0, 1.0, 2.0]);
//! ```
//!
//! Start with [`macro@operator`] and [`Expr`]. [`Operator`] has all that an operator can be, and
//! [`simd`], [`gemm`] and [`parallel`] make a kernel fast.
//!
//! A backward function that names something which its operator lacks does not compile:
//!
//! ```compile_fail,E0080
//! use remx_sdk::prelude::*;
//!
//! #[operator(backward = copy_backward)]
//! fn copy(data: &[f32], out: &mut [f32]) {}
//!
//! #[backward]
//! fn copy_backward(head: &[f32], data_grad: &mut [f32]) {}
//! ```

extern crate self as remx_sdk;

pub mod arrays;
mod boundary;
mod call;
pub mod callbacks;
mod definition;
mod derived;
mod element;
pub mod expr;
pub mod function;
pub mod gemm;
pub mod gpu;
mod gradient;
mod graph;
mod host;
mod infer;
pub mod iterator;
pub mod kernel;
pub mod kvstore;
pub mod loader;
mod offers;
mod operator;
pub mod optimizer;
pub mod parallel;
pub mod params;
pub mod pass;
mod random;
pub mod scratch;
mod signature;
pub mod simd;
pub mod sparse;
pub mod subgraph;
pub mod testing;
mod typed;

pub use call::{Call, RawTensor};
pub use definition::Definition;
pub use element::{Bits, Element, Float, Number};
pub use expr::Expr;
pub use gradient::{Backward, differentiate};
pub use graph::{Forward, OpCall, Operand, Value, map, map_all, op};
pub use host::warn;
pub use infer::{Facts, Port, Shapes, Types, UNKNOWN, axis_index};
pub use offers::Offers;
pub use operator::Operator;
pub use params::Params;
pub use random::{Random, Stream, Twister};
pub use remx_abi::{DType, Device, DeviceKind, Error, ErrorKind, Result, Spec, StorageKind, Tuple};
pub use remx_abi::{bail, ensure, error, priority, role};
pub use sdk_macros::{Choice, Params, backward, operator};
pub use signature::Signature;
pub use {half, ndarray, num_traits, rand};

/// What most plugins need.
pub mod prelude {
    pub use half::{bf16, f16};
    pub use ndarray::{
        Array0, Array1, Array2, Array3, Array4, ArrayD, ArrayView0, ArrayView1, ArrayView2,
        ArrayView3, ArrayView4, ArrayView5, ArrayViewD, ArrayViewMut0, ArrayViewMut1,
        ArrayViewMut2, ArrayViewMut3, ArrayViewMut4, ArrayViewMut5, ArrayViewMutD, Axis,
    };

    pub use crate::Port::{In, Out};
    pub use crate::{
        Backward, Bits, Call, Choice, DType, Definition, Error, Expr, Float, Forward, Number,
        Operator, Params, Random, Result, Shapes, Signature, Tuple, Types, UNKNOWN, Value,
        axis_index, backward, bail, differentiate, ensure, error, map, map_all, ndarray, op,
        operator, parallel, plugin, register, scratch,
    };
}

/// For the macros' expansions only.
#[doc(hidden)]
pub mod private {
    pub use inventory;
    pub use remx_abi as abi;

    pub use crate::boundary::root::{Registration, register};
    pub use crate::element::{B8, B16, B32, B64};
    pub use crate::operator::{Body, Provides, Results};
    pub mod typed {
        pub use crate::typed::*;
    }
}
