//! Shape rules that work in both directions.

use remx_sdk::ErrorKind;
use remx_sdk::prelude::*;

use crate::dims::{product, solve, sum, tie};

/// The first input and the output have one number of elements.
pub fn same_size(shapes: &mut Shapes) -> Result<()> {
    let (Some(mut from), Some(mut to)) = (shapes.dims(In(0)), shapes.dims(Out(0))) else {
        return Ok(());
    };
    // Next to a dimension of 0 an unknown one of the input could be anything.
    if !from.contains(&0) {
        solve(&mut from, product(&to));
    }
    solve(&mut to, product(&from));
    let sizes = [product(&from), product(&to)];
    if sizes[0] != sizes[1] && !sizes.contains(&UNKNOWN) {
        let error = error!("shape {} cannot become {}, of another size", Tuple(&from), Tuple(&to));
        // That is what `NDArray.reshape` raises for a smaller size.
        return Err(if sizes[1] < sizes[0] { error.with_kind(ErrorKind::VALUE) } else { error });
    }
    shapes.set(In(0), from)?;
    shapes.set(Out(0), to)
}

/// The output is the inputs, joined along one of their axes.
pub fn concatenated(shapes: &mut Shapes, axis: i32) -> Result<()> {
    let count = shapes.input_count();
    let ports = || (0..count).map(In).chain([Out(0)]);
    let Some(rank) = ports().find_map(|port| Some(shapes.dims(port)?.len())) else {
        return Ok(());
    };
    let axis = axis_index(axis, rank)?;
    let (mut joint, mut lengths) = (vec![UNKNOWN; rank], Vec::new());
    for port in ports() {
        let dims = shapes.rank(port, rank)?;
        lengths.push(dims[axis]);
        joint.iter_mut().zip(dims).filter(|(a, _)| **a == UNKNOWN).for_each(|(a, b)| *a = b);
    }
    let total = lengths.pop().unwrap_or(UNKNOWN);
    if let [missing] = (0..lengths.len()).filter(|&i| lengths[i] == UNKNOWN).collect::<Vec<_>>()[..]
        && total != UNKNOWN
    {
        lengths[missing] = 0;
        lengths[missing] = (total - sum(&lengths)).max(0);
    }
    lengths.push(sum(&lengths));
    ports().zip(lengths).try_for_each(|(port, length)| {
        joint[axis] = length;
        shapes.set(port, joint.iter().copied())
    })
}

/// The output is the inputs, joined along a new axis.
pub fn stacked(shapes: &mut Shapes, axis: i32) -> Result<()> {
    let count = shapes.input_count();
    shapes.same((0..count).map(In))?;
    let Some(mut dims) = shapes.dims(In(0)) else { return Ok(()) };
    let (rank, axis) = (dims.len(), axis_index(axis, dims.len() + 1)?);
    dims.insert(axis, count as i64);
    shapes.set(Out(0), dims)?;
    tie(shapes, [In(0), Out(0)], (0..rank).map(|i| (i, i + usize::from(i >= axis))))?;
    shapes.same((0..count).map(In))
}

/// For a rank, `order` gives the axis of the input that each axis of the output is.
pub fn permuted(shapes: &mut Shapes, order: &dyn Fn(usize) -> Result<Vec<usize>>) -> Result<()> {
    let Some(dims) = shapes.dims(In(0)).or_else(|| shapes.dims(Out(0))) else { return Ok(()) };
    shapes.rank(In(0), dims.len())?;
    shapes.rank(Out(0), dims.len())?;
    tie(shapes, [In(0), Out(0)], order(dims.len())?.into_iter().zip(0..))
}
