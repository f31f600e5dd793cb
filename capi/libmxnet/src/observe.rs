//! What the `remx` command's tools see of a running program.

use std::ffi::{c_char, c_int};

use remx_abi::{ensure, error};
use remx_runtime::graph::observe::{self, CHECKS, Observer, TIMES};

use crate::ffi::{List, Out, c_string, slot, status};

type RemxLocateCallback = Option<unsafe extern "C" fn() -> u32>;
type RemxFindingCallback = Option<unsafe extern "C" fn(finding: *const c_char) -> bool>;

struct Callbacks(unsafe extern "C" fn() -> u32, unsafe extern "C" fn(*const c_char) -> bool);

impl Observer for Callbacks {
    fn locate(&self) -> u32 {
        // SAFETY: the caller of `RemxObserve` gave it.
        unsafe { self.0() }
    }

    fn stops_at(&self, finding: &str) -> bool {
        // SAFETY: as above, and the text outlives the call.
        unsafe { self.1(c_string(finding).as_ptr()) }
    }
}

/// With bit 0 of `activities` each kernel is timed, and with bit 1 each operator's results are checked
/// for NaNs and infinities. 0 ends both. The JSON of these functions may change with any release.
///
/// `locate` gives a number for the calling thread's place in the program. `stops_at` is shown each
/// finding, and says whether the call must fail. Any thread may call them until the process ends.
#[unsafe(no_mangle)]
extern "C" fn RemxObserve(
    activities: u32,
    locate: RemxLocateCallback,
    stops_at: RemxFindingCallback,
) -> c_int {
    status(|| {
        ensure!(activities <= (TIMES | CHECKS).into(), "{activities} is no set of activities");
        let (locate, stops_at) =
            locate.zip(stops_at).ok_or_else(|| error!("a callback is null"))?;
        observe::set_observer(activities as u8, Box::new(Callbacks(locate, stops_at)));
        Ok(())
    })
}

/// While kernels are timed, the calls of each cut their tasks for these numbers of threads in turn, and
/// run them on the threads that there are. 0 stands for the real number. No result changes.
#[unsafe(no_mangle)]
extern "C" fn RemxPlanInTurns(count: u32, threads: List<u32>) -> c_int {
    status(|| {
        observe::plan_in_turns(threads.get(count)?.iter().map(|&it| it as usize).collect());
        Ok(())
    })
}

/// All that has been timed, as a JSON object. `kernels` has a row for each kernel at each place and for
/// each set of shapes, in the order of their first calls. `detours` has the plans and the fallbacks.
#[unsafe(no_mangle)]
extern "C" fn RemxObservations(out: Out<*const c_char>) -> c_int {
    status(|| out.set(slot!().text(observe::observations())))
}

/// Three numbers: the calling thread's seconds in timed kernels, in planning, and in being observed.
#[unsafe(no_mangle)]
extern "C" fn RemxObservedSeconds(seconds: Out<f64>) -> c_int {
    status(|| seconds.copy_from(&observe::seconds_spent()))
}
