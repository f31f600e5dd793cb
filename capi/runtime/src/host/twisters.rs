//! The host's `twisters` table.

use remx_abi::abi_stable::prefix_type::PrefixTypeTrait;
use remx_abi::{Drawing, Frame, Outcome, Table, TwistersTable, guard};

use super::callbacks::operands;
use crate::engine::random::{Wanted, with_twisters};

/// # Safety
/// The frame must be that of a running call, and the drawing's context must suit its function.
unsafe fn lend(frame: Frame, wanted: Wanted, drawing: Drawing) -> Outcome<()> {
    // SAFETY: the caller's promise.
    guard(|| unsafe {
        with_twisters(operands(frame).generator, wanted, |twisters| {
            (drawing.run)(drawing.context, twisters.into()).into()
        })
    })
}

unsafe extern "C" fn serial(frame: Frame, drawing: Drawing) -> Outcome<()> {
    // SAFETY: the plugin vouches for both.
    unsafe { lend(frame, Wanted::Serial, drawing) }
}

unsafe extern "C" fn parallel(frame: Frame, count: usize, drawing: Drawing) -> Outcome<()> {
    // SAFETY: the plugin vouches for both.
    unsafe { lend(frame, Wanted::Parallel(count), drawing) }
}

pub(super) fn table() -> Table {
    Table::new(TwistersTable { serial, parallel }.leak_into_prefix())
}
