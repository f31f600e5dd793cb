//! The inference rules that the operators share.

use remx_sdk::Port;
use remx_sdk::prelude::*;

/// States that the ports share their leading axes, and names each of their last axes with a letter.
/// Axes of one letter have one length: `[(In(0), "mn"), (Out(0), "nm")]` is a transposition.
pub fn relate(shapes: &mut Shapes, ports: &[(Port, &str)]) -> Result<()> {
    relate_with_rows_at(shapes, ports, None)
}

/// As [`relate`], for matrices whose rows are along `row_axis`, if it is given.
pub fn relate_with_rows_at(
    shapes: &mut Shapes,
    ports: &[(Port, &str)],
    row_axis: Option<i32>,
) -> Result<()> {
    let ranked = |&(port, letters): &(Port, &str)| Some((port, letters.len(), shapes.dims(port)?));
    let Some((port, least, dims)) = ports.iter().find_map(ranked) else { return Ok(()) };
    let Some(batch) = dims.len().checked_sub(least) else {
        bail!("{} needs at least {least} dimensions, but has {}", shapes.name(port), dims.len());
    };
    let rows = row_axis.map_or(Ok(batch), |axis| axis_index(axis, dims.len()))?;
    ensure!(rows <= batch, "axis is that of the rows, so it cannot be the last one");
    let place = |letter: usize| if letter == 0 { rows } else { batch + letter };

    for &(port, letters) in ports {
        let dims = shapes.rank(port, batch + letters.len())?;
        if let ([first, second], [.., height, width]) = (letters.as_bytes(), &dims[..]) {
            let is_square = height == width || *height.min(width) == UNKNOWN;
            let name = shapes.name(port);
            ensure!(first != second || is_square, "{name} must be square, not {height} by {width}");
        }
    }
    for axis in (0..=batch).filter(|&axis| axis != rows) {
        shapes.same_dim(ports.iter().map(|&(port, _)| (port, axis)))?;
    }
    for letter in ['m', 'n', 'k'] {
        let axes = ports.iter().flat_map(|&(port, letters)| {
            letters.match_indices(letter).map(move |(index, _)| (port, place(index)))
        });
        shapes.same_dim(axes)?;
    }
    Ok(())
}

/// A square matrix gives one of its shape.
pub fn square(shapes: &mut Shapes) -> Result<()> {
    relate(shapes, &[(In(0), "nn"), (Out(0), "nn")])
}

/// A square matrix gives a number in each output.
pub fn square_to_numbers(shapes: &mut Shapes) -> Result<()> {
    relate(shapes, &[(In(0), "nn")])?;
    let Some(dims) = shapes.dims(In(0)) else { return Ok(()) };
    (0..shapes.output_count()).try_for_each(|i| shapes.set(Out(i), dims[..dims.len() - 2].to_vec()))
}

/// As [`relate`], and the first input has no more rows than columns.
pub fn relate_wide(shapes: &mut Shapes, ports: &[(Port, &str)]) -> Result<()> {
    relate(shapes, ports)?;
    if let Some(&[.., rows, columns]) = shapes.dims(In(0)).as_deref() {
        let is_wide = rows <= columns || columns == UNKNOWN;
        ensure!(is_wide, "A must not have more rows than columns, but is {rows} by {columns}");
    }
    Ok(())
}

/// All ports have one floating-point type.
pub fn floats(types: &mut Types) -> Result<()> {
    types.all_same()?;
    types.require_float(In(0))
}

/// As [`floats`], for an operator that `mx.np` has too: integers give float64.
pub fn floats_from_any(types: &mut Types) -> Result<()> {
    match types.get(In(0)) {
        Some(dtype) if !dtype.is_float() => promoted(types),
        _ => floats(types),
    }
}

/// NumPy's rule: integers, and inputs of mixed types, give float64.
pub fn promoted(types: &mut Types) -> Result<()> {
    promoted_from(types, types.input_count())
}

/// As [`promoted`], from the first `count` inputs.
pub fn promoted_from(types: &mut Types, count: usize) -> Result<()> {
    let known: Vec<DType> = (0..count).filter_map(|index| types.get(In(index))).collect();
    let is_narrow = |&dtype: &DType| dtype == known[0] && dtype.is_float() && dtype != DType::F64;
    let dtype = match known.iter().all(is_narrow) {
        true if known.len() < count => return Ok(()),
        true => known[0],
        false => DType::F64,
    };
    (0..types.output_count()).try_for_each(|index| types.set(Out(index), dtype))
}
