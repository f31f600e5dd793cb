//! The steps that many compositions have in common.

use remx_sdk::prelude::*;
use remx_tensor_spec::Strided;

/// 0, 1, 2 and so on.
pub fn arange(count: usize, dtype: DType) -> Value {
    if count == 0 {
        return Value::full(&[0], dtype, 0.0);
    }
    op("_arange").attr("start", 0).attr("stop", count).attr("dtype", dtype).call([])
}

pub fn flat(data: Value) -> Value {
    data.reshape(&[data.size()])
}

/// The array and the index of its axis. Without an axis the array is flattened.
pub fn along(data: Value, axis: Option<i32>) -> Result<(Value, usize)> {
    axis.map_or(Ok((flat(data), 0)), |axis| Ok((data, axis_index(axis, data.shape().len())?)))
}

pub fn concat(parts: impl IntoIterator<Item = Value>, axis: usize) -> Value {
    op("Concat").attr("dim", axis).call(parts)
}

/// The slices across an axis at `positions`, which are in range.
pub fn take(data: Value, positions: Value, axis: usize) -> Value {
    op("take").attr("axis", axis).call([data, positions])
}

pub fn narrowed(data: Value, axis: usize, start: usize, count: usize) -> Value {
    Strided::whole(&data.shape()).narrowed(axis, start, count).of(data)
}

pub fn reversed(data: Value, axes: &[usize]) -> Value {
    axes.iter().copied().fold(Strided::whole(&data.shape()), Strided::reversed).of(data)
}

/// Axis `i` of the result is axis `order[i]`.
pub fn permuted(data: Value, order: &[usize]) -> Value {
    let shape = data.shape();
    let view = Strided::whole(&shape).permuted(order);
    let stays = order.iter().filter(|&&axis| shape[axis] != 1).is_sorted();
    if stays { data.reshape(&view.dims) } else { view.of(data) }
}

/// The order in which `axes` come last.
pub fn order_with_last(axes: &[usize], rank: usize) -> Vec<usize> {
    (0..rank).filter(|axis| !axes.contains(axis)).chain(axes.iter().copied()).collect()
}

/// `data` with `rank` axes, by adding or removing axes of length 1 in front.
pub fn with_rank(name: &str, data: Value, rank: usize) -> Result<Value> {
    let shape = data.shape();
    let (extra, kept) = shape.split_at(shape.len().saturating_sub(rank));
    let fits = extra.iter().all(|&dim| dim == 1);
    ensure!(fits, "{name} has shape {}, but there is room for {rank} dimensions", Tuple(&shape));
    Ok(data.reshape(&[&vec![1; rank - kept.len()], kept].concat()))
}

/// Broadcasts as NumPy does, or says why it cannot.
pub fn broadcast(name: &str, data: Value, target: &[usize]) -> Result<Value> {
    let shape = data.shape();
    let fits = shape.len() <= target.len()
        && shape.iter().rev().zip(target.iter().rev()).all(|(&from, &to)| from == 1 || from == to);
    ensure!(fits, "{name} of shape {} cannot be broadcast to {}", Tuple(&shape), Tuple(target));
    Ok(data.broadcast_to(target))
}

/// States the shape of the output. Unlike a classic operator's, it can be a scalar in any mode.
pub fn set_output(shapes: &mut Shapes, dims: Vec<i64>) -> Result<()> {
    if dims.is_empty() { shapes.rank(Out(0), 0).map(drop) } else { shapes.set(Out(0), dims) }
}
