//! What each layer does when the process forks.

use crate::base::fork::{after_fork_in_child, after_fork_in_parent, before_fork};

/// Call once.
pub(crate) fn install_fork_handlers() {
    extern "C" fn before() {
        super::random::count_fork();
        before_fork();
    }
    extern "C" fn in_child() {
        after_fork_in_child();
        super::threads::use_one_thread();
        super::random::branch_off();
        crate::device::forget_parents_pool();
        crate::device::gpu::forget_parents_work();
        crate::array::backlog::forget_parents_work();
        super::external::abandon_unfinished();
    }
    // SAFETY: the child's handler takes only locks that `before` has waited for.
    unsafe { remx_platform::process::at_fork(Some(before), Some(after_fork_in_parent), in_child) };
}
