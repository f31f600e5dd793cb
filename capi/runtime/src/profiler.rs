//! The profiler.

use crate::op::Prepared;

/// Times an operator until it is dropped.
pub(crate) struct Span;

pub(crate) fn span(_op: &Prepared) -> Option<Span> {
    None
}
