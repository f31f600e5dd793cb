//! The formulas that one pass in registers computes: ReLU, hard swish, swish, GELU and their like.

use remx_sdk::expr::{Formula, Primitive as P};
use remx_sdk::simd::{Simd, Vector};

const UNLIMITED: [f32; 2] = [f32::NEG_INFINITY, f32::INFINITY];

/// `(curve(clamp(x * slope + offset)) + lift) * factor`, times `x` if it `gates`. NaN stays NaN.
#[derive(Clone, Copy, Debug)]
pub struct Ramp {
    slope: f32,
    offset: f32,
    limits: [f32; 2],
    /// `SIGMOID`, `ERF` or `TANH`. Without one there is no lift.
    curve: Option<P>,
    lift: f32,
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
    const IDENTITY: Self = Self {
        slope: 1.0,
        offset: -0.0,
        limits: UNLIMITED,
        curve: None,
        lift: -0.0,
        factor: 1.0,
        gates: false,
    };

    /// If the formula is such a function of its first input.
    pub fn of(formula: &Formula) -> Option<Self> {
        let mut forms: Vec<Form> = Vec::with_capacity(formula.terms().len());
        for term in formula.terms() {
            let [a, b, _] = term.operands.map(|operand| forms.get(operand as usize).copied());
            forms.push(match term.primitive {
                P::INPUT if term.operands[0] == 0 => Form::Ramp(Self::IDENTITY),
                P::CONSTANT => Form::Constant(term.constant as f32),
                P::SIGMOID | P::ERF | P::TANH => match a? {
                    Form::Ramp(ramp) if ramp.ends_with_clamp() => {
                        Form::Ramp(Self { curve: Some(term.primitive), ..ramp })
                    }
                    _ => return None,
                },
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

    fn ends_with_clamp(&self) -> bool {
        self.curve.is_none() && self.factor == 1.0 && !self.gates
    }

    /// Whether it is `x * slope`.
    fn is_line(&self) -> bool {
        self.ends_with_clamp() && self.limits == UNLIMITED && self.offset == 0.0
    }

    /// The ramp after one more step with a constant.
    fn then(self, primitive: P, constant: f32) -> Option<Self> {
        let Self { slope, limits: [low, high], curve, lift, factor, gates, .. } = self;
        let (is_unscaled, is_line) = (self.ends_with_clamp(), self.is_line());
        Some(match primitive {
            _ if !constant.is_finite() => return None,
            P::ADD if is_line => Self { offset: constant, ..self },
            P::ADD if curve.is_some() && (lift, factor, gates) == (0.0, 1.0, false) => {
                Self { lift: constant, ..self }
            }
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
        let curved = match self.curve {
            None => clamped,
            Some(P::SIGMOID) => clamped.sigmoid() + s.splat(self.lift),
            Some(P::ERF) => clamped.erf() + s.splat(self.lift),
            Some(_) => clamped.tanh() + s.splat(self.lift),
        };
        let ramp = curved * s.splat(self.factor);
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
            let [line, gate] = [[a, b], [b, a]].into_iter().find(|[line, _]| line.is_line())?;
            let factor = line.slope * gate.factor;
            (!gate.gates && factor.is_normal()).then_some(Ramp { gates: true, factor, ..gate })
        }
        _ => None,
    }
}
