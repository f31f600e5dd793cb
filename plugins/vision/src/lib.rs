//! The detection and sampling operators of remx.

remx_sdk::plugin!(priority = remx_sdk::priority::BUNDLED);
