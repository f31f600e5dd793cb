//! The linear algebra operators of remx.

remx_sdk::plugin!(priority = remx_sdk::priority::BUNDLED);
