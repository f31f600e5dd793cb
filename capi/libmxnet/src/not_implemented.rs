//! The rest of the C API. Each function exists, so that frontends link, and fails with its name.

use std::ffi::c_int;

use remx_abi::bail;

use crate::ffi::status;

/// In C's calling convention a function may ignore its arguments.
macro_rules! not_implemented {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> c_int {
            status(|| bail!("{} is not implemented in remx", stringify!($name)))
        }
    )*};
}

not_implemented! {
    // distributed
    MXInitPSEnv MXKVStoreGetNumDeadNode MXKVStoreRunServer MXKVStoreSendCommmandToServers
    // rtc
    MXRtcCreate MXRtcCudaKernelCall MXRtcCudaKernelCreate MXRtcCudaKernelFree MXRtcCudaModuleCreate
    MXRtcCudaModuleFree MXRtcFree MXRtcPush
    // tvm
    MXLoadTVMConfig MXLoadTVMOp MXTVMBridge
}
