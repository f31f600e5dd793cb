//! The axes along which a term has one value for a whole row.

use remx_abi::{Primitive as P, Term};

use crate::expr::Expr;
use crate::expr::trace::Node;

/// A set of axes, counted from the front.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Axes(u64);

impl Axes {
    /// Empty unless the term is a sum or a maximum along an axis.
    pub fn of_reduction(term: &Term) -> Self {
        match term.primitive {
            P::ROW_SUM | P::ROW_MAX => Self(1 << term.constant as u32),
            _ => Self(0),
        }
    }

    pub fn of_reductions<'a>(terms: impl IntoIterator<Item = &'a Term>) -> Self {
        Self(terms.into_iter().fold(0, |all, term| all | Self::of_reduction(term).0))
    }

    /// For each term, those of the reduced axes along which it does not vary. An input varies along all.
    pub fn of_terms(terms: &[Term]) -> Vec<Self> {
        let (all, mut each) = (Self::of_reductions(terms), Vec::<Self>::with_capacity(terms.len()));
        for term in terms {
            let start = if matches!(term.primitive, P::INPUT | P::POSITION) { 0 } else { all.0 };
            let shared = term.arguments().iter().fold(start, |axes, &i| axes & each[i as usize].0);
            each.push(Self(shared | Self::of_reduction(term).0));
        }
        each
    }

    pub(in crate::expr) fn of_nodes(nodes: &[Node]) -> Vec<Self> {
        let term = |node: &Node| match node {
            Node::Term(term) => *term,
            Node::Overridden { value, .. } => {
                Term { primitive: P::NEG, operands: [value.index() as u32, 0, 0], constant: 0.0 }
            }
        };
        Self::of_terms(&nodes.iter().map(term).collect::<Vec<_>>())
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn has(self, axis: usize) -> bool {
        self.0 >> axis & 1 == 1
    }

    pub fn iter(self) -> impl Iterator<Item = usize> {
        (0..64 - self.0.leading_zeros() as usize).filter(move |&axis| self.has(axis))
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// Those along which an operand of `shape` is repeated to fill `joint`.
    pub fn repeated(self, shape: &[usize], joint: &[usize]) -> Self {
        let own = aligned(shape, joint.len());
        Self(self.iter().filter(|&axis| own[axis] != joint[axis]).map(|axis| 1 << axis).sum())
    }

    /// `dims` with 1 for each of these.
    pub fn collapse<T: Copy + From<u8>>(self, dims: &[T]) -> Vec<T> {
        (0..dims.len()).map(|axis| if self.has(axis) { 1.into() } else { dims[axis] }).collect()
    }

    pub fn sum(self, value: Expr) -> Expr {
        self.iter().fold(value, |value, axis| value.sum(axis as i32))
    }
}

/// A shape of at most `rank` axes, with leading ones.
pub(super) fn aligned(shape: &[usize], rank: usize) -> Vec<usize> {
    [&vec![1; rank - shape.len()], shape].concat()
}
