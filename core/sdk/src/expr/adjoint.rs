//! A gradient on its way back through a formula, which is kept at 0 where it has been masked.
//!
//! A branch that was not selected gets a gradient of 0, but its own derivative may be infinite or NaN
//! there, as that of `sqrt(x)` is in `where(x > 0, sqrt(x), 0)`. The plain product would be NaN.

use remx_abi::{Primitive as P, Term};

use super::trace::{Expr, Node, with_trace};

#[derive(Clone)]
pub(super) struct Adjoint {
    pub value: Expr,
    /// Factors of `value`. Where one is 0, the gradient is.
    factors: Vec<Expr>,
}

impl From<Expr> for Adjoint {
    fn from(value: Expr) -> Self {
        Self { value, factors: Vec::new() }
    }
}

impl Adjoint {
    pub fn settled(self) -> Expr {
        self.value.zero_where_zero(&self.factors)
    }

    /// `value` is this gradient times a finite constant.
    pub fn scaled_to(&self, value: Expr) -> Self {
        Self { value, factors: self.factors.clone() }
    }

    /// `value` is this gradient times a derivative that need not be finite.
    pub fn multiplied_to(&self, value: Expr) -> Self {
        let factors = if self.factors.is_empty() { vec![self.value] } else { self.factors.clone() };
        Self { value, factors }
    }

    /// Times a derivative. A comparison in it, or a choice of 0, masks the gradient.
    pub fn times(&self, derivative: Expr) -> Self {
        let masked = |mask: Expr| Self::from(mask.select(self.clone().settled(), 0));
        let product = || self.value * derivative;
        let Some(term) = term(derivative) else { return self.multiplied_to(product()) };
        let [a, b, c] = term.operands.map(Expr::at);
        match term.primitive {
            P::CONSTANT if term.constant == 0.0 => Self::from(derivative),
            P::CONSTANT if term.constant.is_finite() => self.scaled_to(product()),
            P::EQ | P::NE | P::LT | P::LE => masked(derivative),
            P::SELECT if is_zero(c) => masked(a).times(b),
            P::SELECT if is_zero(b) => masked(a.eq(0)).times(c),
            P::MUL if may_be_mask(a) && may_be_mask(b) => self.times(a).times(b),
            // Most masks are arrays of 0 and 1 that the data is multiplied by.
            P::INPUT => {
                let mut product = self.multiplied_to(product());
                product.factors.push(derivative);
                product
            }
            _ => self.multiplied_to(product()),
        }
    }
}

fn term(expr: Expr) -> Option<Term> {
    with_trace(|trace| match trace.nodes[expr.index()] {
        Node::Term(term) => Some(term),
        Node::Overridden { .. } => None,
    })
}

pub(super) fn constant(expr: Expr) -> Option<f64> {
    term(expr).filter(|term| term.primitive == P::CONSTANT).map(|term| term.constant)
}

fn is_zero(expr: Expr) -> bool {
    constant(expr) == Some(0.0)
}

/// A comparison, an input or a constant, or a product of two such.
fn may_be_mask(expr: Expr) -> bool {
    let is_simple = |expr| {
        let simple = [P::EQ, P::NE, P::LT, P::LE, P::INPUT, P::CONSTANT];
        term(expr).is_some_and(|term| simple.contains(&term.primitive))
    };
    let product = term(expr).filter(|term| term.primitive == P::MUL);
    is_simple(expr)
        || product.is_some_and(|term| term.operands[..2].iter().all(|&i| is_simple(Expr::at(i))))
}
