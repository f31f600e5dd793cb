//! The data iterators of remx.

remx_sdk::plugin!(priority = remx_sdk::priority::BUNDLED);
