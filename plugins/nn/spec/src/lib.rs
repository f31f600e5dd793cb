//! The parameters of the neural-network operators, shared with the backends that override them.

mod fully_connected;

pub use fully_connected::FullyConnected;
