//! Whether the parts of a sparse array fit together, and putting their indices in order.

use bytemuck::Pod;
use half::{bf16, f16};
use remx_abi::{DType, Result, Tuple, bail, ensure};

use super::Array;

fn with_indices<R>(part: &Array, action: impl FnOnce(&[i64]) -> R) -> Result<R> {
    part.read(|bytes| action(if bytes.is_empty() { &[] } else { bytemuck::cast_slice(bytes) }))
}

/// Shows `action` where each run of indices starts, and the indices. A row-sparse array has one run.
fn with_runs<R>(parts: &[Array], action: impl FnOnce(&[i64], &[i64]) -> Result<R>) -> Result<R> {
    with_indices(&parts[1], |first| match parts.get(2) {
        None => action(&[0, first.len() as i64], first),
        Some(columns) => with_indices(columns, |columns| {
            let count = columns.len() as i64;
            ensure!(
                first.is_sorted() && first.first() == Some(&0) && first.last() == Some(&count),
                "its indptr must go from 0 to {count}, the number of indices, and never fall"
            );
            action(first, columns)
        })?,
    })?
}

fn check_rising(indices: &[i64], limit: usize, what: &str) -> Result<()> {
    match indices.windows(2).find(|pair| pair[0] >= pair[1]) {
        Some([a, b]) if a == b => bail!("it has the {what} index {a} twice"),
        Some([a, b]) => bail!("its {what} indices must rise, but {b} follows {a}"),
        _ => {}
    }
    for &index in [indices.first(), indices.last()].into_iter().flatten() {
        ensure!(
            (0..limit as i64).contains(&index),
            "it has the {what} index {index}, but {limit} {what}s"
        );
    }
    Ok(())
}

pub(super) fn check_sizes(shape: &[usize], parts: &[Array]) -> Result<()> {
    let (values, count) = (parts[0].shape(), parts[parts.len() - 1].size());
    ensure!(parts[1..].iter().all(|part| part.shape().len() == 1), "its indices must be vectors");
    let needed = if parts.len() == 2 { [&[count], &shape[1..]].concat() } else { vec![count] };
    ensure!(
        values == needed,
        "its data has shape {}, but its indices call for {}",
        Tuple(values),
        Tuple(&needed)
    );
    if let [_, starts, _] = parts {
        let (has, rows) = (starts.size(), shape[0]);
        ensure!(has == rows + 1, "its indptr has {has} elements for {rows} rows");
    }
    Ok(())
}

/// The sizes must have been checked.
pub(super) fn check_indices(shape: &[usize], parts: &[Array]) -> Result<()> {
    with_runs(parts, |starts, indices| match parts.len() {
        2 => check_rising(indices, shape[0], "row"),
        _ => starts.windows(2).enumerate().try_for_each(|(row, ends)| {
            check_rising(&indices[ends[0] as usize..ends[1] as usize], shape[1], "column")
                .map_err(|error| error.within(format_args!("row {row}")))
        }),
    })
}

fn reordered(part: &Array, order: &[usize]) -> Result<Array> {
    let copy = Array::for_spec(&part.spec(), part.device())?;
    let length = part.bytes() / order.len().max(1);
    part.read(|from| {
        copy.write(|to| {
            for (to, &position) in to.chunks_mut(length.max(1)).zip(order) {
                to.copy_from_slice(&from[position * length..][..length]);
            }
        })
    })?;
    Ok(copy)
}

/// Parts for the same elements, with sorted indices. The sizes must have been checked.
pub(super) fn sorted(parts: &[Array]) -> Result<Vec<Array>> {
    let order = with_runs(parts, |starts, indices| {
        let mut order: Vec<usize> = (0..indices.len()).collect();
        for ends in starts.windows(2) {
            order[ends[0] as usize..ends[1] as usize].sort_unstable_by_key(|&at| indices[at]);
        }
        Ok(order)
    })?;
    let mut parts = parts.to_vec();
    for index in [0, parts.len() - 1] {
        parts[index] = reordered(&parts[index], &order)?;
    }
    Ok(parts)
}

fn vector<T: Pod>(elements: &[T], like: &Array) -> Result<Array> {
    let array = Array::allocate(&[elements.len()], like.dtype(), like.device())?;
    array.write(|bytes| bytes.copy_from_slice(bytemuck::cast_slice(elements)));
    Ok(array)
}

fn merged_by<T: Pod>(parts: &[Array], add: fn(T, T) -> T) -> Result<Vec<Array>> {
    let values: Vec<T> = parts[0]
        .read(|bytes| bytes.chunks(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect())?;
    let (mut sums, mut new_starts, mut columns) = (Vec::new(), vec![0], Vec::new());
    with_runs(parts, |starts, indices| {
        for ends in starts.windows(2) {
            for at in ends[0] as usize..ends[1] as usize {
                let repeats = at > ends[0] as usize && indices[at] == indices[at - 1];
                if let (true, Some(sum)) = (repeats, sums.last_mut()) {
                    *sum = add(*sum, values[at]);
                } else {
                    sums.push(values[at]);
                    columns.push(indices[at]);
                }
            }
            new_starts.push(columns.len() as i64);
        }
        Ok(())
    })?;
    [vector(&sums, &parts[0]), vector(&new_starts, &parts[1]), vector(&columns, &parts[2])]
        .into_iter()
        .collect()
}

/// The sorted parts of a CSR matrix, with the values at a repeated column summed, as SciPy does.
pub(super) fn merged(parts: &[Array]) -> Result<Vec<Array>> {
    match parts[0].dtype() {
        DType::F32 => merged_by::<f32>(parts, |a, b| a + b),
        DType::F64 => merged_by::<f64>(parts, |a, b| a + b),
        DType::F16 => merged_by::<f16>(parts, |a, b| a + b),
        DType::BF16 => merged_by::<bf16>(parts, |a, b| a + b),
        DType::U8 | DType::I8 => merged_by(parts, u8::wrapping_add),
        DType::I32 => merged_by(parts, i32::wrapping_add),
        DType::I64 => merged_by(parts, i64::wrapping_add),
        DType::BOOL => merged_by(parts, u8::max),
        other => bail!("it cannot hold {other}"),
    }
}
