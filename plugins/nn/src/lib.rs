//! Layers, activations, normalisations and losses.

mod fully_connected;

remx_sdk::plugin!(priority = remx_sdk::priority::BUNDLED);
