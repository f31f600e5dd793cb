//! The meaning of `_row_expression`: its plain form, and its gradient.

use remx_abi::{DType, Primitive as P, Result, Spec, Term, ensure};

use super::axes::{Axes, aligned};
use super::emit::call;
use crate::expr::derive::adjoints;
use crate::expr::formula::is_along_axis;
use crate::expr::trace::record;
use crate::expr::{Formula, Layout, broadcast_shape};
use crate::params::{ParamValue, ToAttr};
use crate::{Backward, Forward, Params, Value, op};

/// A formula whose axes count from the front.
struct WithAxes(Formula);

impl ToAttr for WithAxes {
    fn to_attr(&self) -> String {
        self.0.to_attr()
    }
}

impl ParamValue for WithAxes {
    fn parse(text: &str) -> Option<Self> {
        let is_bound = |term: &Term| {
            !is_along_axis(term)
                || term.primitive != P::POSITION && (0.0..64.0).contains(&term.constant)
        };
        Formula::parse_with_axes(text).filter(|it| it.terms().iter().all(is_bound)).map(Self)
    }

    fn type_name() -> String {
        "string".into()
    }
}

/// The parameters of `_row_expression`, whose caller states the outputs.
///
/// Each result is summed to its output's shape, along the axes that it varies on.
#[derive(Params)]
pub struct RowExpression {
    formula: WithAxes,
    /// What the inputs are broadcast to.
    shape: Vec<usize>,
}

impl RowExpression {
    pub fn formula(&self) -> &Formula {
        &self.formula.0
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub(super) fn check<'a>(&self, specs: impl IntoIterator<Item = &'a Spec>) -> Result<()> {
        let (rank, axes) = (self.shape.len(), Axes::of_reductions(self.formula().terms()));
        ensure!(
            axes.iter().all(|axis| axis < rank),
            "the formula has an axis that the shape lacks"
        );
        let shapes: Vec<&[usize]> = specs.into_iter().map(Spec::shape).collect();
        ensure!(shapes.iter().all(|shape| shape.len() <= rank), "an operand has too many axes");
        Layout::new(&shapes, &self.shape).map(drop)
    }

    /// The outputs, made by elementwise formulas with `sum` and `max` between them.
    pub fn expand(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (formula, mut operands) = (self.formula(), forward.inputs().to_vec());
        let inputs: Vec<Spec> = operands.iter().map(|operand| operand.spec()).collect();
        self.check(inputs.iter().chain(forward.outputs))?;
        let wide = formula.compute_type(inputs.iter().chain(forward.outputs).map(Spec::dtype));
        let mut places = vec![None; formula.terms().len()];
        // One term, in at least the shape `least`. Reductions are operands once they have a place.
        let evaluate =
            |term: u32, operands: &[Value], places: &[Option<usize>], least: &[usize], dtype| {
                let types: Vec<DType> = operands.iter().map(|operand| operand.dtype()).collect();
                let mut part = Formula::trace(&types, |inputs| {
                    let reduction = |index: usize, _: &Term, operand: &[_]| {
                        places[index].map_or(operand[0], |place: usize| inputs[place])
                    };
                    vec![formula.rebuild(inputs, reduction)[term as usize]]
                });
                let read: Vec<Value> =
                    part.drop_unused_inputs().into_iter().map(|i| operands[i]).collect();
                let shapes: Vec<Vec<usize>> = read.iter().map(|operand| operand.shape()).collect();
                let shape = broadcast_shape(shapes.iter().map(Vec::as_slice).chain([least]))?;
                Ok::<_, crate::Error>(crate::graph::emit(part, &read, Spec::new(&shape, dtype)))
            };
        for (index, term) in formula.terms().iter().enumerate().filter(|(_, it)| is_along_axis(it))
        {
            let (axis, mut row) = (term.constant as usize, vec![1; self.shape.len()]);
            row[axis] = self.shape[axis];
            let is_sum = term.primitive == P::ROW_SUM;
            let reduced = if row[axis] == 0 {
                Value::full(&[1], wide, if is_sum { 0.0 } else { f64::NEG_INFINITY })
            } else {
                let elements = evaluate(term.operands[0], &operands, &places, &row, wide)?;
                let call = op(if is_sum { "sum" } else { "max" });
                call.attr("axis", axis).attr("keepdims", true).call([elements])
            };
            places[index] = Some(operands.len());
            operands.push(reduced);
        }
        let reduced = Axes::of_terms(formula.terms());
        let output = |(&result, spec): (&u32, &Spec)| {
            let own = aligned(spec.shape(), self.shape.len());
            let whole = reduced[result as usize].repeated(&own, &self.shape).collapse(&self.shape);
            let dtype = if whole == own { spec.dtype() } else { wide };
            let value = evaluate(result, &operands, &places, &whole, dtype)?;
            Ok(value.sum_to(spec.shape()).cast(spec.dtype()))
        };
        formula.results().iter().zip(forward.outputs).map(output).collect()
    }

    /// All gradients come from one call, which computes what it needs of the forward pass again.
    pub fn gradient(&self, g: &Backward) -> Vec<Value> {
        let (formula, count) = (self.formula(), g.inputs().len());
        let operands = [g.inputs(), g.output_grads()].concat();
        let specs: Vec<Spec> = operands.iter().map(|operand| operand.spec()).collect();
        let (axes, reduced) =
            (Axes::of_reductions(formula.terms()), Axes::of_terms(formula.terms()));
        let repeated = |operand: usize| axes.repeated(specs[operand].shape(), &self.shape);
        let types: Vec<DType> = specs.iter().map(Spec::dtype).collect();
        let (wanted, derived) = record(&types, |all| {
            let results = formula.apply(&all[..count]);
            let head = |(output, &result): (usize, &u32)| {
                let spread = reduced[result as usize].without(repeated(count + output));
                (results[output], spread.sum(all[count + output]))
            };
            let totals = adjoints(formula.results().iter().enumerate().map(head), count);
            let totals = totals.into_iter().enumerate().filter(|&(input, _)| g.wants(input));
            let (wanted, totals): (Vec<usize>, Vec<_>) = totals
                .filter_map(|(input, total)| Some((input, repeated(input).sum(total?))))
                .unzip();
            (wanted, Formula::extract(&totals, true))
        });
        let mut gradients = vec![Value::ZERO; count];
        if !wanted.is_empty() {
            let outputs: Vec<Spec> = wanted.iter().map(|&input| specs[input].clone()).collect();
            let values = call(derived, &operands, &self.shape, &outputs);
            wanted.into_iter().zip(values).for_each(|(input, value)| gradients[input] = value);
        }
        gradients
    }
}
