//! Sums, means and norms.

use bytemuck::Pod;
use remx_sdk::StorageKind;
use remx_sdk::arrays::invoke;
use remx_sdk::prelude::*;
use remx_tensor_spec::axes::Axes;

use super::{Case, Kernel};
use crate::arrays::{CSR, DENSE, Dense, Operand, Sparse};

/// The axis that a reduction leaves of a matrix, or none if it leaves nothing of any array. The
/// outer none is for all else.
fn kept_axis(case: &Case) -> Option<Option<usize>> {
    let (Axes { axis, exclude, .. }, rank) = (case.params()?, case.inputs[0].shape().len());
    let axes = axis.unwrap_or_default();
    match axes[..] {
        [] => Some(None),
        [axis] if rank == 2 => {
            let axis = axis_index(axis, rank).ok()?;
            Some(Some(if exclude { axis } else { 1 - axis }))
        }
        _ => (axes.len() == rank && !exclude).then_some(None),
    }
}

fn rule(case: &Case, inputs: &[StorageKind], _: StorageKind) -> Option<StorageKind> {
    let is_taken = inputs[0].is_sparse()
        && match kept_axis(case)? {
            Some(_) => inputs[0] == CSR,
            None => case.name != "mean",
        };
    is_taken.then_some(DENSE)
}

/// For each row, or each column, the sum of `term` over its values.
fn totals<T: Pod + Sync, A: Number>(
    (csr, kept): (&Sparse, usize),
    values: &[T],
    totals: &mut [A],
    add: impl Fn(A, T) -> A + Sync,
) {
    if kept == 0 {
        return parallel::rows(
            totals,
            1,
            4 * values.len() / csr.starts().len() + 4,
            |row, total| {
                total[0] = values[csr.row(row)].iter().fold(A::zero(), |total, &x| add(total, x));
            },
        );
    }
    totals.fill(A::zero());
    for (&column, &x) in csr.indices().iter().zip(values) {
        totals[column as usize] = add(totals[column as usize], x);
    }
}

fn along_axis(case: &Case, call: &Call, csr: &Sparse, kept: usize) -> Result<()> {
    let divisor = if case.name == "mean" { csr.shape[1 - kept] } else { 1 };
    let order = (case.name == "norm").then(|| case.param("ord").unwrap_or(2));
    if order.is_none() && !csr.values.dtype().is_float() {
        let (values, out) = (csr.values.cast(DType::I64)?, call.output_slice(0));
        totals((csr, kept), values.slice(), out, i64::wrapping_add);
        out.iter_mut().for_each(|total| *total /= divisor.max(1) as i64);
        return Ok(());
    }
    let add = |total: f64, x: f64| match order {
        None => total + x,
        Some(1) => total + x.abs(),
        Some(_) => total + x * x,
    };
    let out = call.output_slice(0);
    match csr.values.dtype() {
        DType::F32 => totals((csr, kept), csr.values.slice(), out, |t, x: f32| add(t, x.into())),
        _ => totals((csr, kept), csr.values.cast(DType::F64)?.slice(), out, add),
    }
    let epilogue =
        |total: f64| if order == Some(2) { total.sqrt() } else { total / divisor as f64 };
    out.iter_mut().for_each(|total| *total = epilogue(*total));
    Ok(())
}

fn run(case: &Case, call: &Call) -> Result<()> {
    let data = Operand::of(call, In(0))?;
    let data = data.sparse().ok_or_else(|| error!("data must be sparse"))?;
    if let Some(Some(kept)) = kept_axis(case) {
        return along_axis(case, call, data, kept);
    }
    // An output that is left alone becomes zeros.
    if data.values.size() > 0 {
        let given = ["ord", "out_dtype"].map(|key| Some((key, case.param::<String>(key)?)));
        let attrs = given.iter().flatten().map(|(key, value)| (*key, value.as_str()));
        let attrs: Vec<_> = attrs.chain([("keepdims", "1")]).collect();
        let (values, out) = (data.values.flat()?, Dense::of(call, Out(0))?.flat()?);
        invoke(case.name, &attrs, &[&values.array], &[&out.array])?;
    }
    Ok(())
}

register!(|offers| Kernel { rule, run, in_place: false }.offer(offers, &["sum", "mean", "norm"]));
