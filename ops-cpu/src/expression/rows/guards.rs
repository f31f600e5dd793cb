//! Derived gradients are full of *guards*: `select(factor, product, 0)`, which keeps 0 times infinity at 0.
//! One matters only where the product is NaN. So a group of lines runs without them first, and again with
//! them if a result has a NaN.

use remx_sdk::expr::{Formula, Primitive as P, Term};

/// How far down a product is searched for a factor.
const DEPTH: usize = 8;

pub fn is_mask(terms: &[Term], term: &Term) -> bool {
    let is_zero = |term: &Term| term.primitive == P::CONSTANT && term.constant.to_bits() == 0;
    term.primitive == P::SELECT && is_zero(&terms[term.operands[2] as usize])
}

fn has_factor(terms: &[Term], product: u32, factor: u32, depth: usize) -> bool {
    let term = &terms[product as usize];
    let parts = match term.primitive {
        P::MUL => &term.operands[..2],
        P::DIV | P::NEG => &term.operands[..1],
        _ if is_mask(terms, term) => &term.operands[1..2],
        _ => &[],
    };
    product == factor
        || depth > 0 && parts.iter().any(|&part| has_factor(terms, part, factor, depth - 1))
}

/// The terms and the results, reading past each guard of a term that `varies`, provided that its NaN
/// would reach a result. None if there is no such guard.
pub fn bypassed(formula: &Formula, varies: &[bool]) -> Option<(Vec<Term>, Vec<u32>)> {
    let terms = formula.terms();
    let is_guard = |term: &Term| {
        is_mask(terms, term) && has_factor(terms, term.operands[1], term.operands[0], DEPTH)
    };
    let mut shows_nan = vec![true; terms.len()];
    for (index, term) in terms.iter().enumerate().rev() {
        for (place, &operand) in term.arguments().iter().enumerate() {
            let passes_on = match term.primitive {
                P::ADD | P::SUB | P::MUL | P::NEG | P::ROW_SUM => true,
                P::DIV => place == 0,
                P::SELECT => place > 0 || is_guard(term),
                _ => false,
            };
            shows_nan[operand as usize] &= passes_on && shows_nan[index];
        }
    }
    let (mut bare, mut places) = (terms.to_vec(), Vec::<u32>::new());
    for (index, term) in bare.iter_mut().enumerate() {
        let is_bypassed = varies[index] && shows_nan[index] && is_guard(term);
        let count = term.primitive.arity();
        term.operands[..count].iter_mut().for_each(|operand| *operand = places[*operand as usize]);
        places.push(if is_bypassed { term.operands[1] } else { index as u32 });
    }
    let results = formula.results().iter().map(|&result| places[result as usize]).collect();
    (0..).zip(&places).any(|(index, &place)| index != place).then_some((bare, results))
}
