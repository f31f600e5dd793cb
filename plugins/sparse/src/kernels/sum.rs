//! Sums and differences. Adding a sparse array to a dense one in place touches only its keys.

use remx_sdk::StorageKind;
use remx_sdk::arrays::invoke;
use remx_sdk::prelude::*;

use super::valuewise::Pattern;
use super::{Case, Kernel, shared_kind};
use crate::arrays::{CSR, DENSE, Dense, Indices, Operand, Sparse, keys};

fn rule(case: &Case, inputs: &[StorageKind], _: StorageKind) -> Option<StorageKind> {
    let kind = shared_kind(inputs).filter(|&kind| kind != CSR || case.name != "add_n");
    inputs.iter().any(|kind| kind.is_sparse()).then_some(kind.unwrap_or(DENSE))
}

fn add(case: &Case, total: &Dense, term: &Dense) -> Result<()> {
    let operator = if case.name == "elemwise_sub" { case.name } else { "elemwise_add" };
    if total.size() > 0 {
        invoke(operator, &[], &[&total.array, &term.array], &[&total.array])?;
    }
    Ok(())
}

fn add_at(case: &Case, total: &mut Dense, positions: &[i64], term: &Dense) -> Result<()> {
    let rows = total.gather(positions)?;
    add(case, &rows, term)?;
    total.scatter(positions, &rows);
    Ok(())
}

/// The keys of all lists, merged in pairs so that many short ones stay cheap.
fn all_keys(terms: &[&Sparse]) -> Result<Indices> {
    if let [only] = terms {
        return only.keys();
    }
    let (left, right) = terms.split_at(terms.len() / 2);
    keys::merge(&all_keys(left)?, &all_keys(right)?).map(|[all, ..]| all)
}

fn sparse_sum(case: &Case, call: &Call) -> Result<()> {
    let inputs = Operand::inputs(call)?;
    let terms: Vec<&Sparse> = inputs.iter().filter_map(Operand::sparse).collect();
    let (kind, shape, keys) = (terms[0].kind(), case.output.shape(), all_keys(&terms)?);
    let mut total =
        Dense::zeros(&Sparse::values_shape(kind, shape, keys.len()), case.output.dtype())?;
    for term in terms {
        add_at(case, &mut total, &keys::positions(&term.keys()?, &keys)?, &term.values)?;
    }
    Sparse::from_keys(kind, shape, &keys, total)?.store(&call.array(Out(0))?)
}

fn dense_sum(case: &Case, call: &Call) -> Result<()> {
    let (mut terms, mut total) = (Operand::inputs(call)?, Dense::of(call, Out(0))?);
    for term in &mut terms[1..] {
        if let Operand::Dense(term) = term
            && term.shares_memory(&total)
        {
            *term = term.copied_as(term.dtype())?;
        }
    }
    terms[0].write_dense(&mut total)?;
    terms[1..].iter().try_for_each(|term| match term {
        Operand::Dense(term) => add(case, &total, term),
        Operand::Sparse(term) => {
            add_at(case, &mut total.by_key(term.kind())?, &term.keys()?, &term.values)
        }
    })
}

fn run(case: &Case, call: &Call) -> Result<()> {
    match (call.is_sparse(Out(0)), call.input_count()) {
        (false, _) => dense_sum(case, call),
        (true, ..=2) => Pattern::Union.run(case, call),
        (true, _) => sparse_sum(case, call),
    }
}

register!(|offers| {
    Kernel { rule, run, in_place: true }
        .offer(offers, &["add_n", "elemwise_add", "elemwise_sub", "_grad_add"]);
});
