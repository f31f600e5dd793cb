//! Builds, inspects, loads and saves symbols.

use std::ffi::{c_char, c_int};

use remx_abi::Result;
use remx_runtime::files;
use remx_runtime::symbol::{Symbol, SymbolCell};

use crate::ffi::{Handle, List, New, NewList, Out, Slot, Text, pairs, slot, status};
use crate::library::with_plugins;
use crate::operators::OpHandle;

pub type Names = Out<*const *const c_char>;

impl Handle<SymbolCell> {
    pub fn symbol(&self) -> Result<Symbol> {
        Ok(self.get()?.get())
    }
}

fn make(out: &New<SymbolCell>, symbol: impl FnOnce() -> Result<Symbol>) -> c_int {
    with_plugins(|| out.hand(SymbolCell::from(symbol()?)))
}

pub fn without_amp_casts(symbol: &Symbol) -> Symbol {
    symbol.bypass(&["amp_cast", "amp_multicast"])
}

fn symbols(list: &List<Handle<SymbolCell>>, count: u32) -> Result<Vec<Symbol>> {
    list.get(count)?.iter().map(Handle::symbol).collect()
}

#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolCreateAtomicSymbol(
    op: OpHandle,
    count: u32,
    keys: List<Text>,
    values: List<Text>,
    out: New<SymbolCell>,
) -> c_int {
    make(&out, || Symbol::atomic(op.get()?, &pairs(count, &keys, &values)?))
}

#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolCreateVariable(name: Text, out: New<SymbolCell>) -> c_int {
    make(&out, || Ok(Symbol::variable(name.get()?)))
}

#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolCreateGroup(
    count: u32,
    members: List<Handle<SymbolCell>>,
    out: New<SymbolCell>,
) -> c_int {
    make(&out, || Ok(Symbol::group(symbols(&members, count)?)))
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolCreateFromFile(path: Text, out: New<SymbolCell>) -> c_int {
    make(&out, || files::load_symbol(path.path()?))
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolCreateFromJSON(json: Text, out: New<SymbolCell>) -> c_int {
    make(&out, || Symbol::from_json(json.bytes()?))
}

#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolCopy(symbol: Handle<SymbolCell>, out: New<SymbolCell>) -> c_int {
    make(&out, || Ok(symbol.symbol()?.deep_copy()))
}

#[unsafe(no_mangle)]
extern "C" fn MXShallowCopySymbol(symbol: Handle<SymbolCell>, out: New<SymbolCell>) -> c_int {
    make(&out, || symbol.symbol())
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolRemoveAmpCast(symbol: Handle<SymbolCell>, out: New<SymbolCell>) -> c_int {
    make(&out, || Ok(without_amp_casts(&symbol.symbol()?)))
}

#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolGetInternals(symbol: Handle<SymbolCell>, out: New<SymbolCell>) -> c_int {
    make(&out, || Ok(symbol.symbol()?.internals()))
}

#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolGetChildren(symbol: Handle<SymbolCell>, out: New<SymbolCell>) -> c_int {
    make(&out, || Ok(symbol.symbol()?.children()))
}

#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolGetOutput(
    symbol: Handle<SymbolCell>,
    index: u32,
    out: New<SymbolCell>,
) -> c_int {
    make(&out, || symbol.symbol()?.output(index as usize))
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolGetInputSymbols(
    symbol: Handle<SymbolCell>,
    out: NewList<SymbolCell>,
    count: Out<c_int>,
) -> c_int {
    status(|| {
        let variables = symbol.symbol()?.variables();
        count.set_count(variables.len())?;
        out.hand_all(slot!(), variables.into_iter().map(SymbolCell::from))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolFree(symbol: Handle<SymbolCell>) -> c_int {
    status(|| symbol.free())
}

#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolCompose(
    symbol: Handle<SymbolCell>,
    name: Text,
    count: u32,
    keys: List<Text>,
    arguments: List<Handle<SymbolCell>>,
) -> c_int {
    status(|| {
        let keys = (!keys.is_null()).then(|| keys.texts(count)).transpose()?;
        let composed = symbol.symbol()?.compose(
            name.optional()?,
            keys.as_deref(),
            &symbols(&arguments, count)?,
        )?;
        symbol.get().map(|cell| cell.set(composed))
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolSaveToFile(symbol: Handle<SymbolCell>, path: Text) -> c_int {
    status(|| files::save_symbol(path.path()?, &symbol.symbol()?))
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolSaveToJSON(symbol: Handle<SymbolCell>, out: Out<*const c_char>) -> c_int {
    status(|| out.set(slot!().text(symbol.symbol()?.listing().to_json())))
}

#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolPrint(symbol: Handle<SymbolCell>, out: Out<*const c_char>) -> c_int {
    status(|| out.set(slot!().text(symbol.symbol()?.listing().to_string())))
}

fn return_attr(
    slot: Slot,
    value: Option<String>,
    out: &Out<*const c_char>,
    found: &Out<c_int>,
) -> Result<()> {
    found.set(value.is_some().into())?;
    out.set(value.map_or(std::ptr::null(), |value| slot.text(value)))
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolGetName(
    symbol: Handle<SymbolCell>,
    out: Out<*const c_char>,
    found: Out<c_int>,
) -> c_int {
    status(|| return_attr(slot!(), symbol.symbol()?.attr("name"), &out, &found))
}

#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolGetAttr(
    symbol: Handle<SymbolCell>,
    key: Text,
    out: Out<*const c_char>,
    found: Out<c_int>,
) -> c_int {
    status(|| return_attr(slot!(), symbol.symbol()?.attr(key.get()?), &out, &found))
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolSetAttr(symbol: Handle<SymbolCell>, key: Text, value: Text) -> c_int {
    status(|| symbol.symbol()?.set_attr(key.get()?, value.get()?))
}

/// The count is of pairs, and the list has each key followed by its value.
fn return_pairs(
    slot: Slot,
    pairs: Vec<(String, String)>,
    count: &Out<u32>,
    out: &Names,
) -> Result<()> {
    count.set_count(pairs.len())?;
    out.set(slot.texts(pairs.into_iter().flat_map(<[String; 2]>::from)))
}

#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolListAttr(
    symbol: Handle<SymbolCell>,
    count: Out<u32>,
    out: Names,
) -> c_int {
    status(|| return_pairs(slot!(), symbol.symbol()?.all_attrs(), &count, &out))
}

#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolListAttrShallow(
    symbol: Handle<SymbolCell>,
    count: Out<u32>,
    out: Names,
) -> c_int {
    status(|| return_pairs(slot!(), symbol.symbol()?.own_attrs(), &count, &out))
}

fn return_names(slot: Slot, names: Vec<String>, count: &Out<u32>, out: &Names) -> Result<()> {
    count.set_count(names.len())?;
    out.set(slot.texts(names))
}

/// The names of the variables that are, or are not, auxiliary states; or of all.
pub fn variable_names(symbol: &Symbol, auxiliary: Option<bool>) -> Vec<String> {
    let variables = symbol.listing().variables().into_iter();
    variables
        .filter(|variable| auxiliary.is_none_or(|kind| kind == variable.is_auxiliary))
        .map(|variable| variable.name)
        .collect()
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolListArguments(
    symbol: Handle<SymbolCell>,
    count: Out<u32>,
    out: Names,
) -> c_int {
    status(|| return_names(slot!(), variable_names(&symbol.symbol()?, Some(false)), &count, &out))
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolListAuxiliaryStates(
    symbol: Handle<SymbolCell>,
    count: Out<u32>,
    out: Names,
) -> c_int {
    status(|| return_names(slot!(), variable_names(&symbol.symbol()?, Some(true)), &count, &out))
}

#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolListOutputs(
    symbol: Handle<SymbolCell>,
    count: Out<u32>,
    out: Names,
) -> c_int {
    status(|| return_names(slot!(), symbol.symbol()?.output_names(), &count, &out))
}

#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolGetNumOutputs(symbol: Handle<SymbolCell>, count: Out<u32>) -> c_int {
    status(|| count.set_count(symbol.symbol()?.output_count()))
}
