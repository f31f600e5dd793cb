//! What every layer uses: the calling thread's modes, handles, a cache, and safety across `fork`.

pub(crate) mod cache;
pub(crate) mod fork;
mod handle;
pub mod key_numbers;
pub mod mode;
mod mutex;

pub use handle::Boxed;
pub use mutex::Mutex;
