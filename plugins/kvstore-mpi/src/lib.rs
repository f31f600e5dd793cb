//! Key-value stores for several processes, over an MPI library that is found at run time.
//!
//! A worker's calls only queue tasks. Its background thread agrees with the other workers on the
//! keys that all have pushed, and then sums them with collectives, or sends them to the servers if
//! the job has any. `docs/distributed.md` is the manual.

mod environment;
mod heartbeat;
mod job;
mod message;
mod mpi;
mod part;
mod protocol;
mod server;
mod store;
mod stored;
mod worker;

use remx_sdk::prelude::*;
use remx_sdk::priority;
use store::Store;

plugin!(priority = priority::BUNDLED);

// MXNet's `device` types differ in where a process sums its own devices.
register!(|offers| {
    for name in ["dist", "dist_sync", "dist_device_sync", "dist_sync_device"] {
        offers.kvstore::<Store<true>>(name);
    }
    for name in ["dist_async", "dist_async_device", "dist_device_async"] {
        offers.kvstore::<Store<false>>(name);
    }
});
