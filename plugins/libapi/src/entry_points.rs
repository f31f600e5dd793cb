//! The C functions that every library exports, as `lib_api.h` declares them.
//!
//! They may throw, so each is called through [`Library`](crate::library::Library). A status of 0
//! is a failure.

use std::ffi::{c_char, c_int, c_uint, c_void};

use remx_sdk::{Result, error};

/// A C++ function of the library. It is never called here, only handed back to an entry point.
pub type Function = unsafe extern "C" fn();
pub type Text = *const c_char;
pub type Object = *mut c_void;

type Allocate = unsafe extern "C-unwind" fn(*const c_void, c_int) -> *mut c_void;
type AllocateSparse = unsafe extern "C-unwind" fn(
    *const c_void,
    c_int,
    c_int,
    c_int,
    *mut Object,
    *mut Object,
    *mut Object,
);
type AllocateArray = unsafe extern "C-unwind" fn(
    arrays: *const c_void,
    shape: *const i64,
    rank: c_int,
    device: Text,
    device_id: c_int,
    dtype: c_int,
    name: Text,
    is_argument: c_int,
    data: *mut Object,
);

/// The type of `_opCallFCompute` and `_opCallFStatefulCompute`, which differ only at the start.
macro_rules! compute {
    ($($first:ty),*) => {
        unsafe extern "C-unwind" fn(
            $($first,)*
            // Inputs, then outputs: shapes, ranks, data, types, versions, devices, their ids, count.
            *const *const i64, *const c_int, *const Object, *const c_int, *const usize,
            *const Text, *const c_int, c_int,
            *const *const i64, *const c_int, *const Object, *const c_int, *const usize,
            *const Text, *const c_int, c_int,
            // Allocators with their contexts: for the CPU, a GPU (and its stream), sparse outputs.
            Allocate, *const c_void, Allocate, *const c_void, Object, AllocateSparse, *const c_void,
            // Storage types, then the index arrays of sparse tensors and their lengths.
            *const c_int, *const c_int,
            *const Object, *const Object, *const Object, *const Object,
            *const i64, *const i64, *const i64, *const i64,
            // Random generators for the CPU and a GPU.
            Object, Object,
        ) -> c_int
    };
}

/// The type of an entry point that is given the model's arguments and then its states.
macro_rules! with_arrays {
    ($($first:ty),*; $($last:ty),*) => {
        unsafe extern "C-unwind" fn(
            $($first,)*
            // Names, count, data, shapes, ranks, types, versions, devices, their ids.
            *const Text, c_int, *const Object, *const *const i64, *const c_int, *const c_int,
            *const usize, *const Text, *const c_int,
            *const Text, c_int, *const Object, *const *const i64, *const c_int, *const c_int,
            *const usize, *const Text, *const c_int,
            $($last,)*
        ) -> c_int
    };
}

/// The type of an entry point that is given a function and an operator's attributes.
macro_rules! with_attrs {
    ($($last:ty),*) => {
        unsafe extern "C-unwind" fn(Function, *const Text, *const Text, c_int, $($last),*) -> c_int
    };
}

pub type Count = unsafe extern "C-unwind" fn() -> c_int;
/// Infers element types or storage types.
pub type InferCodes = with_attrs!(*mut c_int, c_int, *mut c_int, c_int);
pub type SelectNeighbour = unsafe extern "C-unwind" fn(Object, c_int, c_int, *mut c_int);

macro_rules! entry_points {
    ($($field:ident = $symbol:literal: $type:ty,)*) => {
        pub struct EntryPoints {
            $(pub $field: $type,)*
        }

        impl EntryPoints {
            /// # Safety
            /// The library must be of version 11, and stay loaded.
            pub unsafe fn find(library: &libloading::Library) -> Result<Self> {
                // SAFETY: the header of that version gives each symbol this type.
                unsafe { Ok(Self { $($field: find(library, $symbol)?,)* }) }
            }
        }
    };
}

/// # Safety
/// The symbol must have type `T`, and the library stay loaded.
pub unsafe fn find<T: Copy>(library: &libloading::Library, symbol: &str) -> Result<T> {
    // SAFETY: the caller's promise.
    let found = unsafe { library.get::<T>(symbol.as_bytes()) };
    found.map(|function| *function).map_err(|_| {
        let remedy = match symbol {
            "initialize" => "define `MXReturnValue initialize(int version)`",
            _ => "compile MXNet 1.9's lib_api.cc into it",
        };
        error!("it does not export the function {symbol}; {remedy}")
    })
}

entry_points! {
    initialize = "initialize": unsafe extern "C-unwind" fn(c_int) -> c_int,
    message_count = "_msgSize": Count,
    message = "_msgGet": unsafe extern "C-unwind" fn(c_int, *mut Text),
    free = "_opCallFree": unsafe extern "C-unwind" fn(*const c_void),

    operator_count = "_opRegSize": Count,
    operator = "_opRegGet": unsafe extern "C-unwind" fn(
        c_int, *mut Text, *mut c_int,
        // Forward, backward and state creation: device names, functions, count.
        *mut *const Text, *mut *const Option<Function>, *mut c_int,
        *mut *const Text, *mut *const Option<Function>, *mut c_int,
        *mut *const Text, *mut *const Option<Function>, *mut c_int,
        // The rules: attributes, types, storage types, shapes, mutated inputs.
        *mut Option<Function>, *mut Option<Function>, *mut Option<Function>,
        *mut Option<Function>, *mut Option<Function>,
    ),
    parse_attrs = "_opCallParseAttrs": with_attrs!(*mut c_int, *mut c_int),
    mutate_inputs = "_opCallMutateInputs": with_attrs!(*mut *const c_int, *mut c_int),
    infer_types = "_opCallInferType": InferCodes,
    infer_storage = "_opCallInferSType": InferCodes,
    infer_shapes = "_opCallInferShape": with_attrs!(
        *const *const c_uint, *const c_int, c_int,
        *mut *const *const c_uint, *mut *const c_int,
        *mut *const *const c_uint, *mut *const c_int, c_int
    ),
    create_state = "_opCallCreateOpState": with_attrs!(
        Text, c_int, *const *const c_uint, *const c_int, c_int, *const c_int, *mut Object
    ),
    destroy_state = "_opCallDestroyOpState": unsafe extern "C-unwind" fn(Object),
    compute = "_opCallFCompute": compute!(Function, *const Text, *const Text, c_int),
    compute_with_state = "_opCallFStatefulCompute": compute!(c_int, Object),

    partitioner_count = "_partRegSize": Count,
    partitioner = "_partRegGetCount": unsafe extern "C-unwind" fn(c_int, *mut Text) -> c_int,
    strategy = "_partRegGet": unsafe extern "C-unwind" fn(
        c_int, c_int, *mut Text,
        *mut Option<Function>, *mut Option<Function>, *mut Option<Function>, *mut Text,
    ),
    supported_ops = "_partCallSupportedOps": unsafe extern "C-unwind" fn(
        Function, Text, c_int, *mut c_int, *const Text, *const Text, c_int,
    ) -> c_int,
    create_selector = "_partCallCreateSelector": unsafe extern "C-unwind" fn(
        Function, Text, *mut Object, *const Text, *const Text, c_int,
    ) -> c_int,
    select = "_partCallSelect": unsafe extern "C-unwind" fn(Object, c_int, *mut c_int),
    select_input = "_partCallSelectInput": SelectNeighbour,
    select_output = "_partCallSelectOutput": SelectNeighbour,
    filter = "_partCallFilter": unsafe extern "C-unwind" fn(
        Object, *const c_int, c_int, *mut *const c_int, *mut c_int,
    ),
    review = "_partCallReviewSubgraph": with_arrays!(
        Function, Text, c_int, *mut c_int, *const Text, *const Text, c_int,
        *mut *const Text, *mut *const Text, *mut c_int;
    ),

    pass_count = "_passRegSize": Count,
    pass = "_passRegGet": unsafe extern "C-unwind" fn(c_int, *mut Option<Function>, *mut Text),
    run_pass = "_passCallGraphPass": with_arrays!(
        Function, Text, *mut Text, *const Text, *const Text, c_int, Text;
        AllocateArray, *const c_void
    ),
}
