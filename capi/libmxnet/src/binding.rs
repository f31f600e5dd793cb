//! Binds symbols to arrays, which makes executors.

use std::ffi::{c_char, c_int};

use remx_abi::{Device, Result, StorageKind, ensure};
use remx_runtime::autograd::NdArray;
use remx_runtime::autograd::Request;
use remx_runtime::device::check_device;
use remx_runtime::model::executor::{BindOptions, Binding, Executor};
use remx_runtime::symbol::{Symbol, SymbolCell};

use crate::ffi::{Handle, List, New, NewList, Out, Text, slot, status};
use crate::infer::{read_dtypes, read_shapes};
use crate::library::device;
use crate::subgraph::for_binding;
use crate::symbol::variable_names;

type Arrays = NewList<NdArray>;

/// All CPU devices share one memory, so these matter only for the arrays that binding makes.
fn read_groups<'a, Groups: FromIterator<(&'a str, Device)>>(
    count: u32,
    names: &'a List<Text>,
    kinds: &List<c_int>,
    ids: &List<c_int>,
) -> Result<Groups> {
    let devices =
        kinds.get(count)?.iter().zip(ids.get(count)?).map(|(&kind, &id)| device(kind, id));
    let groups = names.texts(count)?.into_iter().zip(devices);
    groups.map(|(name, device)| check_device(device).map(|()| (name, device))).collect()
}

#[unsafe(no_mangle)]
extern "C" fn MXExecutorBind(
    symbol: Handle<SymbolCell>,
    kind: c_int,
    id: c_int,
    count: u32,
    arguments: List<Handle<NdArray>>,
    gradients: List<Handle<NdArray>>,
    requests: List<u32>,
    state_count: u32,
    states: List<Handle<NdArray>>,
    out: New<Executor>,
) -> c_int {
    MXExecutorBindX(
        symbol,
        kind,
        id,
        0,
        List::NULL,
        List::NULL,
        List::NULL,
        count,
        arguments,
        gradients,
        requests,
        state_count,
        states,
        out,
    )
}

/// With a device for each `ctx_group`.
#[unsafe(no_mangle)]
extern "C" fn MXExecutorBindX(
    symbol: Handle<SymbolCell>,
    kind: c_int,
    id: c_int,
    group_count: u32,
    group_names: List<Text>,
    group_kinds: List<c_int>,
    group_ids: List<c_int>,
    count: u32,
    arguments: List<Handle<NdArray>>,
    gradients: List<Handle<NdArray>>,
    requests: List<u32>,
    state_count: u32,
    states: List<Handle<NdArray>>,
    out: New<Executor>,
) -> c_int {
    MXExecutorBindEX(
        symbol,
        kind,
        id,
        group_count,
        group_names,
        group_kinds,
        group_ids,
        count,
        arguments,
        gradients,
        requests,
        state_count,
        states,
        Handle::NULL,
        out,
    )
}

/// All executors draw on one pool of memory, so `shared` is not needed.
#[unsafe(no_mangle)]
extern "C" fn MXExecutorBindEX(
    symbol: Handle<SymbolCell>,
    kind: c_int,
    id: c_int,
    group_count: u32,
    group_names: List<Text>,
    group_kinds: List<c_int>,
    group_ids: List<c_int>,
    count: u32,
    arguments: List<Handle<NdArray>>,
    gradients: List<Handle<NdArray>>,
    requests: List<u32>,
    state_count: u32,
    states: List<Handle<NdArray>>,
    _shared: Handle<Executor>,
    out: New<Executor>,
) -> c_int {
    status(|| {
        let groups = read_groups(group_count, &group_names, &group_kinds, &group_ids)?;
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
        let symbol = for_binding(symbol.symbol()?);
        out.hand(Executor::bind(&symbol, device(kind, id), arguments, states)?.placed(&groups)?)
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
    out: New<Executor>,
}

impl Bound {
    fn set(&self, executor: Executor) -> Result<()> {
        let (states, arguments): (Vec<&Binding>, Vec<_>) =
            executor.bindings().iter().partition(|binding| binding.variable.is_auxiliary);
        let array = |binding: &&Binding| NdArray::from(binding.array.clone());
        let gradient = |binding: &&Binding| binding.gradient.clone().map(|(array, _)| array.into());
        let slot = slot!();
        self.argument_count.set_count(arguments.len())?;
        self.arguments.hand_all(slot, arguments.iter().map(array))?;
        self.gradients.hand_all(slot, arguments.iter().map(gradient))?;
        self.state_count.set_count(states.len())?;
        self.states.hand_all(slot, states.iter().map(array))?;
        self.out.hand(executor)
    }
}

macro_rules! simple_bind {
    ($($name:ident($dim:ty);)*) => {$(
        /// Infers the arrays that the symbol needs, and makes them or takes them from `shared` and
        /// `buffers`. A `buffer_count` of -1 means that there are no buffers to share.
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
            shared: Handle<Executor>, out: New<Executor>,
        ) -> c_int {
            status(|| {
                let symbol = for_binding(symbol.symbol()?);
                let read_buffers = |count: u32| -> Result<_> {
                    let named = buffer_names.texts(count)?.into_iter().zip(buffers.values(count)?);
                    named.map(|(name, array)| Ok((name.to_owned(), array.array()?))).collect()
                };
                let mut options = BindOptions {
                    shapes: shape_names.texts(shape_count)?.into_iter().zip(read_shapes(shape_count, &offsets, &dims)?).collect(),
                    dtypes: dtype_names.texts(dtype_count)?.into_iter().zip(read_dtypes(dtype_count, &dtypes)?).collect(),
                    storage: storage_names.texts(storage_count)?.into_iter().zip(storage_types.get(storage_count)?.iter().copied().map(StorageKind)).collect(),
                    groups: read_groups(group_count, &group_names, &group_kinds, &group_ids)?,
                    requests: read_requests(&symbol, request_count, &request_names, &requests)?,
                    shared_executor: shared.optional()?,
                    shared_names: shared_names.texts(shared_count)?,
                    // A negative count means that there is no such map.
                    shared_buffers: u32::try_from(*buffer_count.given()?).ok().map(read_buffers).transpose()?,
                };
                let executor = Executor::simple_bind(&symbol, device(kind, id), &mut options)?.placed(&options.groups)?;
                if let Some(buffers) = options.shared_buffers {
                    let slot = slot!();
                    buffer_count.set_count(buffers.len())?;
                    new_buffer_names.set(slot.texts(buffers.keys()))?;
                    new_buffers.hand_all(slot, buffers.values().cloned().map(NdArray::from))?;
                }
                Bound { argument_count, arguments, gradients, state_count, states, out }.set(executor)
            })
        }
    )*};
}
simple_bind! {
    MXExecutorSimpleBind(u32);
    MXExecutorSimpleBindEx(c_int);
    MXExecutorSimpleBindEx64(i64);
}

macro_rules! reshape {
    ($($name:ident($dim:ty);)*) => {$(
        /// Makes another executor for other shapes, in the same memory where that is large enough.
        #[unsafe(no_mangle)]
        extern "C" fn $name(
            partial: c_int, may_grow: c_int, _kind: c_int, _id: c_int,
            group_count: u32, group_names: List<Text>, group_kinds: List<c_int>, group_ids: List<c_int>,
            shape_count: u32, shape_names: List<Text>, dims: List<$dim>, offsets: List<u32>,
            argument_count: Out<u32>, arguments: Arrays, gradients: Arrays,
            state_count: Out<u32>, states: Arrays,
            executor: Handle<Executor>, out: New<Executor>,
        ) -> c_int {
            status(|| {
                let groups = read_groups(group_count, &group_names, &group_kinds, &group_ids)?;
                let shapes = shape_names.texts(shape_count)?.into_iter().zip(read_shapes(shape_count, &offsets, &dims)?);
                let reshaped = executor.get()?.reshape(&shapes.collect(), partial != 0, may_grow != 0)?;
                Bound { argument_count, arguments, gradients, state_count, states, out }.set(reshaped.placed(&groups)?)
            })
        }
    )*};
}
reshape! {
    MXExecutorReshape(u32);
    MXExecutorReshapeEx(c_int);
}
