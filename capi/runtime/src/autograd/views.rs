//! Writable views of arrays. While recording, each is recorded as the operator of its role.

use remx_abi::{ErrorKind, Result, Tuple, ensure, error, role};

use super::caller::record_view;
use super::{NdArray, Tracked};
use crate::array::Array;
use crate::base::mode;
use crate::graph::eager::prepare;
use crate::operator::by_role;

/// The array, and its own history if that is needed.
fn source_of(array: &NdArray) -> Result<Tracked> {
    Ok(Tracked {
        array: array.array()?,
        entry: mode::is_recording().then(|| array.entry()).flatten(),
    })
}

fn recorded(role: &str, attrs: &[(&str, &str)], source: &Tracked, view: Array) -> Result<Tracked> {
    if !source.needs_gradient() {
        let view = Tracked::from(view);
        return Ok(if mode::is_recording() { view.or_constant() } else { view });
    }
    let source = std::slice::from_ref(source);
    let op = prepare(by_role(role)?, attrs, mode::current(), source, &[Some(view.clone())])?;
    Ok(record_view(&op, source, view))
}

fn rows(source: &Tracked, begin: i64, end: i64) -> Result<Tracked> {
    let out_of_range = |text: String| error!("{text} for shape {}", Tuple(source.array.shape()));
    let Some((&length, rest)) = source.array.shape().split_first() else {
        return Err(out_of_range("there is no first axis".into()).with_kind(ErrorKind::INDEX));
    };
    if !(0 <= begin && begin <= end && end as usize <= length) {
        return Err(out_of_range(format!("the range from {begin} to {end} is out of bounds")));
    }
    let shape = [&[(end - begin) as usize], rest].concat();
    let view = source.array.view(begin as usize * rest.iter().product::<usize>(), &shape)?;
    recorded(
        role::SLICE,
        &[("axis", "0"), ("begin", &begin.to_string()), ("end", &end.to_string())],
        source,
        view,
    )
}

fn reinterpret(source: &Tracked, shape: &[usize]) -> Result<Tracked> {
    recorded(role::REINTERPRET, &[], source, source.array.view(0, shape)?)
}

/// The rows from `begin` up to `end`.
pub fn slice(array: &NdArray, begin: i64, end: i64) -> Result<NdArray> {
    Ok(array.with_view(rows(&source_of(array)?, begin, end)?))
}

/// One row, without the first axis.
pub fn at(array: &NdArray, index: i64) -> Result<NdArray> {
    let row = rows(&source_of(array)?, index, index.saturating_add(1))?;
    Ok(array.with_view(match &row.array.shape()[1..] {
        [] if !mode::is_numpy() => row,
        shape => reinterpret(&row, shape)?,
    }))
}

/// `dims` may hold MXNet's codes 0 to -4. A smaller shape views the first elements.
pub fn reshape(array: &NdArray, dims: &[i64], reverse: bool) -> Result<NdArray> {
    let source = source_of(array)?;
    let is_literal =
        |&dim: &i64| dim > 0 || dim == 0 && mode::is_numpy() && source.array.size() == 0;
    if !dims.iter().all(is_literal) {
        let attrs =
            [("shape", &*Tuple(dims).to_string()), ("reverse", if reverse { "1" } else { "0" })];
        let op = prepare(by_role(role::RESHAPE)?, &attrs, mode::current(), &[&source.array], &[])?;
        return Ok(array.with_view(reinterpret(&source, op.outputs[0].shape())?));
    }
    let shape: Vec<usize> = dims.iter().map(|&dim| dim as usize).collect();
    let size = source.array.view(0, &shape)?.size();
    ensure!(
        size == source.array.size() || !mode::is_recording(),
        "while recording, shape {} cannot become the smaller {}",
        Tuple(source.array.shape()),
        Tuple(&shape)
    );
    Ok(array.with_view(reinterpret(&source, &shape)?))
}
