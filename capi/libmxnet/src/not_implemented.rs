//! Not implemented. Each of these exists, so that frontends link, and fails with its name.

use std::ffi::{c_char, c_int, c_void};

use remx_abi::bail;
use remx_runtime::handle::NdArray;

use crate::ffi::{Handle, List, Out, Text, status};

type RtcHandle = *mut c_void;
type CudaModuleHandle = *mut c_void;
type CudaKernelHandle = *mut c_void;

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
    // CUDA kernels that are compiled at run time
    MXRtcCreate(
        name: *mut c_char, input_count: u32, output_count: u32,
        input_names: *mut *mut c_char, output_names: *mut *mut c_char,
        inputs: List<Handle<NdArray>>, outputs: List<Handle<NdArray>>,
        source: *mut c_char, out: Out<RtcHandle>
    );
    MXRtcPush(
        kernel: RtcHandle, input_count: u32, output_count: u32,
        inputs: List<Handle<NdArray>>, outputs: List<Handle<NdArray>>,
        grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32
    );
    MXRtcFree(kernel: RtcHandle);
    MXRtcCudaModuleCreate(
        source: Text, option_count: c_int, options: List<Text>,
        export_count: c_int, exports: List<Text>, out: Out<CudaModuleHandle>
    );
    MXRtcCudaModuleFree(module: CudaModuleHandle);
    MXRtcCudaKernelCreate(
        module: CudaModuleHandle, name: Text, count: c_int,
        is_array: *mut c_int, is_const: *mut c_int, dtypes: *mut c_int, out: Out<CudaKernelHandle>
    );
    MXRtcCudaKernelFree(kernel: CudaKernelHandle);
    MXRtcCudaKernelCall(
        kernel: CudaKernelHandle, id: c_int, arguments: *mut *mut c_void,
        grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
        shared_bytes: u32
    );

    // TVM
    MXLoadTVMOp(path: Text);
    MXLoadTVMConfig(config: ConfigSpaces);
    MXTVMBridge(register: *mut c_void);
}
