//! Packed functions that tell `remx doctor` how the kernels run.

use remx_sdk::function::Packed;
use remx_sdk::{parallel, register};

register!(|offers| {
    offers.function("remx.cpu_path", |_| Ok(Packed::Text(super::level()?.name().into())));
    offers.function("remx.thread_count", |_| Ok(Packed::Int(parallel::thread_count() as i64)));
});
