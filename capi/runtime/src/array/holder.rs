//! What the kernels that are running on a thread hold, so that their own calls never wait for it.

use std::cell::{Cell, RefCell};

use super::{Array, Claims};

thread_local!(static INNERMOST: Cell<Holders> = const { Cell::new(Holders(std::ptr::null())) });

/// Which of its storages a kernel lets its own calls use.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lends {
    Nothing,
    /// Each as it holds it: for reading, or for writing.
    AsHeld,
    Everything,
}

/// A running kernel, or with no claims a task of its parallel loop.
struct Holder<'a> {
    /// By their addresses, each with whether it is written.
    claims: Option<&'a [(&'a Array, bool)]>,
    lends: Lends,
    /// The storages that it has taken as slices. Only its own thread reads this.
    withdrawn: RefCell<Vec<usize>>,
    /// Whether it has the random generators.
    draws: bool,
    outer: Holders,
}

/// The kernels that enclose some code, innermost first.
#[derive(Clone, Copy)]
pub(crate) struct Holders(*const Holder<'static>);

impl Holder<'_> {
    /// Whether it holds the array's storage for writing, if at all.
    fn holds(&self, array: &Array) -> Option<bool> {
        let (claims, key) = (self.claims?, |(own, _): &(&Array, bool)| own.storage_id());
        Some(claims[claims.binary_search_by_key(&array.storage_id(), key).ok()?].1)
    }

    #[inline]
    fn enclose<R>(self, body: impl FnOnce() -> R) -> R {
        struct Leave(Holders);
        impl Drop for Leave {
            fn drop(&mut self) {
                INNERMOST.set(self.0);
            }
        }
        let _leave = Leave(INNERMOST.replace(Holders((&raw const self).cast())));
        body()
    }
}

impl Claims<'_> {
    /// Runs the kernel for which these are held.
    #[inline]
    pub(crate) fn enclose<R>(&self, lends: Lends, kernel: impl FnOnce() -> R) -> R {
        let (withdrawn, outer) = (RefCell::default(), INNERMOST.get());
        Holder { claims: Some(&self.claims), lends, withdrawn, draws: false, outer }.enclose(kernel)
    }
}

impl Holders {
    pub fn current() -> Self {
        INNERMOST.get()
    }

    pub fn is_empty(self) -> bool {
        self.0.is_null()
    }

    /// Runs a task of their parallel loop, to which they lend nothing.
    ///
    /// # Safety
    /// Their kernels must not return before it does.
    pub unsafe fn enclose_task<R>(self, task: impl FnOnce() -> R) -> R {
        let (lends, withdrawn) = (Lends::Nothing, RefCell::default());
        Holder { claims: None, lends, withdrawn, draws: false, outer: self }.enclose(task)
    }
}

/// Calls `visit` with each enclosing holder until it gives an answer.
fn find<R>(visit: impl FnMut(&Holder) -> Option<R>) -> Option<R> {
    // SAFETY: a holder is listed only while its `enclose` runs, and a task ends before its kernel.
    let open = |holders: Holders| unsafe { holders.0.as_ref() };
    std::iter::successors(open(INNERMOST.get()), |holder| open(holder.outer)).find_map(visit)
}

/// Runs `draw`, which has the random generators.
pub(crate) fn while_drawing<R>(draw: impl FnOnce() -> R) -> R {
    let (lends, withdrawn) = (Lends::Nothing, RefCell::default());
    Holder { claims: Some(&[]), lends, withdrawn, draws: true, outer: INNERMOST.get() }
        .enclose(draw)
}

/// Whether an enclosing kernel has the random generators.
pub(crate) fn is_drawing() -> bool {
    find(|holder| holder.draws.then_some(())).is_some()
}

/// Stops lending an operand of the innermost kernel that holds it for writing.
pub(crate) fn withdraw(array: &Array) {
    find(|holder| {
        let is_written = holder.holds(array)?;
        holder.withdrawn.borrow_mut().extend(is_written.then(|| array.storage_id()));
        Some(())
    });
}

/// None if no enclosing kernel holds the storage. An error says why it is not lent.
pub(super) fn borrow(array: &Array, written: bool) -> Option<Result<(), &'static str>> {
    let mut is_in_task = false;
    find(|holder| {
        is_in_task |= holder.claims.is_none();
        let holds_for_writing = holder.holds(array)?;
        Some(match holder.lends {
            _ if !written && !holds_for_writing => Ok(()),
            _ if is_in_task => Err("a parallel task cannot use an operand as an array"),
            Lends::Everything => Ok(()),
            Lends::Nothing => Err("an array that the kernel has kept is now one of its operands"),
            Lends::AsHeld if !holds_for_writing => Err("an input is written, but is not mutated"),
            Lends::AsHeld if holder.withdrawn.borrow().contains(&array.storage_id()) => {
                Err("an operand is used as an array after it was taken as a slice")
            }
            Lends::AsHeld => Ok(()),
        })
    })
}
