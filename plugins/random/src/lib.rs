//! Samplers and probability densities.

mod density;
mod discrete;
mod laws;
mod methods;
mod numpy;
mod rules;
mod samplers;

remx_sdk::plugin!(priority = remx_sdk::priority::BUNDLED);
