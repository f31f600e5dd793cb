//! The int8 operators and the passes that lower a model's precision.

remx_sdk::plugin!(priority = remx_sdk::priority::BUNDLED);
