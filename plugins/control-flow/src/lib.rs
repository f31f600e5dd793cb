//! Loops, conditions and subgraphs as operators.

remx_sdk::plugin!(priority = remx_sdk::priority::BUNDLED);
