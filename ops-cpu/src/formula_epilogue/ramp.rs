//! The formulas that one pass in registers computes: ReLU, hard sigmoid, hard swish and their like.

use remx_sdk::expr::{Formula, Primitive as P};
use remx_sdk::simd::{Simd, Vector};

const UNLIMITED: [f32; 2] = [f32::NEG_INFINITY, f32::INFINITY];

/// `clamp(x * slope + offset) * factor`, times `x` if it `gates`. NaN stays NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ramp {
    slope: f32,
    offset: f32,
    limits: [f32; 2],
    factor: f32,
    gates: bool,
}

/// What a term is, as far as that matters here.
#[derive(Clone, Copy)]
enum Form {
    Constant(f32),
    Ramp(Ramp),
}

impl Ramp {
    /// Adding -0 changes no number, not even a zero's sign.
    const IDENTITY: Self =
        Self { slope: 1.0, offset: -0.0, limits: UNLIMITED, factor: 1.0, gates: false };

    /// If the formula is such a function of its first input.
    pub fn of(formula: &Formula) -> Option<Self> {
        let mut forms: Vec<Form> = Vec::with_capacity(formula.terms().len());
        for term in formula.terms() {
            let [a, b, _] = term.operands.map(|operand| forms.get(operand as usize).copied());
            forms.push(match term.primitive {
                P::INPUT if term.operands[0] == 0 => Form::Ramp(Self::IDENTITY),
                P::CONSTANT => Form::Constant(term.constant as f32),
                primitive if primitive.arity() == 2 => Form::Ramp(combine(primitive, a?, b?)?),
                _ => return None,
            });
        }
        match formula.results() {
            &[result] => match forms[result as usize] {
                Form::Ramp(ramp) => Some(ramp),
                Form::Constant(_) => None,
            },
            _ => None,
        }
    }

    /// The ramp after one more step with a constant.
    fn then(self, primitive: P, constant: f32) -> Option<Self> {
        let Self { slope, offset, limits: [low, high], factor, gates } = self;
        let is_unscaled = factor == 1.0 && !gates;
        let is_line = is_unscaled && self.limits == UNLIMITED && offset == 0.0;
        Some(match primitive {
            _ if !constant.is_finite() => return None,
            P::ADD if is_line => Self { offset: constant, ..self },
            P::MUL if is_line && slope == 1.0 => Self { slope: constant, ..self },
            P::MUL if factor == 1.0 => Self { factor: constant, ..self },
            P::DIV if constant.recip().is_normal() => return self.then(P::MUL, constant.recip()),
            P::MAX if is_unscaled && constant <= high => {
                Self { limits: [low.max(constant), high], ..self }
            }
            P::MIN if is_unscaled && constant >= low => {
                Self { limits: [low, high.min(constant)], ..self }
            }
            _ => return None,
        })
    }

    #[inline(always)]
    pub fn apply<S: Simd>(&self, s: S, x: S::Vector) -> S::Vector {
        let line = x.mul_add(s.splat(self.slope), s.splat(self.offset));
        let clamped = s.splat(self.limits[1]).min_or(s.splat(self.limits[0]).max_or(line));
        let ramp = clamped * s.splat(self.factor);
        if self.gates { ramp * x } else { ramp }
    }
}

fn combine(primitive: P, a: Form, b: Form) -> Option<Ramp> {
    match (a, b) {
        (Form::Ramp(ramp), Form::Constant(constant)) => ramp.then(primitive, constant),
        (Form::Constant(constant), Form::Ramp(ramp)) if primitive != P::DIV => {
            ramp.then(primitive, constant)
        }
        (Form::Ramp(a), Form::Ramp(b)) if primitive == P::MUL => {
            let gate = [[a, b], [b, a]].into_iter().find(|[x, _]| *x == Ramp::IDENTITY)?[1];
            (!gate.gates).then_some(Ramp { gates: true, ..gate })
        }
        _ => None,
    }
}
