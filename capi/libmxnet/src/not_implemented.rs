//! TVM is not implemented. Each of these exists, so that frontends link, and fails with its name.

use std::ffi::{c_char, c_int, c_void};

use remx_abi::bail;

use crate::ffi::{Text, status};

#[repr(C)]
struct ConfigSpaces {
    count: c_int,
    keys: *mut *mut c_char,
    spaces: *mut c_void,
}

macro_rules! not_implemented {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_variables)]
        extern "C" fn $name($($argument: $type),*) -> c_int {
            status(|| bail!("{} is not implemented in remx", stringify!($name)))
        }
    )*};
}

not_implemented! {
    MXLoadTVMOp(path: Text);
    MXLoadTVMConfig(config: ConfigSpaces);
    MXTVMBridge(register: *mut c_void);
}
