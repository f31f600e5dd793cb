//! Subgraphs, and the hooks that tests partition a symbol with.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::{Mutex, PoisonError};

use remx_abi::{NamedTable, PassRef, Result, Tuple, ensure, error};
use remx_runtime::host::passes::PassOptions;
use remx_runtime::operator;
use remx_runtime::symbol::{Symbol, SymbolCell};

use crate::ffi::{Handle, List, New, NewList, Out, Text, slot, status};
use crate::symbol::variable_names;

/// Cuts the body of a loop or condition loose from the graph around it. `inputs` receives what it read from there.
#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolCutSubgraph(
    symbol: Handle<SymbolCell>,
    inputs: NewList<SymbolCell>,
    count: Out<c_int>,
) -> c_int {
    status(|| {
        let (body, outside) = symbol.symbol()?.cut_subgraph();
        symbol.get()?.set(body);
        count.set_count(outside.len())?;
        inputs.hand_all(slot!(), outside.into_iter().map(SymbolCell::from))
    })
}

/// Makes a symbol with the same operator and attributes, to be composed anew.
#[unsafe(no_mangle)]
pub extern "C" fn MXGenAtomicSymbolFromSymbol(
    symbol: Handle<SymbolCell>,
    out: New<SymbolCell>,
) -> c_int {
    status(|| out.hand(symbol.symbol()?.to_atomic()?.into()))
}

/// Makes a symbol whose outputs are the gradients of the sum of this one's, for the named arguments.
#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolGrad(
    symbol: Handle<SymbolCell>,
    count: u32,
    names: List<Text>,
    out: New<SymbolCell>,
) -> c_int {
    status(|| {
        let symbol = symbol.symbol()?;
        let known = variable_names(&symbol, None);
        let position = |name: &str| {
            let found = known.iter().position(|known| known == name);
            found.ok_or_else(|| error!("the symbol has no argument '{name}'"))
        };
        let positions =
            names.texts(count)?.into_iter().map(position).collect::<Result<Vec<_>>>()?;
        ensure!(!positions.is_empty(), "name at least one argument to differentiate for");
        let (count, positions) = ((known.len() + 1).to_string(), Tuple(&positions).to_string());
        let node = Symbol::atomic(
            operator::by_name("_symbol_gradient")?,
            &[("num_args", &count), ("wrt", &positions)],
        )?;
        let arguments = [vec![symbol.clone()], symbol.variables()].concat();
        out.hand(node.compose(Some("gradient"), None, &arguments)?.into())
    })
}

/// For each backend, the operators that it has been told to gather.
static OPERATOR_NAMES: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());

fn with_names<R>(action: impl FnOnce(&mut BTreeMap<String, String>) -> R) -> R {
    action(&mut OPERATOR_NAMES.lock().unwrap_or_else(PoisonError::into_inner))
}

/// The option `op_names` that a hook has set for a backend.
pub fn operator_names(backend: &str) -> Option<String> {
    with_names(|names| names.get(backend).cloned())
}

/// `names` are the operators to gather.
pub fn partition(symbol: &Symbol, backend: &str, names: Option<&str>) -> Result<Symbol> {
    let options = names.map(|names| ("op_names", names)).into_iter().collect();
    run_without_arrays(symbol, backend, options)
}

/// Runs a pass that is given no arrays, and so may make none.
pub fn run_without_arrays(
    symbol: &Symbol,
    backend: &str,
    options: Vec<(&str, &str)>,
) -> Result<Symbol> {
    let optimized = symbol.optimize(
        backend,
        &PassOptions { options, skip_inference: true, ..PassOptions::default() },
    )?;
    let adds_arrays = !(optimized.arguments.is_empty() && optimized.states.is_empty());
    ensure!(!adds_arrays, "the pass makes new arrays, so it must be run with optimize_for");
    Ok(optimized.symbol)
}

/// The symbol that an executor runs: after the pass that `MXNET_SUBGRAPH_BACKEND` names, if that
/// is loaded and keeps the variables in their order. The program has not asked for the pass, so a
/// failure of it is only a warning.
pub fn for_binding(symbol: Symbol) -> Symbol {
    let backend = std::env::var("MXNET_SUBGRAPH_BACKEND").unwrap_or_default();
    if remx_registry::find(PassRef::NAME, &backend).is_none() {
        return symbol;
    }
    let keeps_ports = |partitioned: &Symbol| {
        let agree = |kind| variable_names(partitioned, kind) == variable_names(&symbol, kind);
        let counts = [partitioned, &symbol].map(|symbol| symbol.output_names().len());
        agree(Some(false)) && agree(Some(true)) && counts[0] == counts[1]
    };
    let partitioned = partition(&symbol, &backend, operator_names(&backend).as_deref());
    let warn = |error: &_| remx_registry::warn(format_args!("a graph runs without its {error}"));
    partitioned.inspect_err(warn).ok().filter(keeps_ports).unwrap_or(symbol)
}

/// Partitions a symbol with a backend, which gathers the named operators.
#[unsafe(no_mangle)]
pub extern "C" fn MXBuildSubgraphByOpNames(
    symbol: Handle<SymbolCell>,
    backend: Text,
    count: u32,
    names: List<Text>,
    out: New<SymbolCell>,
) -> c_int {
    status(|| {
        out.hand(
            partition(&symbol.symbol()?, backend.get()?, Some(&names.texts(count)?.join(",")))?
                .into(),
        )
    })
}

/// Tells a backend which operators to gather from now on.
#[unsafe(no_mangle)]
pub extern "C" fn MXSetSubgraphPropertyOpNames(
    backend: Text,
    count: u32,
    names: List<Text>,
) -> c_int {
    status(|| {
        let (backend, list) = (backend.get()?.to_owned(), names.texts(count)?.join(","));
        with_names(|names| names.insert(backend, list));
        Ok(())
    })
}

/// The same as `MXSetSubgraphPropertyOpNames`.
#[unsafe(no_mangle)]
pub extern "C" fn MXSetSubgraphPropertyOpNamesV2(
    backend: Text,
    count: u32,
    names: List<Text>,
) -> c_int {
    MXSetSubgraphPropertyOpNames(backend, count, names)
}

/// Undoes `MXSetSubgraphPropertyOpNames`.
#[unsafe(no_mangle)]
pub extern "C" fn MXRemoveSubgraphPropertyOpNames(backend: Text) -> c_int {
    status(|| backend.get().map(|backend| drop(with_names(|names| names.remove(backend)))))
}

/// The same as `MXRemoveSubgraphPropertyOpNames`.
#[unsafe(no_mangle)]
pub extern "C" fn MXRemoveSubgraphPropertyOpNamesV2(backend: Text) -> c_int {
    MXRemoveSubgraphPropertyOpNames(backend)
}
