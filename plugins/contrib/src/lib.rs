//! The operators of mx.nd.contrib that belong to no other family.

remx_sdk::plugin!(priority = remx_sdk::priority::BUNDLED);
