//! Which part of the user's program this thread is working for.

use std::cell::RefCell;

use super::{OBSERVER, is_on, ledger};
use crate::graph::{Label, Op};

/// A number that the frontend has given to a layer and a line.
pub(crate) type Place = Option<u32>;

#[derive(Clone, Default)]
pub(super) struct Site {
    /// In a backward pass, that of the forward call.
    pub place: Place,
    pub label: Label,
    /// Tells the steps of a plan apart, which may have one name.
    pub step: usize,
    pub is_backward: bool,
    /// The storages of the head gradients of a backward pass.
    pub heads: Vec<usize>,
    /// It is inside an operator that is checked as a whole.
    pub is_covered: bool,
}

thread_local!(static SITE: RefCell<Site> = RefCell::default());

/// Puts the thread's site back when it is dropped.
pub(crate) struct Visit(Box<Site>);

impl Drop for Visit {
    fn drop(&mut self) {
        if self.0.place.is_none() {
            ledger::end_call();
        }
        SITE.set(std::mem::take(&mut self.0));
    }
}

pub(super) fn with_site<R>(read: impl FnOnce(&Site) -> R) -> R {
    SITE.with_borrow(read)
}

/// Only the outermost visit asks the frontend, since an inner one may hold locks.
#[cold]
pub(super) fn visit(change: impl FnOnce(&mut Site)) -> Visit {
    let mut site = with_site(Site::clone);
    change(&mut site);
    let locate = || ledger::as_overhead(|| Some(OBSERVER.load_full()?.locate()));
    site.place = site.place.or_else(locate);
    Visit(Box::new(SITE.replace(site)))
}

/// For the call of an operator, or with none, of a whole graph.
#[inline]
pub(crate) fn in_call(op: Option<&Op>) -> Option<Visit> {
    let name = || op.map(|op| op.config.name());
    is_on().then(|| visit(|site| site.label.operator = site.label.operator.or(name())))
}

pub(crate) fn in_step(step: usize, label: &Label) -> Visit {
    visit(|site| {
        site.label = label.within(&site.label);
        site.step = site.step.wrapping_mul(1_000_003).wrapping_add(step + 1);
    })
}

/// For the gradient of the call that was recorded at `place`.
#[inline]
pub(crate) fn in_backward_step(place: Place, heads: impl Iterator<Item = usize>) -> Option<Visit> {
    is_on().then(|| {
        visit(|site| (site.place, site.is_backward, site.heads) = (place, true, heads.collect()))
    })
}

#[inline]
pub(crate) fn current_place() -> Place {
    if is_on() { visit_place() } else { None }
}

#[cold]
fn visit_place() -> Place {
    let _visit = visit(|_| {});
    with_site(|site| site.place)
}
