//! From a formula as its author wrote it to calls for operands of known shapes.

use remx_abi::{DType, Primitive as P, Result, Spec, Term, ensure};

use super::Axes;
use crate::expr::adjoint::constant;
use crate::expr::formula::is_along_axis;
use crate::expr::trace::{Node, record, with_trace};
use crate::expr::{Expr, Formula, broadcast_shape};
use crate::{Port, Shapes, Value, axis_index, op};

/// Each term, with its axis counted from the front.
fn normalized(formula: &Formula, rank: usize) -> Result<Vec<Term>> {
    let normalize = |mut term: Term| {
        if is_along_axis(&term) {
            term.constant = axis_index(term.constant as i64, rank)? as f64;
        }
        Ok(term)
    };
    formula.terms().iter().copied().map(normalize).collect()
}

/// For each result, the axes along which it has one value. A mere constant fills the whole shape.
fn reduced_axes(terms: &[Term], results: &[u32]) -> Vec<Axes> {
    let mut varies = Vec::with_capacity(terms.len());
    for term in terms {
        let operands = term.arguments();
        let is_source = matches!(term.primitive, P::INPUT | P::POSITION);
        varies.push(is_source || operands.iter().any(|&operand| varies[operand as usize]));
    }
    let all = Axes::of_terms(terms);
    let axes = |&result: &u32| varies[result as usize].then(|| all[result as usize]);
    results.iter().map(|result| axes(result).unwrap_or_default()).collect()
}

/// An operator's formula, as far as its shape rule needs it.
pub(crate) struct Outline(Formula);

impl Outline {
    /// None if the formula works on single elements.
    pub fn of(input_count: usize, body: impl FnOnce(&[Expr]) -> Vec<Expr>) -> Option<Self> {
        record(&vec![DType::F32; input_count], |inputs| {
            let results = body(inputs);
            let has_axis = |node: &Node| matches!(node, Node::Term(term) if is_along_axis(term));
            let has_axes = with_trace(|trace| trace.nodes.iter().any(has_axis));
            has_axes.then(|| Self(Formula::extract(&results, false)))
        })
    }

    pub fn infer(&self, shapes: &mut Shapes) -> Result<()> {
        let Some(joint) = shapes.joint_dims()? else { return Ok(()) };
        let reduced = reduced_axes(&normalized(&self.0, joint.len())?, self.0.results());
        let mut outputs = (0..shapes.output_count()).map(Port::Out).zip(reduced);
        outputs.try_for_each(|(port, axes)| shapes.set(port, axes.collapse(&joint)))
    }
}

/// Adds the calls for a formula that may have axes. Each result gets its type of `dtypes`.
pub(crate) fn emit(formula: &Formula, operands: &[Value], dtypes: &[DType]) -> Result<Vec<Value>> {
    let (results, wanted) = (formula.results().len(), dtypes.len());
    ensure!(results == wanted, "the expression has {results} results, but needs {wanted}");
    let mut specs: Vec<Spec> = operands.iter().map(|operand| operand.spec()).collect();
    let joint = broadcast_shape(specs.iter().map(Spec::shape))?;
    let terms = normalized(formula, joint.len())?;
    let reduced = reduced_axes(&terms, formula.results());

    // Positions become operands, and lengths constants.
    let (mut operands, mut places) = (operands.to_vec(), vec![0; terms.len()]);
    for (index, term) in terms.iter().enumerate().filter(|(_, it)| it.primitive == P::POSITION) {
        let axis = term.constant as usize;
        places[index] = operands.len();
        operands.push(Value::positions(joint[axis], axis, joint.len()));
        specs.push(operands[places[index]].spec());
    }
    let types: Vec<DType> = specs.iter().map(Spec::dtype).collect();
    let bound = Formula::trace_with_derivatives(&types, |inputs| {
        let values = formula.rebuild(inputs, |index, _, operand| {
            let (primitive, axis) = (terms[index].primitive, terms[index].constant as usize);
            match (primitive, operand.first().and_then(|&operand| constant(operand))) {
                (P::POSITION, _) => inputs[places[index]],
                (P::ROW_SUM, Some(each)) => (each * joint[axis] as f64).into(),
                _ => operand[0].reduce(primitive, axis as i32),
            }
        });
        formula.results().iter().map(|&result| values[result as usize]).collect()
    });
    let output = |(axes, &dtype): (Axes, _)| Spec::new(&axes.collapse(&joint), dtype);
    let outputs: Vec<Spec> = reduced.into_iter().zip(dtypes).map(output).collect();
    if bound.has_axes() {
        return Ok(call(bound, &operands, &joint, &outputs));
    }
    let one = |(index, output): (usize, Spec)| {
        let own =
            Formula::trace_with_derivatives(&types, |inputs| vec![bound.apply(inputs)[index]]);
        crate::graph::emit(own, &operands, output)
    };
    Ok(outputs.into_iter().enumerate().map(one).collect())
}

/// Calls `_row_expression` with the operands that the formula reads.
pub(super) fn call(
    mut formula: Formula,
    operands: &[Value],
    joint: &[usize],
    outputs: &[Spec],
) -> Vec<Value> {
    let read = formula.drop_unused_inputs().into_iter().map(|input| operands[input]);
    let call = op("_row_expression").attr("formula", formula.to_string()).attr("shape", joint);
    outputs.iter().fold(call, |call, spec| call.output(spec.shape(), spec.dtype())).call_all(read)
}
