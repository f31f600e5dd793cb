//! A key-value store, which `mx.kv.create` finds by name.

use std::fmt;

use remx_abi::{Result, StoreKey, bail};

use crate::arrays::Array;
use crate::params::Attrs;

/// What a value is stored under.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Key {
    Number(i32),
    Text(String),
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Text(text) => write!(f, "'{text}'"),
        }
    }
}

/// The frontend's optimizer. It re-enters the library, so hold no lock while it runs.
pub struct Updater(pub(crate) remx_abi::Updater);

impl Updater {
    /// Applies a pushed value to the stored one.
    pub fn update(&self, key: &Key, pushed: &Array, stored: &Array) -> Result<()> {
        let key = match key {
            Key::Number(number) => StoreKey { is_text: false, number: *number, text: "".into() },
            Key::Text(text) => StoreKey { is_text: true, number: 0, text: text.as_str().into() },
        };
        let (pushed, stored) = (pushed.alias()?, stored.alias()?);
        // SAFETY: `update` belongs to `state`, and both handles are ours to give away.
        unsafe { (self.0.update)(&self.0.state, key, pushed.into_handle(), stored.into_handle()) }
            .into()
    }
}

/// The frontend's handler of commands to a server. It re-enters the library.
pub struct Controller(pub(crate) remx_abi::Controller);

impl Controller {
    pub fn control(&self, head: i32, body: &str) -> Result<()> {
        // SAFETY: `control` belongs to `state`.
        unsafe { (self.0.control)(&self.0.state, head, body.into()) }.into()
    }
}

/// Offer one with [`Offers::kvstore`](crate::Offers::kvstore). Among the entries of a call, a key
/// is repeated for each device.
pub trait KvStore: Sized + Send + Sync + 'static {
    fn create() -> Result<Self>;
    /// Gives new keys their first values. The arrays stay the user's, so copy what you keep.
    fn init(&self, entries: Vec<(Key, Array)>) -> Result<()>;
    /// Merges the arrays into the stored values, through the updater if there is one.
    fn push(&self, entries: Vec<(Key, Array)>) -> Result<()>;
    /// Writes the stored values into the arrays.
    fn pull(&self, entries: Vec<(Key, Array)>) -> Result<()>;
    /// Called by `set_optimizer`.
    fn set_updater(&self, updater: Updater) -> Result<()>;

    /// Writes some rows of the stored values into row-sparse arrays. `rows` has the indices for
    /// each entry, in any order and with repeats.
    fn pull_rows(&self, _entries: Vec<(Key, Array)>, _rows: Vec<Array>) -> Result<()> {
        bail!("row_sparse_pull is not implemented")
    }

    /// Called by `set_gradient_compression`.
    fn set_compression(&self, _attrs: &mut Attrs) -> Result<()> {
        bail!("gradient compression is not implemented")
    }

    /// This worker's rank, and the number of workers.
    fn group(&self) -> Result<[u32; 2]> {
        Ok([0, 1])
    }

    /// Returns when every worker has called it.
    fn barrier(&self) -> Result<()> {
        Ok(())
    }

    /// The same array may be among both.
    fn push_pull(&self, pushed: Vec<(Key, Array)>, pulled: Vec<(Key, Array)>) -> Result<()> {
        self.push(pushed)?;
        self.pull(pulled)
    }

    /// What `MXInitPSEnv` is given. Only the type named `dist` gets it.
    fn configure(_settings: &[(&str, &str)]) -> Result<()> {
        Ok(())
    }

    /// Whether this process was started as a server. Only the type named `dist` is asked.
    fn is_server() -> Result<bool> {
        Ok(false)
    }

    fn server_count(&self) -> Result<u32> {
        Ok(0)
    }

    /// Runs a server until the workers have finished.
    fn serve(&self, _controller: Controller) -> Result<()> {
        bail!("this process is not a server")
    }

    /// Returns when every server has carried it out.
    fn send_command(&self, _head: i32, _body: &str) -> Result<()> {
        Ok(())
    }

    /// How many of `nodes`, in MXNet's numbering, have been silent for that long.
    fn dead_nodes(&self, _nodes: i32, _seconds: i32) -> Result<u32> {
        Ok(0)
    }
}
