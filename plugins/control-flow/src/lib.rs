//! Loops, conditions and subgraphs as operators.
//!
//! Loops and conditions run their bodies as they go, so a new length needs no new plan, and their
//! gradient is that of the steps which ran.

mod body;
mod cached;
mod cond;
mod foreach;
mod gradient;
mod partition;
mod steps;
mod vendor;
mod while_loop;

remx_sdk::plugin!(priority = remx_sdk::priority::BUNDLED);
