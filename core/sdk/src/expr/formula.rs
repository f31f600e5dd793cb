//! A finished formula.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use remx_abi::{DType, Expression, Primitive, Term};

use super::trace::{Expr, Node, push_term, record, with_trace};
use crate::params::{ParamValue, ToAttr};

/// Terms in the order of evaluation, without repeated or unused ones, and the results among them.
#[derive(Clone, Debug, PartialEq)]
pub struct Formula {
    pub(crate) expression: Expression,
    /// For a formula that is still to be differentiated: each term whose derivative is overridden,
    /// with its operands and their derivatives. Such a term is `MAX a a`, which is `a`.
    derivatives: BTreeMap<u32, Vec<(u32, u32)>>,
}

impl From<Expression> for Formula {
    fn from(expression: Expression) -> Self {
        Self { expression, derivatives: BTreeMap::new() }
    }
}

impl Formula {
    /// Records what `body` computes from inputs of these types.
    pub fn trace(input_types: &[DType], body: impl FnOnce(&[Expr]) -> Vec<Expr>) -> Self {
        record(input_types, |inputs| Self::extract(&body(inputs), false))
    }

    /// As [`Formula::trace`], but [`Formula::apply`] brings back what [`Expr::with_derivatives`] said.
    pub(crate) fn trace_with_derivatives(
        input_types: &[DType],
        body: impl FnOnce(&[Expr]) -> Vec<Expr>,
    ) -> Self {
        record(input_types, |inputs| Self::extract(&body(inputs), true))
    }

    /// Takes what `results` depend on out of the current trace.
    pub(super) fn extract(results: &[Expr], keeps_overrides: bool) -> Self {
        with_trace(|trace| {
            let needed = trace.needed_for(results, keeps_overrides);
            let (mut terms, mut overridden) = (Vec::new(), BTreeMap::new());
            let mut seen = HashMap::new();
            let mut place = vec![0; trace.nodes.len()];
            for (index, node) in trace.nodes.iter().enumerate().filter(|(index, _)| needed[*index])
            {
                let mut push = |term| {
                    terms.push(term);
                    terms.len() as u32 - 1
                };
                let find = |expr: &Expr| place[expr.index()];
                place[index] = match node {
                    Node::Overridden { value, derivatives } if keeps_overrides => {
                        let operands = [find(value), find(value), 0];
                        let term =
                            push(Term { primitive: Primitive::MAX, operands, constant: 0.0 });
                        overridden.insert(
                            term,
                            derivatives
                                .iter()
                                .map(|(to, derivative)| (find(to), find(derivative)))
                                .collect(),
                        );
                        term
                    }
                    Node::Overridden { value, .. } => find(value),
                    &Node::Term(mut term) => {
                        let used = &mut term.operands[..term.primitive.arity()];
                        used.iter_mut().for_each(|operand| *operand = place[*operand as usize]);
                        let key = (term.primitive, term.operands, term.constant.to_bits());
                        *seen.entry(key).or_insert_with(|| push(term))
                    }
                };
            }
            let results = results.iter().map(|result| place[result.index()]).collect();
            Self {
                expression: Expression { terms: terms.into(), results },
                derivatives: overridden,
            }
        })
    }

    /// The formula applied to other expressions.
    pub fn apply(&self, inputs: &[Expr]) -> Vec<Expr> {
        let values = self.rebuild(inputs, |_, term, arguments| {
            let operand = arguments.first().map_or(0, |operand| operand.index() as u32);
            push_term(term.primitive, [operand, 0, 0], term.constant)
        });
        self.results().iter().map(|&result| values[result as usize]).collect()
    }

    /// Each term, for other inputs. `along_axis` makes those that do not work on one element, from
    /// their index and their operands.
    pub(super) fn rebuild(
        &self,
        inputs: &[Expr],
        mut along_axis: impl FnMut(usize, &Term, &[Expr]) -> Expr,
    ) -> Vec<Expr> {
        let mut values: Vec<Expr> = Vec::new();
        for (index, term) in (0..).zip(self.terms()) {
            let find = |term: &u32| values[*term as usize];
            let arguments: Vec<Expr> = term.arguments().iter().map(find).collect();
            values.push(match (term.primitive, self.derivatives.get(&index)) {
                (_, Some(derivatives)) => arguments[0].with_derivatives(
                    derivatives.iter().map(|(to, derivative)| (find(to), find(derivative))),
                ),
                (Primitive::INPUT, _) => inputs[term.operands[0] as usize],
                (Primitive::CONSTANT, _) => term.constant.into(),
                _ if is_along_axis(term) => along_axis(index as usize, term, &arguments),
                (primitive, _) => Expr::apply(primitive, &arguments),
            });
        }
        values
    }

    /// Each reads only earlier ones.
    pub fn terms(&self) -> &[Term] {
        &self.expression.terms
    }

    /// The term for each output, and then for each mutated input.
    pub fn results(&self) -> &[u32] {
        &self.expression.results
    }

    /// One more than the highest input that it reads.
    pub fn input_count(&self) -> usize {
        let inputs = self.terms().iter().filter(|term| term.primitive == Primitive::INPUT);
        inputs.map(|term| term.operands[0] as usize + 1).max().unwrap_or(0)
    }

    /// Whether each primitive works on one element, and each index is that of an earlier term.
    pub fn is_valid(&self) -> bool {
        self.is_well_formed() && !self.has_axes()
    }

    pub(crate) fn has_axes(&self) -> bool {
        self.terms().iter().any(is_along_axis)
    }

    fn is_well_formed(&self) -> bool {
        let is_sound = |(index, term): (usize, &Term)| {
            (Primitive::ALL.contains(&term.primitive) || is_along_axis(term))
                && term.arguments().iter().all(|&i| (i as usize) < index)
        };
        self.terms().iter().enumerate().all(is_sound)
            && self.results().iter().all(|&result| (result as usize) < self.terms().len())
    }

    /// The type that every term is computed in, for operands stored as `dtypes`: float32, float64
    /// or int64. It holds each operand exactly, except for an int64 that meets a fraction.
    pub fn compute_type(&self, dtypes: impl IntoIterator<Item = DType>) -> DType {
        let (mut any_float, mut any_wide) = (false, false);
        for dtype in dtypes {
            any_float |= dtype.is_float();
            any_wide |= matches!(dtype, DType::F64 | DType::I32 | DType::I64);
        }
        let stays_whole = |term: &Term| match term.primitive {
            Primitive::CONSTANT => term.constant.fract() == 0.0,
            Primitive::ATAN2 | Primitive::HYPOT => false,
            Primitive::ROW_SUM | Primitive::ROW_MAX => true,
            primitive => primitive.0 <= Primitive::ROUND_EVEN.0,
        };
        match (any_float, any_wide) {
            (true, false) => DType::F32,
            (false, _) if self.terms().iter().all(stays_whole) => DType::I64,
            _ => DType::F64,
        }
    }

    pub(crate) fn is_identity(&self) -> bool {
        matches!(self.terms(), [term] if term.primitive == Primitive::INPUT)
    }

    /// Numbers the inputs that it reads from 0, and returns their former indices.
    pub(crate) fn drop_unused_inputs(&mut self) -> Vec<usize> {
        let inputs =
            self.expression.terms.iter_mut().filter(|term| term.primitive == Primitive::INPUT);
        let renumber =
            |(new, term): (usize, &mut Term)| std::mem::replace(&mut term.operands[0], new as u32);
        inputs.enumerate().map(renumber).map(|old| old as usize).collect()
    }
}

pub(super) fn is_along_axis(term: &Term) -> bool {
    Primitive::ALONG_AXES.contains(&term.primitive)
}

/// `INPUT 0;CONSTANT 2;MUL 0 1;=2`. Derivatives follow their term, as in `MAX 2 2:0*1,`, and so does an
/// axis, as in `ROW_SUM 2@1`.
impl fmt::Display for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, term) in (0..).zip(self.terms()) {
            f.write_str(term.primitive.name())?;
            match term.primitive {
                Primitive::INPUT => write!(f, " {}", term.operands[0])?,
                Primitive::CONSTANT => write!(f, " {:?}", term.constant)?,
                _ => term.arguments().iter().try_for_each(|operand| write!(f, " {operand}"))?,
            }
            if is_along_axis(term) {
                write!(f, "@{}", term.constant)?;
            }
            if let Some(derivatives) = self.derivatives.get(&index) {
                f.write_str(":")?;
                derivatives
                    .iter()
                    .try_for_each(|(to, derivative)| write!(f, "{to}*{derivative},"))?;
            }
            f.write_str(";")?;
        }
        self.results().iter().try_for_each(|result| write!(f, "={result}"))
    }
}

impl ToAttr for Formula {
    fn to_attr(&self) -> String {
        self.to_string()
    }
}

impl ParamValue for Formula {
    fn parse(text: &str) -> Option<Self> {
        Self::parse_with_axes(text).filter(|formula| !formula.has_axes())
    }

    fn type_name() -> String {
        "string".into()
    }
}

impl Formula {
    pub(super) fn parse_with_axes(text: &str) -> Option<Self> {
        let parse_derivative = |text: &str| {
            text.split_once('*')
                .and_then(|(to, derivative)| to.parse().ok().zip(derivative.parse().ok()))
        };
        let mut derivatives = BTreeMap::new();
        let parse_term = |(index, mut text): (u32, &str)| {
            if let Some((term, list)) = text.split_once(':') {
                derivatives.insert(
                    index,
                    list.split_terminator(',').map(parse_derivative).collect::<Option<_>>()?,
                );
                text = term;
            }
            let (name, rest) = text.split_once(' ')?;
            let mut known = Primitive::ALL.iter().chain(Primitive::ALONG_AXES);
            let primitive = *known.find(|primitive| primitive.name() == name)?;
            let (rest, axis) = rest.split_once('@').unwrap_or((rest, "0"));
            let mut term = Term { primitive, operands: [0; 3], constant: axis.parse().ok()? };
            if primitive == Primitive::CONSTANT {
                term.constant = rest.parse().ok()?;
            } else {
                for (operand, word) in term.operands.iter_mut().zip(rest.split(' ')) {
                    *operand = word.parse().ok()?;
                }
            }
            Some(term)
        };
        let (terms, results) = text.split_once('=')?;
        let terms =
            (0..).zip(terms.split_terminator(';')).map(parse_term).collect::<Option<_>>()?;
        let results =
            results.split('=').map(|result| result.parse().ok()).collect::<Option<_>>()?;
        Some(Self { expression: Expression { terms, results }, derivatives })
            .filter(Self::is_well_formed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_and_unused_terms_go_and_the_text_reads_back() {
        let formula = Formula::trace(&[DType::F32; 2], |x| {
            let _unused = x[0].sin();
            vec![x[1].exp() * 0.1 + x[1].exp().detach()]
        });
        assert_eq!(formula.to_string(), "INPUT 1;EXP 0;CONSTANT 0.1;MUL 1 2;ADD 3 1;=4");
        assert_eq!(Formula::parse(&formula.to_string()), Some(formula));
        assert_eq!(Formula::parse("INPUT 0;ADD 0 1;=1"), None);
    }

    #[test]
    fn derivatives_survive_the_text() {
        let body =
            |x: &[Expr]| vec![x[0].round().with_derivatives([(x[0], 1.into())]) * x[0].detach()];
        let formula = Formula::trace_with_derivatives(&[DType::F32], body);
        let read = Formula::parse(&formula.to_string()).unwrap();
        assert_eq!(Formula::trace_with_derivatives(&[DType::F32], |x| read.apply(x)), formula);
        assert_eq!(
            Formula::trace(&[DType::F32], |x| read.apply(x)),
            Formula::trace(&[DType::F32], body)
        );
    }

    #[test]
    #[should_panic(expected = "belongs to another formula")]
    fn an_expr_that_outlives_its_formula_is_refused() {
        let kept = std::cell::OnceCell::new();
        for _ in 0..2 {
            Formula::trace(&[DType::F32], |x| vec![x[0] + *kept.get_or_init(|| Expr::from(2))]);
        }
    }

    #[test]
    fn integers_stay_exact_where_they_can() {
        let double = Formula::trace(&[DType::I64], |x| vec![x[0] * 2]);
        let root = Formula::trace(&[DType::I64], |x| vec![x[0].sqrt()]);
        assert_eq!(double.compute_type([DType::I64]), DType::I64);
        assert_eq!(root.compute_type([DType::I64]), DType::F64);
        assert_eq!(double.compute_type([DType::I32, DType::F32]), DType::F64);
        assert_eq!(double.compute_type([DType::U8, DType::F16]), DType::F32);
    }
}
