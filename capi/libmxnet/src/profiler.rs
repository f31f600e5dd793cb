//! The profiler.

use std::ffi::{c_char, c_int};

use remx_abi::{Result, bail, ensure};
use remx_runtime::host::kvstore::KvStore;
use remx_runtime::host::profiler_commands::Command;
use remx_runtime::profiler::{self, Format, Object as Profiled, Order};

use crate::ffi::{Handle, List, New, Out, Text, pairs, slot, status};

fn run(command: Command, process: c_int, store: &Handle<KvStore>) -> Result<()> {
    match process {
        0 => command.run(),
        1 => command.send_to_servers(store.optional()?),
        _ => bail!("cannot profile process {process}; expected 0 (worker) or 1 (server)"),
    }
}

/// Replaces all settings: one that is not given has its default.
#[unsafe(no_mangle)]
extern "C" fn MXSetProfilerConfig(count: c_int, keys: List<Text>, values: List<Text>) -> c_int {
    MXSetProcessProfilerConfig(count, keys, values, Handle::NULL)
}

#[unsafe(no_mangle)]
extern "C" fn MXSetProcessProfilerConfig(
    count: c_int,
    keys: List<Text>,
    values: List<Text>,
    store: Handle<KvStore>,
) -> c_int {
    status(|| {
        let settings = pairs(count, &keys, &values)?;
        let is_server = settings.contains(&("profile_process", "server"));
        let settings = settings.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        run(Command::Configure(settings), is_server.into(), &store)
    })
}

/// 1 runs it, and 0 stops it.
#[unsafe(no_mangle)]
extern "C" fn MXSetProfilerState(state: c_int) -> c_int {
    MXSetProcessProfilerState(state, 0, Handle::NULL)
}

#[unsafe(no_mangle)]
extern "C" fn MXSetProcessProfilerState(
    state: c_int,
    process: c_int,
    store: Handle<KvStore>,
) -> c_int {
    status(|| {
        ensure!(matches!(state, 0 | 1), "{state} is not a state; expected 0 (stop) or 1 (run)");
        run(Command::Run(state == 1), process, &store)
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXProfilePause(is_paused: c_int) -> c_int {
    MXProcessProfilePause(is_paused, 0, Handle::NULL)
}

#[unsafe(no_mangle)]
extern "C" fn MXProcessProfilePause(
    is_paused: c_int,
    process: c_int,
    store: Handle<KvStore>,
) -> c_int {
    status(|| run(Command::Pause(is_paused != 0), process, &store))
}

/// Adds the new events to the trace file. If `finished`, no more follow until the next run.
#[unsafe(no_mangle)]
extern "C" fn MXDumpProfile(finished: c_int) -> c_int {
    MXDumpProcessProfile(finished, 0, Handle::NULL)
}

#[unsafe(no_mangle)]
extern "C" fn MXDumpProcessProfile(
    finished: c_int,
    process: c_int,
    store: Handle<KvStore>,
) -> c_int {
    status(|| run(Command::Dump { is_last: finished != 0 }, process, &store))
}

#[unsafe(no_mangle)]
extern "C" fn MXAggregateProfileStatsPrint(out: Out<*const c_char>, reset: c_int) -> c_int {
    MXAggregateProfileStatsPrintEx(out, reset, 0, 0, 0)
}

/// `format` is 0 for tables and 1 for JSON. `sort_by` is 0 to 4, for total, average, minimum,
/// maximum and count.
#[unsafe(no_mangle)]
extern "C" fn MXAggregateProfileStatsPrintEx(
    out: Out<*const c_char>,
    reset: c_int,
    format: c_int,
    sort_by: c_int,
    is_ascending: c_int,
) -> c_int {
    status(|| {
        let order = Order::from_code(sort_by, is_ascending != 0)?;
        out.set(slot!().text(profiler::report(Format::from_code(format)?, order, reset != 0)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXProfileCreateDomain(name: Text, out: New<Profiled>) -> c_int {
    status(|| out.hand(Profiled::domain(name.get()?)))
}

#[unsafe(no_mangle)]
extern "C" fn MXProfileCreateTask(
    domain: Handle<Profiled>,
    name: Text,
    out: New<Profiled>,
) -> c_int {
    status(|| out.hand(domain.get()?.task(name.get()?)?))
}

#[unsafe(no_mangle)]
extern "C" fn MXProfileCreateFrame(
    domain: Handle<Profiled>,
    name: Text,
    out: New<Profiled>,
) -> c_int {
    status(|| out.hand(domain.get()?.frame(name.get()?)?))
}

#[unsafe(no_mangle)]
extern "C" fn MXProfileCreateEvent(name: Text, out: New<Profiled>) -> c_int {
    status(|| out.hand(Profiled::event(name.get()?)))
}

#[unsafe(no_mangle)]
extern "C" fn MXProfileCreateCounter(
    domain: Handle<Profiled>,
    name: Text,
    out: New<Profiled>,
) -> c_int {
    status(|| out.hand(domain.get()?.counter(name.get()?)?))
}

#[unsafe(no_mangle)]
extern "C" fn MXProfileDestroyHandle(object: Handle<Profiled>) -> c_int {
    status(|| object.free())
}

/// For a task, a frame or an event.
#[unsafe(no_mangle)]
extern "C" fn MXProfileDurationStart(interval: Handle<Profiled>) -> c_int {
    status(|| interval.get()?.start())
}

#[unsafe(no_mangle)]
extern "C" fn MXProfileDurationStop(interval: Handle<Profiled>) -> c_int {
    status(|| interval.get()?.stop())
}

#[unsafe(no_mangle)]
extern "C" fn MXProfileSetCounter(counter: Handle<Profiled>, value: u64) -> c_int {
    status(|| counter.get()?.set(value as i64))
}

#[unsafe(no_mangle)]
extern "C" fn MXProfileAdjustCounter(counter: Handle<Profiled>, change: i64) -> c_int {
    status(|| counter.get()?.adjust(change))
}

/// `scope` is global, process, thread, task or marker.
#[unsafe(no_mangle)]
extern "C" fn MXProfileSetMarker(domain: Handle<Profiled>, name: Text, scope: Text) -> c_int {
    status(|| domain.get()?.mark(name.get()?, scope.get()?))
}
