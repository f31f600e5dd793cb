//! What `remx profile`, `explain` and `run --trap-nan` see of a running program. While they are off,
//! each probe is one load.

mod ledger;
mod scaling;
mod site;
mod summary;
mod trap;

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use arc_swap::ArcSwapOption;
pub(crate) use ledger::{Detour, detour, time_kernel};
pub use ledger::{observations, seconds_spent};
pub use scaling::plan_in_turns;
pub(crate) use site::{Place, current_place, in_backward_step, in_call, in_step};
pub(crate) use trap::Check;

/// The frontend's part. It is called with no lock held.
pub trait Observer: Send + Sync {
    /// A number for the layer and the line that this thread is in.
    fn locate(&self) -> u32;

    /// Is shown a NaN or an infinity, as JSON, and says whether the call must fail.
    fn stops_at(&self, finding: &str) -> bool;
}

/// Each kernel is timed.
pub const TIMES: u8 = 1;
/// Each operator's results are checked. Graphs that are compiled meanwhile are not optimized, so that
/// every value is the one that the user wrote.
pub const CHECKS: u8 = 2;

static ACTIVITIES: AtomicU8 = AtomicU8::new(0);
static OBSERVER: LazyLock<ArcSwapOption<Box<dyn Observer>>> = LazyLock::new(Default::default);

/// `activities` has [`TIMES`], [`CHECKS`], both or neither.
pub fn set_observer(activities: u8, observer: Box<dyn Observer>) {
    OBSERVER.store(Some(Arc::new(observer)));
    ACTIVITIES.store(activities, Relaxed);
}

#[inline]
pub(crate) fn is_on() -> bool {
    does(TIMES | CHECKS)
}

#[inline]
pub(crate) fn does(activity: u8) -> bool {
    ACTIVITIES.load(Relaxed) & activity != 0
}
