//! Elementwise operators that run on the stored values alone.

use remx_sdk::StorageKind;
use remx_sdk::prelude::*;

use super::{Case, Kernel, Rule, on_dense_inputs, shared_kind};
use crate::arrays::{ABSENT, CSR, DENSE, Dense, Indices, Operand, Sparse, keys};

/// Which keys of the sparse inputs the result stores.
#[derive(Clone, Copy)]
pub enum Pattern {
    Union,
    Intersection,
    First,
}

impl Pattern {
    /// The keys of the result, and where each is in the one list and in the other.
    fn join(self, one: &[i64], other: &[i64]) -> Result<[Indices; 3]> {
        let keys = match self {
            Self::Union => return keys::merge(one, other),
            Self::Intersection => {
                let (few, many) = if one.len() < other.len() { (one, other) } else { (other, one) };
                let found = keys::positions(few, many)?;
                let shared = few.iter().zip(&*found).filter(|found| *found.1 != ABSENT);
                Indices::copy_of(&scratch::collect(shared.map(|found| *found.0)))?
            }
            Self::First => Indices::copy_of(one)?,
        };
        let [left, right] = [one, other].map(|stored| keys::positions(&keys, stored));
        Ok([keys, left?, right?])
    }

    /// The inputs broadcast to the output. Those of another storage count as dense.
    pub fn run(self, case: &Case, call: &Call) -> Result<()> {
        let (inputs, out) = (Operand::inputs(call)?, call.array(Out(0))?);
        let (kind, shape) = (out.storage()?, case.output.shape());
        let is_alike = |input: &&Sparse| input.kind() == kind;
        let mut alike = inputs.iter().filter_map(Operand::sparse).filter(is_alike);
        let first = alike.next().ok_or_else(|| error!("no input is {kind}"))?;
        let (mut values, mut joined) = (vec![first.values.alias()?], None);
        for next in alike {
            let has_same_keys =
                || (first.starts(), first.indices()) == (next.starts(), next.indices());
            if joined.is_none() && has_same_keys() {
                values.push(next.values.alias()?);
                continue;
            }
            let so_far = joined.map_or_else(|| first.keys(), Ok)?;
            let [keys, left, right] = self.join(&so_far, &next.keys()?)?;
            values = values.iter().map(|values| values.gather(&left)).collect::<Result<_>>()?;
            values.push(next.values.gather(&right)?);
            joined = Some(keys);
        }
        let shape_of_values = Sparse::values_shape(kind, shape, values[0].shape()[0]);
        let result = Dense::allocate(&shape_of_values, case.output.dtype())?;
        let result = match joined {
            Some(keys) => Sparse::from_keys(kind, shape, &keys, result)?,
            None => first.with_values(shape, result)?,
        };
        for (index, input) in inputs.iter().enumerate() {
            if input.sparse().filter(is_alike).is_none() {
                values.insert(index, where_stored(input.dense()?, &result)?);
            }
        }
        case.run_dense(&values, &result.values)?;
        result.store(&out)
    }
}

/// What broadcasts to the values of `result` as `input` does to its shape.
fn where_stored(input: Dense, result: &Sparse) -> Result<Dense> {
    let own = [&vec![1; result.shape.len() - input.shape().len()], input.shape()].concat();
    let rows = input.view(&own)?.by_key(result.kind())?;
    match own[..] {
        _ if rows.shape()[0] == 1 => Ok(rows),
        [height, width] if result.kind() == CSR => {
            rows.gather(&result.offsets(if height == 1 { 0 } else { width }, width > 1)?)
        }
        _ => rows.gather(result.indices()),
    }
}

fn on_union(case: &Case, call: &Call) -> Result<()> {
    if call.is_sparse(Out(0)) {
        Pattern::Union.run(case, call)
    } else {
        on_dense_inputs(case, call)
    }
}

pub fn kernel(rule: Rule) -> Kernel {
    Kernel { rule, run: on_union, in_place: true }
}

fn if_zeros_stay(case: &Case, inputs: &[StorageKind], _: StorageKind) -> Option<StorageKind> {
    let has_one_shape = || case.inputs.iter().all(|input| input.shape() == case.output.shape());
    shared_kind(inputs).filter(|_| has_one_shape() && case.keeps_zeros())
}

/// As in MXNet, what is not stored stays 0 even if the other factor is infinite.
fn product(_: &Case, inputs: &[StorageKind], _: StorageKind) -> Option<StorageKind> {
    match *inputs {
        [DENSE, kind] | [kind, DENSE] => shared_kind(&[kind]),
        _ => shared_kind(inputs),
    }
}

#[rustfmt::skip]
const ZERO_PRESERVING: &[&str] = &[
    "abs", "sign", "negative", "relu", "ceil", "floor", "trunc", "fix", "round", "rint", "square",
    "sqrt", "cbrt", "expm1", "log1p", "sin", "tan", "arcsin", "arctan", "sinh", "tanh", "arcsinh",
    "arctanh", "degrees", "radians", "_contrib_round_ste", "_contrib_sign_ste", "_mul_scalar",
    "_div_scalar", "_maximum", "_minimum", "_hypot",
];

/// The parameters decide whether these keep zeros. Gradients are made of `_expression`.
#[rustfmt::skip]
const SOMETIMES_ZERO_PRESERVING: &[&str] = &[
    "clip", "_equal_scalar", "_not_equal_scalar", "_greater_scalar", "_greater_equal_scalar",
    "_lesser_scalar", "_lesser_equal_scalar", "_expression",
];

register!(|offers| {
    kernel(|_, inputs, _| shared_kind(inputs)).offer(offers, ZERO_PRESERVING);
    kernel(if_zeros_stay).offer(offers, SOMETIMES_ZERO_PRESERVING);
    kernel(|case, inputs, wished| if_zeros_stay(case, inputs, wished).or(Some(DENSE)))
        .offer(offers, &["_plus_scalar", "_minus_scalar"]);
    kernel(|case, inputs, wished| if_zeros_stay(case, inputs, wished).filter(|&kind| kind == CSR))
        .offer(offers, &["_contrib_quadratic"]);
    kernel(product).offer(offers, &["elemwise_mul"]);
    kernel(|case, inputs, _| {
        (inputs == [CSR, DENSE] && case.inputs[0].shape() == case.output.shape()).then_some(CSR)
    })
    .offer(offers, &["broadcast_mul", "broadcast_div"]);
});
