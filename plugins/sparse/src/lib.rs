//! The kernels and operators of remx for sparse arrays.

remx_sdk::plugin!(priority = remx_sdk::priority::BUNDLED);
