//! Samplers and probability densities.

remx_sdk::plugin!(priority = remx_sdk::priority::BUNDLED);
