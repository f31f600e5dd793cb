//! What every layer uses: the calling thread's modes, handles, a cache, and safety across `fork`.

pub(crate) mod cache;
mod cache_line;
pub(crate) mod fork;
mod handle;
pub mod key_numbers;
pub mod mode;
mod mutex;

pub(crate) use cache_line::CacheLine;
pub use handle::Boxed;
pub use mutex::Mutex;
