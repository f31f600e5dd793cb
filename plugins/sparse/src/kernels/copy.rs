//! Copies, conversions and constants.

use remx_sdk::StorageKind;
use remx_sdk::prelude::*;

use super::{Case, Kernel, Rule, kind_named, on_dense_inputs, shared_kind};
use crate::arrays::{CSR, DENSE, Dense, Operand, ROW_SPARSE, Sparse};

fn convert(_: &Case, call: &Call) -> Result<()> {
    Operand::of(call, In(0))?.deliver(&call.array(Out(0))?)
}

fn clear(case: &Case, call: &Call) -> Result<()> {
    let out = call.array(Out(0))?;
    Sparse::empty(out.storage()?, case.output.shape(), case.output.dtype())?.store(&out)
}

/// As in MXNet, even zeros are stored.
fn fill_all_rows(case: &Case, call: &Call) -> Result<()> {
    let values = Dense::allocate(case.output.shape(), case.output.dtype())?;
    case.run_dense([], &values)?;
    Sparse::with_all_rows(values)?.store(&call.array(Out(0))?)
}

register!(|offers| {
    let mut offer = |run, rule: Rule, operators: &[&'static str]| {
        Kernel { rule, run, in_place: false }.offer(offers, operators)
    };
    offer(
        convert as fn(&Case, &Call) -> _,
        |case, _, _| kind_named(&case.param::<String>("stype")?),
        &["cast_storage"],
    );
    offer(
        convert,
        |_, inputs, wished| Some(if wished == StorageKind::UNKNOWN { inputs[0] } else { wished }),
        &["_copyto", "_copy", "BlockGrad", "make_loss", "_contrib_gradientmultiplier"],
    );
    offer(convert, |_, inputs, _| Some(inputs[1]), &["_identity_with_attr_like_rhs"]);
    offer(clear, |_, inputs, _| shared_kind(inputs), &["zeros_like"]);
    offer(clear, |_, _, wished| shared_kind(&[wished]), &["_zeros", "_zeros_without_dtype"]);
    offer(fill_all_rows, |_, _, wished| (wished == ROW_SPARSE).then_some(wished), &["_set_value"]);
    offer(
        on_dense_inputs,
        |_, inputs, _| (inputs[0] == DENSE && !inputs.contains(&CSR)).then_some(DENSE),
        &["FullyConnected"],
    );
    offer(
        on_dense_inputs,
        |_, inputs, _| (inputs.iter().filter(|kind| kind.is_sparse()).eq([&CSR])).then_some(DENSE),
        &[
            "where",
            "broadcast_add",
            "broadcast_sub",
            "LinearRegressionOutput",
            "LogisticRegressionOutput",
            "MAERegressionOutput",
        ],
    );
});
