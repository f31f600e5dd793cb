//! NNVM's names for operators and symbols. The handles are the same as MXNet's.

use std::ffi::{c_char, c_int};

use remx_abi::{Result, bail};
use remx_runtime::symbol::SymbolCell;

use crate::ffi::{Handle, List, New, NewList, Out, Text, pairs, set_last_error, slot, status};
use crate::operators::{self, OpHandle};
use crate::symbol::{self, Names, variable_names};

macro_rules! same_as {
    ($($name:ident($($argument:ident: $type:ty),*) = $twin:path;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: $type),*) -> c_int {
            $twin($($argument),*)
        }
    )*};
}
same_as! {
    NNListAllOpNames(count: Out<u32>, names: Names) = operators::MXListAllOpNames;
    NNListUniqueOps(count: Out<u32>, out: Out<*const OpHandle>) = operators::MXSymbolListAtomicSymbolCreators;
    NNSymbolCreateAtomicSymbol(op: OpHandle, count: u32, keys: List<Text>, values: List<Text>, out: New<SymbolCell>) = symbol::MXSymbolCreateAtomicSymbol;
    NNSymbolCreateVariable(name: Text, out: New<SymbolCell>) = symbol::MXSymbolCreateVariable;
    NNSymbolCreateGroup(count: u32, members: List<Handle<SymbolCell>>, out: New<SymbolCell>) = symbol::MXSymbolCreateGroup;
    NNSymbolCompose(symbol: Handle<SymbolCell>, name: Text, count: u32, keys: List<Text>, arguments: List<Handle<SymbolCell>>) = symbol::MXSymbolCompose;
    NNSymbolCopy(symbol: Handle<SymbolCell>, out: New<SymbolCell>) = symbol::MXSymbolCopy;
    NNSymbolFree(symbol: Handle<SymbolCell>) = symbol::MXSymbolFree;
    NNSymbolPrint(symbol: Handle<SymbolCell>, out: Out<*const c_char>) = symbol::MXSymbolPrint;
    NNSymbolGetAttr(symbol: Handle<SymbolCell>, key: Text, out: Out<*const c_char>, found: Out<c_int>) = symbol::MXSymbolGetAttr;
    NNSymbolListOutputNames(symbol: Handle<SymbolCell>, count: Out<u32>, out: Names) = symbol::MXSymbolListOutputs;
    NNSymbolGetNumOutputs(symbol: Handle<SymbolCell>, count: Out<u32>) = symbol::MXSymbolGetNumOutputs;
    NNSymbolGetOutput(symbol: Handle<SymbolCell>, index: u32, out: New<SymbolCell>) = symbol::MXSymbolGetOutput;
    NNSymbolGetInternals(symbol: Handle<SymbolCell>, out: New<SymbolCell>) = symbol::MXSymbolGetInternals;
    NNSymbolGetChildren(symbol: Handle<SymbolCell>, out: New<SymbolCell>) = symbol::MXSymbolGetChildren;
}

#[unsafe(no_mangle)]
extern "C" fn NNGetLastError() -> *const c_char {
    crate::ffi::MXGetLastError()
}

#[unsafe(no_mangle)]
extern "C" fn NNAPISetLastError(message: Text) {
    set_last_error(&String::from_utf8_lossy(message.bytes().unwrap_or_default()));
}

#[unsafe(no_mangle)]
extern "C" fn NNGetOpInfo(
    op: OpHandle,
    name: Out<*const c_char>,
    doc: Out<*const c_char>,
    count: Out<u32>,
    names: Names,
    types: Names,
    docs: Names,
    return_type: Out<*const c_char>,
) -> c_int {
    status(|| {
        let operator = op.get()?.operator();
        return_type.set_if_wanted(std::ptr::null());
        let description =
            operators::Description { name, doc, count, columns: [names, types, docs] };
        description.set(operator.name, &operator.schema)
    })
}

#[unsafe(no_mangle)]
extern "C" fn NNSymbolSetAttrs(
    symbol: Handle<SymbolCell>,
    count: u32,
    keys: List<Text>,
    values: List<Text>,
) -> c_int {
    status(|| {
        let symbol = symbol.symbol()?;
        pairs(count, &keys, &values)?.into_iter().try_for_each(|(k, v)| symbol.set_attr(k, v))
    })
}

/// `option` is 0 for those of all nodes, and 1 for the symbol's own.
#[unsafe(no_mangle)]
extern "C" fn NNSymbolListAttrs(
    symbol: Handle<SymbolCell>,
    option: c_int,
    count: Out<u32>,
    out: Names,
) -> c_int {
    match option {
        0 => symbol::MXSymbolListAttr(symbol, count, out),
        1 => symbol::MXSymbolListAttrShallow(symbol, count, out),
        _ => status(|| bail!("{option} is not a depth; expected 0 (all nodes) or 1 (its own)")),
    }
}

/// Whether the inputs must be auxiliary states, if that matters.
fn input_kind(option: c_int) -> Result<Option<bool>> {
    match option {
        0 => Ok(None),
        1 | 2 => Ok(Some(option == 2)),
        _ => bail!(
            "{option} is not a kind of input; expected 0 (all), 1 (read-only) or 2 (auxiliary)"
        ),
    }
}

/// `option` is 0 for all inputs, 1 for the arguments and 2 for the auxiliary states.
#[unsafe(no_mangle)]
extern "C" fn NNSymbolListInputNames(
    symbol: Handle<SymbolCell>,
    option: c_int,
    count: Out<u32>,
    out: Names,
) -> c_int {
    status(|| {
        let names = variable_names(&symbol.symbol()?, input_kind(option)?);
        count.set_count(names.len())?;
        out.set(slot!().texts(names))
    })
}

#[unsafe(no_mangle)]
extern "C" fn NNSymbolListInputVariables(
    symbol: Handle<SymbolCell>,
    option: c_int,
    count: Out<u32>,
    out: NewList<SymbolCell>,
) -> c_int {
    status(|| {
        let (symbol, kind) = (symbol.symbol()?, input_kind(option)?);
        let variables = symbol.variables().into_iter().zip(symbol.listing().variables());
        let wanted = variables.filter(|(_, of)| kind.is_none_or(|kind| kind == of.is_auxiliary));
        let wanted: Vec<_> = wanted.map(|(variable, _)| SymbolCell::from(variable)).collect();
        count.set_count(wanted.len())?;
        out.hand_all(slot!(), wanted)
    })
}

/// Makes the symbol's node run after `earlier`, which becomes part of its graph.
#[unsafe(no_mangle)]
extern "C" fn NNAddControlDeps(symbol: Handle<SymbolCell>, earlier: Handle<SymbolCell>) -> c_int {
    status(|| {
        let ordered = symbol.symbol()?.after(&earlier.symbol()?)?;
        symbol.get().map(|cell| cell.set(ordered))
    })
}
