//! The operators behind mx.np and mx.npx.

remx_sdk::plugin!(priority = remx_sdk::priority::BUNDLED);
