//! The update steps of the optimizers.

mod sgd;

remx_sdk::plugin!(priority = remx_sdk::priority::BUNDLED);
