//! What workers and servers say to each other.
//!
//! A request is its kind, the id of a key, and what that kind needs. Each but `LEAVE` is answered
//! with the id, and then with any bytes that were wanted, or the text of a command's error.

/// With the key as the optimizer knows it, and a part.
pub const INIT: i64 = 0;
/// With a `PUSH_*` and maybe a part, and then a `WANT_*` and the wanted rows.
pub const EXCHANGE: i64 = 1;
/// With its head and its body.
pub const COMMAND: i64 = 2;
pub const LEAVE: i64 = 3;

pub const PUSH_NOTHING: i64 = 0;
/// To be summed with those of the other workers.
pub const PUSH_SYNC: i64 = 1;
pub const PUSH_ASYNC: i64 = 2;

pub const WANT_NOTHING: i64 = 0;
pub const WANT_ALL: i64 = 1;
pub const WANT_ROWS: i64 = 2;

/// The heads of commands are MXNet's (`src/kvstore/kvstore_dist_server.h`).
pub mod head {
    pub const OPTIMIZER: i32 = 0;
    pub const MULTI_PRECISION: i32 = 1;
    /// To stop, to be synchronous and to expect compression. Our requests say all that themselves.
    pub const NEEDLESS: [i32; 3] = [2, 3, 4];
}
