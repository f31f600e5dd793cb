//! The roles and the servers of distributed key-value stores.

use std::ffi::{CString, c_char, c_int, c_void};

use remx_abi::{Controller, Object, Outcome, RStr, error, guard};
use remx_runtime::host::kvstore::{self, KvStore};
use remx_runtime::host::profiler_commands::{self, Command};

use crate::ffi::{Handle, List, Out, Text, pairs, status};
use crate::library::with_plugins;

type MXKVStoreServerController = Option<unsafe extern "C" fn(c_int, *const c_char, *mut c_void)>;

/// Settings such as `DMLC_ROLE`, which take the place of those environment variables.
#[unsafe(no_mangle)]
extern "C" fn MXInitPSEnv(count: u32, keys: List<Text>, values: List<Text>) -> c_int {
    with_plugins(|| kvstore::configure(&pairs(count, &keys, &values)?))
}

#[unsafe(no_mangle)]
extern "C" fn MXKVStoreIsWorkerNode(out: Out<c_int>) -> c_int {
    with_plugins(|| out.set((!kvstore::is_server()?).into()))
}

#[unsafe(no_mangle)]
extern "C" fn MXKVStoreIsServerNode(out: Out<c_int>) -> c_int {
    with_plugins(|| out.set(kvstore::is_server()?.into()))
}

/// MPI's launcher does the scheduler's job, so no process is one.
#[unsafe(no_mangle)]
extern "C" fn MXKVStoreIsSchedulerNode(out: Out<c_int>) -> c_int {
    status(|| out.set(0))
}

/// The processes of an MPI job always end together, so this changes nothing.
#[unsafe(no_mangle)]
extern "C" fn MXKVStoreSetBarrierBeforeExit(store: Handle<KvStore>, _is_wanted: c_int) -> c_int {
    status(|| store.get().map(drop))
}

/// How many nodes have been silent for `timeout` seconds. `node` is a sum of 1 (the scheduler),
/// 2 (the servers) and 4 (the workers), or 8 + 2 * rank for a server, or 9 + 2 * rank for a worker.
#[unsafe(no_mangle)]
extern "C" fn MXKVStoreGetNumDeadNode(
    store: Handle<KvStore>,
    node: c_int,
    count: Out<c_int>,
    timeout: c_int,
) -> c_int {
    status(|| count.set_count(store.get()?.dead_nodes(node, timeout)? as usize))
}

/// Without servers, each worker of a distributed store needs an updater of its own.
#[unsafe(no_mangle)]
extern "C" fn RemxKVStoreGetServerCount(store: Handle<KvStore>, out: Out<c_int>) -> c_int {
    status(|| out.set_count(store.get()?.server_count()? as usize))
}

#[unsafe(no_mangle)]
extern "C" fn MXKVStoreSendCommmandToServers(
    store: Handle<KvStore>,
    command: c_int,
    body: Text,
) -> c_int {
    status(|| store.get()?.send_command(command, body.get()?))
}

struct Callback {
    controller: unsafe extern "C" fn(c_int, *const c_char, *mut c_void),
    context: *mut c_void,
    rank: u32,
}

// SAFETY: it is called only on the thread that runs the server.
unsafe impl Send for Callback {}
// SAFETY: as above.
unsafe impl Sync for Callback {}

unsafe extern "C" fn control(state: &Object, head: i32, body: RStr<'_>) -> Outcome<()> {
    // SAFETY: the state was made with this function, and the callback is the caller's.
    guard(|| unsafe {
        let &Callback { controller, context, rank } = state.get();
        if head == profiler_commands::HEAD {
            return Command::parse(&body)?.run_on_server(rank);
        }
        controller(head, CString::new(body.as_str())?.as_ptr(), context);
        Ok(())
    })
}

/// Returns when the workers have finished.
#[unsafe(no_mangle)]
extern "C" fn MXKVStoreRunServer(
    store: Handle<KvStore>,
    controller: MXKVStoreServerController,
    context: *mut c_void,
) -> c_int {
    status(|| {
        let controller = controller.ok_or_else(|| error!("the controller is null"))?;
        let state = Object::new(Callback { controller, context, rank: store.get()?.group()?[0] });
        store.get()?.serve(Controller { state, control })
    })
}
