//! Refuses names that would break a frontend. Python pastes each operator's names into generated
//! source, and one bad name would stop it from generating any function again.

use remx_abi::{Argument, Error, Result, Schema, bail, ensure, error};
use rustc_hash::FxHashSet;

const KEYWORDS: &str = "False None True __debug__ and as assert async await break class continue \
    def del elif else except finally for from global if import in is lambda nonlocal not or pass \
    raise return try while with yield";
/// Arguments of every generated function, and notes on a node that no operator is shown.
const COMMON_ARGUMENTS: &str =
    "attr name out ctx_group force_mirroring lr_mult mirror_stage wd_mult";
/// What an argument would hide from the body of a generated function.
const GENERATED_CODE: &str = "AttrScope NDArrayBase NameManager SymbolBase _Null \
    _imperative_invoke _k _keys _np _symbol_creator _v _vals _verify_all_legacy_ndarrays \
    _verify_all_np_ndarrays _verify_legacy_symbol _verify_np_symbol dict hasattr isinstance keys \
    kwargs list ndargs sym_args sym_kwargs vals";
/// The modules and classes among which an operator's function is put.
const BESIDE_OPERATORS: &str = "CachedOp NDArray NDArrayBase Symbol SymbolBase _internal contrib \
    image linalg ndarray np npx numpy numpy_extension op random register sparse symbol utils";
/// What `mx.io` has or uses, apart from the iterators of plugins.
const BESIDE_ITERATORS: &str = "CSRNDArray DataBatch DataDesc DataIter DataIterHandle MXDataIter \
    NDArray NDArrayHandle NDArrayIter PrefetchingIter ResizeIter array _LIB _build_param_doc _getdata_by_idx _has_instance _init_data _init_io_module _make_io_iterator \
    _ndarray_cls _slice_along_batch_axis c_str_array check_call \
    concat ctypes io logging mx_real_t mx_uint np py_str sys threading tile utils";
/// Each chooses a module, and is left out of the function's name.
const PREFIXES: &str = "_contrib_ _image_ _linalg_ _np_ _npi_ _npx_ _random_ _sparse_";
const TAKEN: &str = "is taken in the frontend";

fn is_among(words: &str, name: &str) -> bool {
    words.split(' ').any(|word| word == name)
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|letter: char| !letter.is_ascii_digit())
        && name.chars().all(|it| it.is_alphabetic() || it.is_ascii_digit() || it == '_')
}

/// Why Python cannot have this name.
fn objection(name: &str) -> Option<&'static str> {
    if !is_identifier(name) {
        return Some("is not an identifier");
    }
    is_among(KEYWORDS, name).then_some("is a Python keyword")
}

/// As `__all__` is, and MXNet's `__add_scalar__` is not.
fn is_special(name: &str) -> bool {
    let inner = name.strip_prefix("__").and_then(|rest| rest.strip_suffix("__"));
    inner.is_some_and(|inner| !inner.contains('_'))
}

fn without_prefix(name: &str) -> &str {
    PREFIXES.split(' ').find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name)
}

/// For an operator's own name, or an alias.
pub(crate) fn check_operator_name(name: &str, schema: &Schema) -> Result<()> {
    ensure!(name.is_ascii() && is_identifier(name), "'{name}' cannot be the name of an operator");
    if schema.internal {
        return Ok(());
    }
    // `_npx__image_crop` is `mx.npx.image.crop`.
    for function in [without_prefix(name), without_prefix(without_prefix(name))] {
        let is_taken = is_among(BESIDE_OPERATORS, function) || is_special(function);
        if let Some(reason) = objection(function).or(is_taken.then_some(TAKEN)) {
            bail!("'{name}' cannot be the name of an operator: '{function}' {reason}; rename it");
        }
    }
    Ok(())
}

fn is_input(argument: &Argument) -> bool {
    argument.type_info.starts_with("NDArray") || argument.type_info.starts_with("Symbol")
}

fn is_variadic(argument: &Argument) -> bool {
    is_input(argument) && argument.type_info.ends_with("[]")
}

pub(crate) fn check_operator_arguments(schema: &Schema) -> Result<()> {
    if schema.internal {
        return Ok(());
    }
    let mut from_variadic = schema.arguments.iter().skip_while(|argument| !is_variadic(argument));
    let variadic = from_variadic.next();
    if let Some((variadic, later)) = variadic.zip(from_variadic.find(|it| is_input(it))) {
        bail!("the input '{}' follows the variadic '{}'; put that last", later.name, variadic.name);
    }
    let mut seen = FxHashSet::default();
    for argument in &schema.arguments {
        let name = argument.name.as_str();
        // A variadic function takes all else as `**kwargs`.
        let is_in_source = variadic.is_none() || is_variadic(argument);
        let is_taken = is_among(COMMON_ARGUMENTS, name)
            || is_in_source && is_among(GENERATED_CODE, name)
            || is_input(argument) && name == "dtype";
        if let Some(reason) = objection(name).filter(|_| is_in_source).or(is_taken.then_some(TAKEN))
        {
            return Err(refusal(argument, reason));
        }
        ensure!(seen.insert(name), "two of its inputs and parameters are called '{name}'");
    }
    Ok(())
}

/// Its parameters are passed as `**kwargs`, and on to a constructor.
pub(crate) fn check_iterator(name: &str, schema: &Schema) -> Result<()> {
    let is_taken = is_among(BESIDE_ITERATORS, name) || is_special(name);
    if let Some(reason) = objection(name).or(is_taken.then_some(TAKEN)) {
        bail!("'{name}' cannot be the name of a data iterator: it {reason}; rename it");
    }
    let taken = schema.arguments.iter().find(|argument| is_among("handle self", &argument.name));
    taken.map_or(Ok(()), |argument| Err(refusal(argument, TAKEN).within(name)))
}

fn refusal(argument: &Argument, reason: &str) -> Error {
    let kind = if is_input(argument) { "an input" } else { "a parameter" };
    let (name, example) = (&argument.name, format!("{}_", argument.name));
    let example = if is_identifier(&example) { &example } else { "my_name" };
    error!("{kind} cannot be called '{name}', which {reason}; rename it, as in '{example}'")
}
