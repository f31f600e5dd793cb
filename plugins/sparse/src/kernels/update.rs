//! The optimizers' steps for a row-sparse gradient. A lazy one changes only the rows that the
//! gradient stores.

use remx_sdk::prelude::*;
use remx_sdk::{Port, StorageKind};

use super::{Case, Kernel};
use crate::arrays::{CSR, Dense, Operand, ROW_SPARSE, Sparse};

const WEIGHT: usize = 0;
const GRAD: usize = 1;

fn rule(_: &Case, inputs: &[StorageKind], _: StorageKind) -> Option<StorageKind> {
    (inputs[GRAD] == ROW_SPARSE && !inputs.contains(&CSR)).then_some(inputs[WEIGHT])
}

/// As in MXNet (optimizer_op.cc), states that are not stored like the weight ask for a full step.
fn is_lazy(case: &Case, call: &Call) -> bool {
    let has_sparse_weight = call.is_sparse(In(WEIGHT));
    let states_match = (2..call.input_count()).all(|i| call.is_sparse(In(i)) == has_sparse_weight);
    let is_asked = case.param("lazy_update").unwrap_or(true);
    match case.name {
        // Without decay the other rows stay as they are anyway.
        "sgd_update" => is_asked || case.param("wd").unwrap_or(0.0) == 0.0,
        "ftrl_update" => states_match && has_sparse_weight,
        _ => states_match && is_asked,
    }
}

/// The memory of an array that is to change. A row-sparse one gets the rows that it lacks.
fn all_rows(call: &Call, port: Port) -> Result<Dense> {
    let operand = Operand::of(call, port)?;
    if operand.sparse().is_some_and(|sparse| !sparse.has_all_rows()) {
        Sparse::with_all_rows(operand.dense()?)?.store(&call.array(port)?)?;
    }
    Dense::of(call, port)
}

fn run(case: &Case, call: &Call) -> Result<()> {
    let grad = Sparse::input(call, GRAD, ROW_SPARSE)?;
    if !call.is_same(In(WEIGHT), Out(0)) {
        Operand::of(call, In(WEIGHT))?.deliver(&call.array(Out(0))?)?;
    }
    let changed = [Out(0)].into_iter().chain((2..call.input_count()).map(In));
    let mut changed = changed.map(|port| all_rows(call, port)).collect::<Result<Vec<_>>>()?;
    let step = |changed: &[Dense], grad: &Dense| {
        case.run_dense([&changed[0], grad].into_iter().chain(&changed[1..]), &changed[0])
    };
    if grad.has_all_rows() || !is_lazy(case, call) {
        return step(&changed, &Operand::Sparse(grad).dense()?);
    }
    let rows = changed.iter().map(|array| array.gather(grad.indices()));
    let rows = rows.collect::<Result<Vec<_>>>()?;
    step(&rows, &grad.values)?;
    changed.iter_mut().zip(&rows).for_each(|(array, rows)| array.scatter(grad.indices(), rows));
    Ok(())
}

register!(|offers| {
    let operators = [
        "sgd_update",
        "sgd_mom_update",
        "adam_update",
        "ftrl_update",
        "_sparse_adagrad_update",
        "_contrib_group_adagrad_update",
    ];
    Kernel { rule, run, in_place: true }.offer(offers, &operators);
});
