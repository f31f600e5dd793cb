//! Binds symbols to arrays, and runs them.

use std::ffi::{c_char, c_int, c_void};

use remx_abi::{Device, Result, StorageKind, ensure};
use remx_runtime::array::check_device;
use remx_runtime::autograd::Request;
use remx_runtime::executor::{BindOptions, Binding, Executor};
use remx_runtime::handle::{Boxed, NdArray};
use remx_runtime::symbol::{Symbol, SymbolCell};

use crate::ffi::{Handle, List, Out, Text, slot, status};
use crate::infer::{read_dtypes, read_shapes};
use crate::library::device;

use crate::symbol::variable_names;

type Arrays = Out<*const *mut c_void>;

/// All CPU devices share one memory, so these matter only for the arrays that binding makes.
fn group_devices(count: u32, kinds: &List<c_int>, ids: &List<c_int>) -> Result<Vec<Device>> {
    let devices =
        kinds.get(count)?.iter().zip(ids.get(count)?).map(|(&kind, &id)| device(kind, id));
    devices.map(|device| check_device(device).map(|()| device)).collect()
}

#[unsafe(no_mangle)]
extern "C" fn MXExecutorBindEX(
    symbol: Handle<SymbolCell>,
    kind: c_int,
    id: c_int,
    group_count: u32,
    _group_names: List<Text>,
    group_kinds: List<c_int>,
    group_ids: List<c_int>,
    count: u32,
    arguments: List<Handle<NdArray>>,
    gradients: List<Handle<NdArray>>,
    requests: List<u32>,
    state_count: u32,
    states: List<Handle<NdArray>>,
    _shared: Handle<Executor>,
    out: Out<*mut c_void>,
) -> c_int {
    status(|| {
        group_devices(group_count, &group_kinds, &group_ids)?;
        let argument = |((array, gradient), &request): ((&NdArray, Option<&NdArray>), &u32)| {
            Ok((
                array.array()?,
                gradient.and_then(NdArray::get).zip(Some(Request::from_code(request)?)),
            ))
        };
        let arguments = arguments.values(count)?.into_iter().zip(gradients.optional_values(count)?);
        let arguments = arguments.zip(requests.get(count)?).map(argument).collect::<Result<_>>()?;
        let states =
            states.values(state_count)?.into_iter().map(NdArray::array).collect::<Result<_>>()?;
        out.hand(Executor::bind(&symbol.symbol()?, device(kind, id), arguments, states)?)
    })
}

/// One request for all arguments if `count` is 0, a list if there are no names, or else a map.
fn read_requests(
    symbol: &Symbol,
    count: u32,
    names: &List<Text>,
    requests: &List<Text>,
) -> Result<Vec<Request>> {
    let arguments = variable_names(symbol, Some(false));
    if requests.is_null() {
        return Ok(vec![Request::Null; arguments.len()]);
    }
    let requests = requests
        .texts(count.max(1))?
        .into_iter()
        .map(Request::from_name)
        .collect::<Result<Vec<_>>>()?;
    if count == 0 {
        return Ok(vec![requests[0]; arguments.len()]);
    }
    if names.is_null() {
        ensure!(
            requests.len() == arguments.len(),
            "grad_req has {count} items, but the symbol has {} arguments",
            arguments.len()
        );
        return Ok(requests);
    }
    let by_name: std::collections::HashMap<&str, Request> =
        names.texts(count)?.into_iter().zip(requests).collect();
    Ok(arguments
        .iter()
        .map(|name| by_name.get(name.as_str()).copied().unwrap_or(Request::Null))
        .collect())
}

/// Where a new executor and its arrays go.
struct Bound {
    argument_count: Out<u32>,
    arguments: Arrays,
    gradients: Arrays,
    state_count: Out<u32>,
    states: Arrays,
    out: Out<*mut c_void>,
}

impl Bound {
    fn set(&self, executor: Executor) -> Result<()> {
        let (states, arguments): (Vec<&Binding>, Vec<_>) =
            executor.bindings().iter().partition(|binding| binding.variable.is_auxiliary);
        let array = |binding: &&Binding| NdArray::from(binding.array.clone());
        let gradient = |binding: &&Binding| {
            binding.gradient.as_ref().map_or(std::ptr::null_mut(), |(array, _)| {
                NdArray::from(array.clone()).into_handle()
            })
        };
        let slot = slot!();
        self.argument_count.set_count(arguments.len())?;
        self.arguments.set(slot.handles(arguments.iter().map(array)))?;
        self.gradients.set(slot.list(arguments.iter().map(gradient)))?;
        self.state_count.set_count(states.len())?;
        self.states.set(slot.handles(states.iter().map(array)))?;
        self.out.hand(executor)
    }
}

macro_rules! simple_bind {
    ($($name:ident($dim:ty);)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(
            symbol: Handle<SymbolCell>, kind: c_int, id: c_int,
            group_count: u32, group_names: List<Text>, group_kinds: List<c_int>, group_ids: List<c_int>,
            request_count: u32, request_names: List<Text>, requests: List<Text>,
            shape_count: u32, shape_names: List<Text>, dims: List<$dim>, offsets: List<u32>,
            dtype_count: u32, dtype_names: List<Text>, dtypes: List<c_int>,
            storage_count: u32, storage_names: List<Text>, storage_types: List<c_int>,
            shared_count: u32, shared_names: List<Text>,
            buffer_count: Out<c_int>, buffer_names: List<Text>, buffers: List<Handle<NdArray>>,
            new_buffer_names: Out<*const *const c_char>, new_buffers: Arrays,
            argument_count: Out<u32>, arguments: Arrays, gradients: Arrays,
            state_count: Out<u32>, states: Arrays,
            shared: Handle<Executor>, out: Out<*mut c_void>,
        ) -> c_int {
            status(|| {
                let symbol = symbol.symbol()?;
                let read_buffers = |count: u32| -> Result<_> {
                    let named = buffer_names.texts(count)?.into_iter().zip(buffers.values(count)?);
                    named.map(|(name, array)| Ok((name.to_owned(), array.array()?))).collect()
                };
                let mut options = BindOptions {
                    shapes: shape_names.texts(shape_count)?.into_iter().zip(read_shapes(shape_count, &offsets, &dims)?).collect(),
                    dtypes: dtype_names.texts(dtype_count)?.into_iter().zip(read_dtypes(dtype_count, &dtypes)?).collect(),
                    storage: storage_names.texts(storage_count)?.into_iter().zip(storage_types.get(storage_count)?.iter().copied().map(StorageKind)).collect(),
                    groups: group_names.texts(group_count)?.into_iter().zip(group_devices(group_count, &group_kinds, &group_ids)?).collect(),
                    requests: read_requests(&symbol, request_count, &request_names, &requests)?,
                    shared_executor: shared.optional()?,
                    shared_names: shared_names.texts(shared_count)?,
                    // A negative count means that there is no such map.
                    shared_buffers: u32::try_from(*buffer_count.given()?).ok().map(read_buffers).transpose()?,
                };
                let executor = Executor::simple_bind(&symbol, device(kind, id), &mut options)?;
                if let Some(buffers) = options.shared_buffers {
                    let slot = slot!();
                    buffer_count.set_count(buffers.len())?;
                    new_buffer_names.set(slot.texts(buffers.keys()))?;
                    new_buffers.set(slot.handles(buffers.values().cloned().map(NdArray::from)))?;
                }
                Bound { argument_count, arguments, gradients, state_count, states, out }.set(executor)
            })
        }
    )*};
}
simple_bind! {
    MXExecutorSimpleBindEx(c_int);
    MXExecutorSimpleBindEx64(i64);
}

#[unsafe(no_mangle)]
extern "C" fn MXExecutorReshapeEx(
    partial: c_int,
    may_grow: c_int,
    _kind: c_int,
    _id: c_int,
    group_count: u32,
    _group_names: List<Text>,
    group_kinds: List<c_int>,
    group_ids: List<c_int>,
    shape_count: u32,
    shape_names: List<Text>,
    dims: List<c_int>,
    offsets: List<u32>,
    argument_count: Out<u32>,
    arguments: Arrays,
    gradients: Arrays,
    state_count: Out<u32>,
    states: Arrays,
    executor: Handle<Executor>,
    out: Out<*mut c_void>,
) -> c_int {
    status(|| {
        group_devices(group_count, &group_kinds, &group_ids)?;
        let shapes = shape_names
            .texts(shape_count)?
            .into_iter()
            .zip(read_shapes(shape_count, &offsets, &dims)?)
            .collect();
        let reshaped = executor.get()?.reshape(&shapes, partial != 0, may_grow != 0)?;
        Bound { argument_count, arguments, gradients, state_count, states, out }.set(reshaped)
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXExecutorFree(executor: Handle<Executor>) -> c_int {
    status(|| executor.free())
}

#[unsafe(no_mangle)]
extern "C" fn MXExecutorOutputs(executor: Handle<Executor>, count: Out<u32>, out: Arrays) -> c_int {
    status(|| {
        let outputs = executor.get()?.outputs();
        count.set_count(outputs.len())?;
        out.set(slot!().handles(outputs.into_iter().map(NdArray::from)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXExecutorForward(executor: Handle<Executor>, is_training: c_int) -> c_int {
    status(|| executor.get()?.forward(is_training != 0))
}

#[unsafe(no_mangle)]
extern "C" fn MXExecutorBackward(
    executor: Handle<Executor>,
    count: u32,
    heads: List<Handle<NdArray>>,
) -> c_int {
    status(|| {
        let heads: Vec<_> =
            heads.optional_values(count)?.into_iter().map(|head| head?.get()).collect();
        executor.get()?.backward(&heads)
    })
}

/// The gradients follow the mode of the forward pass, so `is_training` is not read.
#[unsafe(no_mangle)]
extern "C" fn MXExecutorBackwardEx(
    executor: Handle<Executor>,
    count: u32,
    heads: List<Handle<NdArray>>,
    _is_training: c_int,
) -> c_int {
    MXExecutorBackward(executor, count, heads)
}

#[unsafe(no_mangle)]
extern "C" fn MXExecutorPrint(executor: Handle<Executor>, out: Out<*const c_char>) -> c_int {
    status(|| executor.get()?.describe().and_then(|text| out.set(slot!().text(text))))
}
