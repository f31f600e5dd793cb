//! The gradient of a formula, by reverse differentiation.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10};

use remx_abi::{DType, Primitive as P, Result, Spec, Term};

use super::Formula;
use super::adjoint::{Adjoint, constant};
use super::rows::Axes;
use super::trace::{Expr, Node, record, with_trace};
use crate::graph::emit;
use crate::{Backward, Value};

/// Emits the gradient of an operator whose body is `formula`.
pub(crate) fn gradient(
    formula: impl FnOnce(&[Expr]) -> Vec<Expr>,
    g: &Backward,
) -> Result<Vec<Value>> {
    let heads = g.output_grads();
    let operands = [g.inputs(), &g.outputs()[..heads.len()], heads].concat();
    let dtypes: Vec<DType> = operands.iter().map(|operand| operand.dtype()).collect();
    let gradients = derive(formula, &dtypes, g.inputs().len());
    let emit_one = |(index, gradient): (usize, Option<Formula>)| match gradient {
        Some(gradient) if g.wants(index) => {
            let (shape, input) = (heads[0].shape(), g.input(index));
            emit(gradient, &operands, Spec::new(&shape, input.dtype())).sum_to(&input.shape())
        }
        _ => Value::ZERO,
    };
    Ok(gradients.into_iter().enumerate().map(emit_one).collect())
}

/// Each input's gradient, as a formula of the inputs, the outputs and the outputs' gradients.
fn derive(
    formula: impl FnOnce(&[Expr]) -> Vec<Expr>,
    dtypes: &[DType],
    input_count: usize,
) -> Vec<Option<Formula>> {
    record(dtypes, |all| {
        let (inputs, rest) = all.split_at(input_count);
        let (outputs, heads) = rest.split_at(rest.len() / 2);
        let results = formula(inputs);
        let totals = adjoints(results.iter().copied().zip(heads.iter().copied()), input_count);
        results.iter().zip(outputs).for_each(|(&result, &output)| read_back(result, output));
        let extract = |total: Expr| Formula::extract(&[total], true);
        totals.into_iter().map(|total| total.map(extract)).collect()
    })
}

/// The gradients of the first inputs of the current trace, given that of each result.
pub(super) fn adjoints(
    heads: impl IntoIterator<Item = (Expr, Expr)>,
    input_count: usize,
) -> Vec<Option<Expr>> {
    let heads: Vec<_> = heads.into_iter().collect();
    let nodes = with_trace(|trace| trace.nodes.clone());
    let reduced = Axes::of_nodes(&nodes);
    let mut totals: Vec<Option<Adjoint>> = vec![None; nodes.len()];
    let add = |totals: &mut [Option<Adjoint>], to: Expr, part: Adjoint| {
        let total = &mut totals[to.index()];
        *total = Some(match total.take() {
            Some(sum) => (sum.settled() + part.settled()).into(),
            None => part,
        });
    };
    for (result, head) in heads {
        add(&mut totals, result, head.into());
    }
    for (index, node) in nodes.iter().enumerate().rev() {
        let Some(total) = &totals[index] else { continue };
        let (parts, own) = match node {
            Node::Overridden { derivatives, .. } => {
                let pass = |&(to, derivative)| (to, total.times(derivative));
                (derivatives.iter().map(pass).collect(), reduced[index])
            }
            Node::Term(term) => {
                let parts = pass_back(term, Expr::at(index as u32), total);
                (parts, reduced[index].without(Axes::of_reduction(term)))
            }
        };
        for (to, part) in parts {
            // An operand that has one value for a whole row gets the sum over that row.
            let repeated = reduced[to.index()].without(own);
            let part = if repeated.is_empty() { part } else { repeated.sum(part.settled()).into() };
            add(&mut totals, to, part);
        }
    }
    totals.into_iter().take(input_count).map(|total| total.map(Adjoint::settled)).collect()
}

/// Makes the gradient read a result from the saved output instead of computing it again.
fn read_back(mut result: Expr, output: Expr) {
    let exact = output.dtype().is_float();
    with_trace(|trace| {
        while let Node::Overridden { value, .. } = trace.nodes[result.index()] {
            result = value;
        }
        let saved = trace.nodes[output.index()].clone();
        let node = &mut trace.nodes[result.index()];
        if exact && matches!(node, Node::Term(term) if term.primitive.arity() > 0) {
            *node = saved;
        }
    });
}

/// What each operand of the term `y` receives of its gradient.
fn pass_back(term: &Term, y: Expr, total: &Adjoint) -> Vec<(Expr, Adjoint)> {
    let [a, b, c] = term.operands.map(Expr::at);
    let g = total.value;
    let parts = match term.primitive {
        P::ADD => vec![total.clone(), total.clone()],
        P::SUB => vec![total.clone(), total.scaled_to(-g)],
        P::NEG => vec![total.scaled_to(-g)],
        P::MUL if a.index() == b.index() => vec![total.scaled_to(g * 2).times(a)],
        P::MUL => vec![total.times(b), total.times(a)],
        P::DIV if constant(b).is_some_and(f64::is_normal) => vec![total.scaled_to(g / b)],
        // As in MXNet, a tie goes to the first operand.
        P::MAX => vec![total.times(a.ge(b)), total.times(a.lt(b))],
        P::MIN => vec![total.times(a.le(b)), total.times(a.gt(b))],
        P::ROW_SUM => vec![total.clone()],
        // Ties share it.
        P::ROW_MAX => {
            let is_top = a.eq(y);
            let share = total.clone().settled() / Axes::of_reduction(term).sum(is_top);
            vec![is_top.select(share, 0).into()]
        }
        P::SELECT => {
            let g = total.clone().settled();
            return vec![(b, a.select(g, 0).into()), (c, a.select(0, g).into())];
        }
        _ => chain(term, y, g).into_iter().map(|part| total.multiplied_to(part)).collect(),
    };
    term.arguments().iter().copied().map(Expr::at).zip(parts).collect()
}

/// The gradient `g` of the term `y`, times its derivative by each operand.
fn chain(term: &Term, y: Expr, g: Expr) -> Vec<Expr> {
    let [a, b, _] = term.operands.map(Expr::at);
    match term.primitive {
        P::DIV => vec![g / b, -g * a / b.square()],
        P::MOD => vec![g, -g * (a / b).floor()],
        P::POW => {
            vec![g * (b * a.pow(b - 1)).zero_where_zero(&[b]), g * y.eq(0).select(0, y * a.ln())]
        }
        P::ATAN2 => vec![g * b / (a.square() + b.square()), -g * a / (a.square() + b.square())],
        P::HYPOT => vec![g * a / y, g * b / y],
        P::ABS => vec![g * a.sign()],
        P::SQRT => vec![g * 0.5 / y],
        P::CBRT => vec![g / (3.0 * y.square())],
        P::EXP => vec![g * y],
        P::EXPM1 => vec![g * a.exp()],
        P::LN => vec![g / a],
        P::LN1P => vec![g / (a + 1)],
        P::LOG2 => vec![g / (a * LN_2)],
        P::LOG10 => vec![g / (a * LN_10)],
        P::SIN => vec![g * a.cos()],
        P::COS => vec![-g * a.sin()],
        P::TAN => vec![g * (y.square() + 1)],
        P::ASIN => vec![g / (1.0 - a.square()).sqrt()],
        P::ACOS => vec![-g / (1.0 - a.square()).sqrt()],
        P::ATAN => vec![g / (a.square() + 1)],
        P::SINH => vec![g * a.cosh()],
        P::COSH => vec![g * a.sinh()],
        P::TANH => vec![g * (1.0 - y.square())],
        P::ASINH => vec![g / a.hypot(1)],
        P::ACOSH => vec![g / (a.square() - 1).sqrt()],
        P::ATANH => vec![g / (1.0 - a.square())],
        P::SIGMOID => vec![g * y * (1.0 - y)],
        P::ERF => vec![g * FRAC_2_SQRT_PI * (-a.square()).exp()],
        P::ERFINV => vec![g * y.square().exp() / FRAC_2_SQRT_PI],
        P::GAMMA => vec![g * y * a.digamma()],
        P::LN_GAMMA => vec![g * a.digamma()],
        P::DIGAMMA => vec![g * trigamma(a)],
        // Inputs and constants have no operand; comparisons and roundings are flat.
        _ => Vec::new(),
    }
}

/// By reflection, recurrence and the asymptotic series, so that it needs no primitive.
fn trigamma(x: Expr) -> Expr {
    const SHIFT: i32 = 10;
    let reflected = x.lt(0.5);
    let positive = reflected.select(1.0 - x, x);
    let r = (positive + SHIFT).recip();
    let series = [-1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 1.0 / 6.0];
    let tail = series.into_iter().fold(Expr::from(5.0 / 66.0), |sum, c| sum * r.square() + c);
    let far = r + r.square() * (tail * r + 0.5);
    let value = (0..SHIFT).fold(far, |sum, step| sum + (positive + step).square().recip());
    let pi = std::f64::consts::PI;
    reflected.select((pi / (x * pi).sin()).square() - value, value)
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::expr::Scalar;

    fn evaluate(formula: &Formula, inputs: &[f64]) -> f64 {
        let mut values = Vec::new();
        for term in formula.terms() {
            let [a, b, c] = term.operands.map(|i| values.get(i as usize).copied().unwrap_or(0.0));
            values.push(match term.primitive {
                P::INPUT => inputs[term.operands[0] as usize],
                P::CONSTANT => term.constant,
                primitive => f64::apply(primitive, a, b, c),
            });
        }
        values[formula.results()[0] as usize]
    }

    #[test]
    fn every_primitive_has_its_numeric_derivative() {
        let mut random = crate::Stream::seed_from_u64(1);
        for &primitive in P::ALL.iter().filter(|primitive| primitive.arity() > 0) {
            let body = |x: &[Expr]| vec![Expr::apply(primitive, &x[..primitive.arity()])];
            let forward = Formula::trace(&[DType::F64; 3], body);
            let gradients = derive(body, &[DType::F64; 5], 3);
            let mut checked = 0;
            for _ in 0..50 {
                let x: [f64; 3] = std::array::from_fn(|_| random.random_range(-2.0..2.0));
                let y = evaluate(&forward, &x);
                for (index, gradient) in gradients.iter().enumerate().filter(|_| y.is_finite()) {
                    let moved = |step: f64| {
                        let mut x = x;
                        x[index] += step;
                        evaluate(&forward, &x)
                    };
                    let numeric = 3.0 * (moved(1e-7) - moved(-1e-7)) / 2e-7;
                    let derived =
                        gradient.as_ref().map_or(0.0, |g| evaluate(g, &[x[0], x[1], x[2], y, 3.0]));
                    let close = (numeric - derived).abs() <= 1e-5 * (1.0 + numeric.abs());
                    assert!(close, "{} at {x:?}: {derived}, not {numeric}", primitive.name());
                    checked += 1;
                }
            }
            assert!(checked > 0, "{} was never finite", primitive.name());
        }
    }

    #[test]
    fn a_gradient_of_zero_stays_zero_through_every_primitive() {
        let awkward = [0.0, -1.0, 1.0, f64::INFINITY, f64::NAN];
        for &primitive in P::ALL.iter().filter(|primitive| primitive.arity() > 0) {
            let body = |x: &[Expr]| vec![Expr::apply(primitive, &x[..primitive.arity()])];
            for gradient in derive(body, &[DType::F64; 5], 3).into_iter().flatten() {
                for (a, b) in awkward.into_iter().flat_map(|a| awkward.map(|b| (a, b))) {
                    let y = f64::apply(primitive, a, b, a);
                    assert_eq!(evaluate(&gradient, &[a, b, a, y, 0.0]), 0.0, "{gradient}");
                }
            }
        }
    }

    #[test]
    fn activations_have_their_derivatives_at_zero_and_far_out() {
        let derivative = |function: fn(Expr) -> Expr, x: f64| {
            let body = |x: &[Expr]| vec![function(x[0])];
            let y = evaluate(&Formula::trace(&[DType::F64], body), &[x]);
            (y, evaluate(&derive(body, &[DType::F64; 3], 1).remove(0).unwrap(), &[x, y, 1.0]))
        };
        for function in [Expr::softplus, |x: Expr| x.log_add_exp(0), |x: Expr| -(-x).log_sigmoid()]
        {
            let found = [-1e4, 0.0, 1e4].map(|x| derivative(function, x));
            assert_eq!(found, [(0.0, 0.0), (LN_2, 0.5), (1e4, 1.0)]);
        }
        assert_eq!(derivative(|x| x.log_add_exp(x), f64::NEG_INFINITY), (f64::NEG_INFINITY, 1.0));
        assert_eq!(
            [Expr::relu, Expr::silu, Expr::gelu].map(|f| derivative(f, 0.0).1),
            [0.0, 0.5, 0.5]
        );
    }

    #[test]
    fn a_branch_that_is_not_selected_adds_nothing() {
        let body = |x: &[Expr]| vec![x[0].gt(0).select(x[0].sqrt(), x[0] * 3)];
        let gradient = derive(body, &[DType::F64; 3], 1).remove(0).unwrap();
        assert_eq!(evaluate(&gradient, &[-4.0, -12.0, 2.0]), 6.0);
    }

    #[test]
    fn a_derivative_in_terms_of_the_result_reads_no_input() {
        let relu = |x: &[Expr]| {
            let y = x[0].max(0);
            vec![y.with_derivatives([(x[0], y.gt(0))])]
        };
        let mut gradient = derive(relu, &[DType::F32; 3], 1).remove(0).unwrap();
        assert_eq!(gradient.drop_unused_inputs(), [2, 1]);
    }
}
