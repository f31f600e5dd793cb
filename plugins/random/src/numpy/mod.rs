//! The samplers of `mx.np.random` and `mx.npx.random`.

mod counts;
mod families;
mod sampler;

use remx_sdk::prelude::*;

#[derive(Params)]
struct Context {
    /// The device of the result, as in `cpu(0)`.
    #[param(default = "cpu", name = "ctx")]
    _ctx: String,
}

#[derive(Params)]
struct Size {
    /// The shape of the samples. The default is one sample of each distribution.
    size: Option<Vec<usize>>,
}

/// The names of so many inputs.
fn input_names(count: usize) -> impl Iterator<Item = &'static str> {
    ["input1", "input2"].into_iter().take(count)
}
