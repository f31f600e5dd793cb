//! Recurrent layers.

mod cell;
mod factor;
mod parameters;
mod rnn;
mod rows;
mod steps;
mod sweep;
mod unrolled;

remx_sdk::plugin!(priority = remx_sdk::priority::BUNDLED);
