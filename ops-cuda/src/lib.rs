//! The CUDA backend. The driver and NVIDIA's libraries are loaded when they are first needed.
//!
//! [`device`] has the GPUs, their memory and the compiler. [`routines`] are our own CUDA code and
//! [`vendor`] calls NVIDIA's libraries; neither knows an operator. [`kernels`] override operators.

mod device;
mod kernels;
mod optimizer;
mod routines;
mod vendor;

remx_sdk::plugin!(priority = remx_sdk::priority::BUNDLED);
