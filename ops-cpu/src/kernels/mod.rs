//! What the backend offers to the host. A kernel declines every case that it does not handle.

mod expression;
mod gemm;

use remx_sdk::kernel::Request;
use remx_sdk::{DeviceKind, Result, error};

use crate::simd::Level;

fn level() -> Result<Level> {
    Level::selected().map_err(|reason| error!("{reason}"))
}

fn is_on_cpu(request: &Request) -> bool {
    [DeviceKind::CPU, DeviceKind::CPU_PINNED, DeviceKind::CPU_SHARED].contains(&request.device())
}
