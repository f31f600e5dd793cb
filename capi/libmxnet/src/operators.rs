//! Lists, describes and calls operators.

use std::ffi::{c_char, c_int, c_uint, c_void};

use remx_abi::{Argument, CustomOp, Result, Schema, ensure, error, role};
use remx_runtime::autograd::NdArray;
use remx_runtime::{autograd, operator};

use crate::ffi::{Handle, List, NewList, Out, Text, lasting, pairs, slot, status};
use crate::library::with_plugins;
use crate::ndarray::storage_code;

/// `OpHandle` and `AtomicSymbolCreator`: the address of a slot of the registry.
#[repr(transparent)]
pub struct OpHandle(*const remx_registry::Slot);

impl OpHandle {
    pub fn get(&self) -> Result<&'static remx_registry::Slot> {
        ensure!(!self.0.is_null(), "the operator handle is null");
        // SAFETY: the caller passes a handle of some kind.
        unsafe { remx_registry::Slot::at(self.0) }
            .ok_or_else(|| error!("the handle is not a valid OpHandle"))
    }
}

/// Callers compare handles, so an operator has one for all its names.
fn without_alias(named: &'static remx_registry::Slot) -> &'static remx_registry::Slot {
    let own = remx_registry::slot(named.operator().name);
    own.filter(|own| std::ptr::eq(own.operator(), named.operator())).unwrap_or(named)
}

pub fn public_slots() -> Vec<&'static remx_registry::Slot> {
    let is_listed = |schema: &Schema| !schema.internal && schema.role != role::UNLISTED;
    remx_registry::slots().into_iter().filter(|slot| is_listed(&slot.operator().schema)).collect()
}

#[unsafe(no_mangle)]
pub extern "C" fn MXListAllOpNames(count: Out<c_uint>, names: Out<*const *const c_char>) -> c_int {
    with_plugins(|| {
        let slots = public_slots();
        count.set_count(slots.len())?;
        names.set(lasting::texts(slots.iter().map(|slot| slot.name())))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolListAtomicSymbolCreators(
    count: Out<c_uint>,
    out: Out<*const OpHandle>,
) -> c_int {
    with_plugins(|| {
        let mut slots = public_slots();
        slots.retain(|slot| slot.name() == slot.operator().name);
        count.set_count(slots.len())?;
        out.set(lasting::pointers(slots.into_iter().map(std::ptr::from_ref)).cast())
    })
}

#[unsafe(no_mangle)]
extern "C" fn NNGetOpHandle(name: Text, out: Out<OpHandle>) -> c_int {
    with_plugins(|| out.set(OpHandle(without_alias(operator::by_name(name.get()?)?))))
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolGetAtomicSymbolName(op: OpHandle, name: Out<*const c_char>) -> c_int {
    status(|| name.set(lasting::text(op.get()?.operator().name)))
}

/// Where an operator's or an iterator's description goes.
pub struct Description {
    pub name: Out<*const c_char>,
    pub doc: Out<*const c_char>,
    pub count: Out<c_uint>,
    /// The arguments' names, types and docs.
    pub columns: [Out<*const *const c_char>; 3],
}

/// Python pastes docs into a raw string in triple quotes, which they must not be able to end.
fn inert(doc: &str) -> String {
    let doc = doc.replace("\"\"\"", "'''");
    if doc.ends_with(['\\', '"']) { doc + " " } else { doc }
}

impl Description {
    pub fn set(&self, name: &str, schema: &Schema) -> Result<()> {
        self.name.set(lasting::text(name))?;
        self.doc.set(lasting::text(inert(&schema.doc)))?;
        self.count.set_count(schema.arguments.len())?;
        let columns: [fn(&Argument) -> &str; 3] = [|a| &a.name, |a| &a.type_info, |a| &a.doc];
        let mut columns = self.columns.iter().zip(columns);
        columns.try_for_each(|(out, column)| {
            out.set(lasting::texts(schema.arguments.iter().map(column).map(inert)))
        })
    }
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolGetAtomicSymbolInfo(
    op: OpHandle,
    name: Out<*const c_char>,
    doc: Out<*const c_char>,
    count: Out<c_uint>,
    names: Out<*const *const c_char>,
    types: Out<*const *const c_char>,
    docs: Out<*const *const c_char>,
    count_parameter: Out<*const c_char>,
    return_type: Out<*const c_char>,
) -> c_int {
    status(|| {
        let operator = op.get()?.operator();
        Description { name, doc, count, columns: [names, types, docs] }
            .set(operator.name, &operator.schema)?;
        return_type.set_if_wanted(std::ptr::null());
        count_parameter.set(lasting::text(&operator.schema.count_parameter))
    })
}

/// Calls `invoke` with the outputs that the caller gave, or else returns the ones that it makes.
pub fn with_outputs(
    count: &Out<c_int>,
    outputs: &NewList<NdArray>,
    storage_types: Option<&Out<*const c_int>>,
    invoke: impl FnOnce(&[&NdArray]) -> Result<Vec<NdArray>>,
) -> Result<()> {
    let given = outputs.given()?;
    let given = if given.is_null() { Vec::new() } else { given.values(*count.given()?)? };
    let made = invoke(&given)?;
    let codes = || given.iter().copied().chain(&made).map(storage_code).collect::<Vec<_>>();
    let codes = storage_types.map(|out| (out, codes()));
    let slot = slot!();
    if given.is_empty() {
        count.set_count(made.len())?;
        outputs.hand_all(slot, made)?;
    }
    codes.map_or(Ok(()), |(out, codes)| out.set(slot.list(codes)))
}

#[unsafe(no_mangle)]
extern "C" fn MXImperativeInvoke(
    op: OpHandle,
    input_count: c_int,
    inputs: List<Handle<NdArray>>,
    output_count: Out<c_int>,
    outputs: NewList<NdArray>,
    attr_count: c_int,
    keys: List<Text>,
    values: List<Text>,
) -> c_int {
    status(|| {
        let (attrs, inputs) = (pairs(attr_count, &keys, &values)?, inputs.values(input_count)?);
        with_outputs(&output_count, &outputs, None, |given| {
            autograd::invoke(op.get()?, &attrs, &inputs, given)
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXImperativeInvokeEx(
    op: OpHandle,
    input_count: c_int,
    inputs: List<Handle<NdArray>>,
    output_count: Out<c_int>,
    outputs: NewList<NdArray>,
    attr_count: c_int,
    keys: List<Text>,
    values: List<Text>,
    storage_types: Out<*const c_int>,
) -> c_int {
    status(|| {
        let (attrs, inputs) = (pairs(attr_count, &keys, &values)?, inputs.values(input_count)?);
        with_outputs(&output_count, &outputs, Some(&storage_types), |given| {
            autograd::invoke(op.get()?, &attrs, &inputs, given)
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXCustomOpRegister(op_type: Text, creator: *const c_void) -> c_int {
    status(|| {
        ensure!(!creator.is_null(), "the creator of a custom operator is null");
        // SAFETY: the caller passes a `CustomOpPropCreator`, which is all that a `CustomOp` holds.
        let op = unsafe { std::mem::transmute::<*const c_void, CustomOp>(creator) };
        remx_registry::register_custom_op(op_type.get()?, op);
        Ok(())
    })
}
