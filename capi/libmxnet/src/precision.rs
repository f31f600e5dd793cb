//! Quantization and mixed precision. The graph passes of the quantization plugin do the work.

use std::ffi::{c_char, c_int};

use remx_abi::{DType, Result, error, note};
use remx_runtime::host::passes::{Optimized, PassOptions};
use remx_runtime::symbol::{Symbol, SymbolCell};
use serde_json::{Map, Value, json};

use crate::ffi::{Handle, List, New, Out, Text, slot, status};
use crate::infer::read_dtypes;

/// Runs a pass. The symbol's types are inferred for it if those of some variables are given.
fn run_pass(
    symbol: &Symbol,
    pass: &str,
    options: &[(&str, String)],
    dtypes: Option<Vec<(&str, DType)>>,
) -> Result<Optimized> {
    let given = PassOptions {
        options: options.iter().map(|(key, value)| (*key, value.as_str())).collect(),
        skip_inference: dtypes.is_none(),
        dtypes: dtypes.unwrap_or_default(),
        ..PassOptions::default()
    };
    symbol.optimize(pass, &given)
}

fn json_list(count: u32, names: &List<Text>) -> Result<String> {
    Ok(json!(names.texts(count)?).to_string())
}

/// Each `[node, output]` of the symbol's JSON, with the name under which a monitor sees it.
fn output_names(symbol: &Symbol) -> Result<String> {
    let all = symbol.internals();
    let graph: Value = serde_json::from_str(&all.listing().to_json())?;
    let heads = graph["heads"].as_array().into_iter().flatten();
    let pairs = heads.zip(all.output_names()).map(|(head, name)| json!([[head[0], head[1]], name]));
    Ok(pairs.collect::<Value>().to_string())
}

/// Makes a symbol that computes in 8-bit integers, and names the values to observe for its calibration.
#[unsafe(no_mangle)]
pub extern "C" fn MXQuantizeSymbol(
    symbol: Handle<SymbolCell>,
    out: New<SymbolCell>,
    _device_kind: List<c_int>,
    excluded_node_count: u32,
    excluded_nodes: List<Text>,
    excluded_operator_count: u32,
    excluded_operators: List<Text>,
    offline_count: u32,
    offline_params: List<Text>,
    dtype: Text,
    _calibrate: bool,
    mode: Text,
    granularity: Text,
    observed_count: Out<u32>,
    observed_names: Out<*const *const c_char>,
) -> c_int {
    status(|| {
        let symbol = symbol.symbol()?;
        let options = [
            ("excluded_nodes", json_list(excluded_node_count, &excluded_nodes)?),
            ("excluded_ops", json_list(excluded_operator_count, &excluded_operators)?),
            ("offline_params", json_list(offline_count, &offline_params)?),
            ("dtype", dtype.get()?.into()),
            ("mode", mode.get()?.into()),
            ("granularity", granularity.get()?.into()),
            ("output_names", output_names(&symbol)?),
        ];
        let quantized = run_pass(&symbol, "quantize", &options, None)?;
        observed_count.set_count(quantized.arguments.len())?;
        observed_names.set(slot!().texts(quantized.arguments.iter().map(|(name, _)| name)))?;
        out.hand(quantized.symbol.into())
    })
}

/// Makes a copy of a quantized symbol with the ranges that were observed for the named values.
#[unsafe(no_mangle)]
pub extern "C" fn MXSetCalibTableToQuantizedSymbol(
    symbol: Handle<SymbolCell>,
    count: u32,
    names: List<Text>,
    minimums: List<f32>,
    maximums: List<f32>,
    out: New<SymbolCell>,
) -> c_int {
    status(|| {
        let symbol = symbol.symbol()?;
        let ranges = minimums.get(count)?.iter().zip(maximums.get(count)?);
        let table = names.texts(count)?.into_iter().zip(ranges);
        let table: Map<_, _> = table.map(|(name, range)| (name.into(), json!(range))).collect();
        let options =
            [("ranges", Value::from(table).to_string()), ("output_names", output_names(&symbol)?)];
        out.hand(run_pass(&symbol, "set_calibration", &options, None)?.symbol.into())
    })
}

/// The operators whose source declares this cast policy.
fn operators_with(policy: &str) -> impl Iterator<Item = &'static str> {
    let operators = remx_registry::slots().into_iter().map(|slot| slot.operator());
    operators.filter(move |it| it.note(note::AMP) == Some(policy)).map(|it| it.name)
}

/// Makes a symbol in which some operators compute in float16 or bfloat16. An operator that is in none
/// of the lists gets the cast policy that its plugin declares.
///
/// Conditional operator `i` needs float32 if its parameter `condition_keys[i]` is among the
/// `condition_values` from `offsets[i]` up to `offsets[i + 1]`.
#[unsafe(no_mangle)]
pub extern "C" fn MXReducePrecisionSymbol(
    symbol: Handle<SymbolCell>,
    out: New<SymbolCell>,
    data_count: u32,
    data_types: List<c_int>,
    offset_count: u32,
    offsets: List<c_int>,
    target_dtype: List<c_int>,
    cast_optional_params: c_int,
    target_count: u32,
    float32_count: u32,
    widest_count: u32,
    conditional_count: u32,
    excluded_count: u32,
    param_count: u32,
    target_operators: List<Text>,
    float32_operators: List<Text>,
    widest_operators: List<Text>,
    conditional_operators: List<Text>,
    excluded_nodes: List<Text>,
    condition_keys: List<Text>,
    condition_values: List<Text>,
    param_names: List<Text>,
    data_names: List<Text>,
) -> c_int {
    status(|| {
        let offsets = offsets.get(offset_count)?;
        let values = condition_values.texts(offsets.last().copied().unwrap_or(0))?;
        let operators = conditional_operators.texts(conditional_count)?;
        let condition = |(index, key): (usize, &str)| {
            let offset = |index: usize| usize::try_from(*offsets.get(index)?).ok();
            let own = offset(index).zip(offset(index + 1)).and_then(|(a, b)| values.get(a..b));
            let own = own.ok_or_else(|| error!("condition {index} has no valid offsets"))?;
            Ok(json!([operators[index], key, own]))
        };
        let conditions = condition_keys.texts(conditional_count)?.into_iter().enumerate();
        let lists = [
            target_operators.texts(target_count)?,
            float32_operators.texts(float32_count)?,
            widest_operators.texts(widest_count)?,
        ];
        let is_listed = |name: &str| lists.iter().chain([&operators]).any(|it| it.contains(&name));
        let with_declared = |list: &[&str], policy: &str| {
            let declared = operators_with(policy).filter(|name| !is_listed(name));
            list.iter()
                .copied()
                .chain(declared.map(|name| name as &str))
                .collect::<Value>()
                .to_string()
        };
        let options = [
            ("target_dtype", read_dtypes(1, &target_dtype)?[0].to_string()),
            ("cast_optional_params", (cast_optional_params != 0).to_string()),
            ("target_dtype_ops", with_declared(&lists[0], "target")),
            ("fp32_ops", with_declared(&lists[1], "float32")),
            ("widest_dtype_ops", with_declared(&lists[2], "widest")),
            (
                "conditional_fp32_ops",
                conditions.map(condition).collect::<Result<Value>>()?.to_string(),
            ),
            ("excluded_nodes", json_list(excluded_count, &excluded_nodes)?),
            ("params", json_list(param_count, &param_names)?),
        ];
        let dtypes =
            data_names.texts(data_count)?.into_iter().zip(read_dtypes(data_count, &data_types)?);
        let cast = run_pass(&symbol.symbol()?, "insert_casts", &options, None)?.symbol;
        out.hand(run_pass(&cast, "settle_casts", &options, Some(dtypes.collect()))?.symbol.into())
    })
}
