use remx_sdk::Params;

/// Inputs: data, weight, and bias unless `no_bias`.
#[derive(Params, Clone, Debug)]
pub struct FullyConnected {
    /// The number of outputs for each example.
    #[param(min = 1)]
    pub num_hidden: usize,
    /// Leaves the bias out.
    #[param(default = false)]
    pub no_bias: bool,
    /// Treats all axes but the first as one. Otherwise only the last axis is transformed.
    #[param(default = true)]
    pub flatten: bool,
}
