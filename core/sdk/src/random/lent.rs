//! The host's twisters, from which a kernel draws the numbers that MXNet would.

use std::ffi::c_void;

use remx_abi::{
    Drawing, Outcome, PARALLEL_TWISTERS, RSliceMut, Result, TwisterState, TwistersRef, guard,
};

use super::Twister;
use crate::host::{HostTable, host};
use crate::{Call, parallel};

static TWISTERS: HostTable<TwistersRef> = HostTable::new();

/// MXNet gives each parallel twister at least about this many elements.
const LEAST_PART: usize = 64;

type Body<'a> = &'a mut dyn FnMut(&mut [Twister]) -> Result<()>;

unsafe extern "C" fn run(context: *mut c_void, states: RSliceMut<'_, TwisterState>) -> Outcome<()> {
    let states = std::ptr::from_mut(states.into_mut_slice());
    // SAFETY: `context` is the body that `lend_twisters` holds, and a `Twister` is only its state.
    guard(|| unsafe { (*context.cast::<Body>())(&mut *(states as *mut [Twister])) })
}

impl Call<'_> {
    /// So many parallel twisters, or else the serial one.
    fn lend_twisters(&self, parallel: Option<usize>, mut body: Body) -> Result<()> {
        // This refuses an operator that graphs would take to be repeatable.
        self.random();
        if host().is_none() {
            return body(&mut Vec::from_iter((0..parallel.unwrap_or(1) as u32).map(Twister::new)));
        }
        let (table, drawing) = (TWISTERS.get()?, Drawing { context: (&raw mut body).cast(), run });
        // SAFETY: the call is running, and the host is done with the drawing when it returns.
        unsafe {
            match parallel {
                Some(count) => table.parallel()(self.frame()?, count, drawing),
                None => table.serial()(self.frame()?, drawing),
            }
        }
        .into()
    }

    /// Lends `body` the one generator behind `mx.np.random`, shuffles and the image operators. The
    /// operator must be declared `random`. Other calls wait for it, so `body` must not make any.
    pub fn draw_serially<R>(&self, body: impl FnOnce(&mut Twister) -> R) -> Result<R> {
        let (mut body, mut result) = (Some(body), None);
        self.lend_twisters(None, &mut |twisters| {
            result = body.take().map(|body| body(&mut twisters[0]));
            Ok(())
        })?;
        Ok(result.expect("the host has run the body"))
    }

    /// Cuts `out` into parts as `mx.nd.random` and dropout do, each with a generator of its own, and
    /// calls `body(twister, index of the first element, part)` in parallel. The parts do not depend
    /// on the threads. `cost` is about how many operations one element takes.
    pub fn draw_in_parts<T: Send>(
        &self,
        out: &mut [T],
        cost: usize,
        body: impl Fn(&mut Twister, usize, &mut [T]) + Sync,
    ) -> Result<()> {
        self.draw_in_at_most(out.len().div_ceil(LEAST_PART), out, cost, body)
    }

    /// As [`Call::draw_in_parts`], for elements that are each worth a generator.
    pub fn draw_in_at_most<T: Send>(
        &self,
        parts: usize,
        out: &mut [T],
        cost: usize,
        body: impl Fn(&mut Twister, usize, &mut [T]) + Sync,
    ) -> Result<()> {
        let parts = parts.clamp(1, PARALLEL_TWISTERS);
        let length = out.len().div_ceil(parts).max(1);
        let per_task = parallel::GRAIN.div_ceil(cost.saturating_mul(length).max(1));
        let per_task = per_task.max(parts.div_ceil(8 * parallel::thread_count()));
        let task = |(task, (twisters, out)): (usize, (&mut [Twister], &mut [T]))| {
            for (part, (twister, out)) in
                twisters.iter_mut().zip(out.chunks_mut(length)).enumerate()
            {
                body(twister, (task * per_task + part) * length, out);
            }
        };
        self.lend_twisters(Some(parts), &mut |twisters| {
            if per_task >= parts {
                task((0, (twisters, out)));
            } else {
                let tasks = twisters.chunks_mut(per_task).zip(out.chunks_mut(per_task * length));
                parallel::each(tasks.enumerate(), task);
            }
            Ok(())
        })
    }
}
