//! Runs MXNet models and remx's operators from Rust, on `ndarray` arrays, with gradients.
//!
//! ```no_run
//! use remx::ndarray::{Array2, array};
//!
//! # fn main() -> remx::Result<()> {
//! remx::load_plugin("libmish.so")?;
//! let model = remx::Model::load("net-symbol.json")?.with_params("net-0000.params")?;
//! let net = model.into_runnable()?;
//! let outputs = net.run(&[&array![[1.0f32, 2.0]]])?;
//! let scores: Array2<f32> = outputs[0].to_array()?;
//! # Ok(())
//! # }
//! ```
//!
//! `libmxnet.so` is opened at the first call: see [`open`]. Every type here is `Send` and `Sync`.

mod error;
mod gradients;
mod library;
mod mode;
mod model;
mod operator;
mod sys;
mod tensor;

pub use error::{Error, Result};
pub use gradients::{Gradients, Recording};
pub use library::{load_plugin, load_this_plugin, open, seed};
pub use model::{Model, Runnable};
pub use operator::{Operator, op};
pub use tensor::{Element, Input, Tensor};
pub use {half, ndarray};
