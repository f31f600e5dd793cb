//! CUDA source that is compiled at run time.

use std::ffi::{c_char, c_int, c_void};

use remx_abi::{DType, Result, bail, ensure};
use remx_runtime::autograd::NdArray;
use remx_runtime::base::Boxed;
use remx_runtime::host::rtc::{Argument, Kernel, Module, Parameter};

use crate::ffi::{Handle, List, New, Out, Text, status};
use crate::library::with_plugins;

type RtcHandle = *mut c_void;

fn retired() -> c_int {
    status(|| bail!("MXNet has retired this way to compile kernels; use CudaModule"))
}

#[unsafe(no_mangle)]
extern "C" fn MXRtcCreate(
    _name: *mut c_char,
    _input_count: u32,
    _output_count: u32,
    _input_names: *mut *mut c_char,
    _output_names: *mut *mut c_char,
    _inputs: List<Handle<NdArray>>,
    _outputs: List<Handle<NdArray>>,
    _source: *mut c_char,
    _out: Out<RtcHandle>,
) -> c_int {
    retired()
}

#[unsafe(no_mangle)]
extern "C" fn MXRtcPush(
    _kernel: RtcHandle,
    _input_count: u32,
    _output_count: u32,
    _inputs: List<Handle<NdArray>>,
    _outputs: List<Handle<NdArray>>,
    _grid_x: u32,
    _grid_y: u32,
    _grid_z: u32,
    _block_x: u32,
    _block_y: u32,
    _block_z: u32,
) -> c_int {
    retired()
}

#[unsafe(no_mangle)]
extern "C" fn MXRtcFree(_kernel: RtcHandle) -> c_int {
    retired()
}

fn texts(list: &List<Text>, count: c_int) -> Result<Vec<&str>> {
    list.get(count)?.iter().map(Text::get).collect()
}

#[unsafe(no_mangle)]
extern "C" fn MXRtcCudaModuleCreate(
    source: Text,
    option_count: c_int,
    options: List<Text>,
    export_count: c_int,
    exports: List<Text>,
    out: New<Module>,
) -> c_int {
    with_plugins(|| {
        let (options, exports) = (texts(&options, option_count)?, texts(&exports, export_count)?);
        out.hand(Module::compile(source.get()?, &options, &exports)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXRtcCudaModuleFree(module: Handle<Module>) -> c_int {
    status(|| module.free())
}

#[unsafe(no_mangle)]
extern "C" fn MXRtcCudaKernelCreate(
    module: Handle<Module>,
    name: Text,
    count: c_int,
    is_array: List<c_int>,
    is_const: List<c_int>,
    dtypes: List<c_int>,
    out: New<Kernel>,
) -> c_int {
    status(|| {
        let lists = is_array.get(count)?.iter().zip(is_const.get(count)?).zip(dtypes.get(count)?);
        let parameter = |((&is_array, &is_const), &code)| {
            ensure!(DType(code).is_known(), "{code} is not the code of a type");
            Ok(Parameter { is_array: is_array != 0, is_const: is_const != 0, dtype: DType(code) })
        };
        out.hand(module.get()?.kernel(name.get()?, lists.map(parameter).collect::<Result<_>>()?))
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXRtcCudaKernelFree(kernel: Handle<Kernel>) -> c_int {
    status(|| kernel.free())
}

/// Each argument is an array's handle, or points to a number.
#[unsafe(no_mangle)]
extern "C" fn MXRtcCudaKernelCall(
    kernel: Handle<Kernel>,
    id: c_int,
    arguments: List<*mut c_void>,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    shared_bytes: u32,
) -> c_int {
    status(|| {
        let kernel = kernel.get()?;
        let argument = |(&given, parameter): (&*mut c_void, &Parameter)| {
            ensure!(!given.is_null(), "an argument of the kernel is null");
            Ok(match parameter.is_array {
                // SAFETY: the caller gives a handle where it has declared an array.
                true => Argument::Array(unsafe { NdArray::from_handle(given) }?.array()?),
                false => Argument::Scalar(given),
            })
        };
        let given = arguments.get(kernel.parameters.len())?.iter().zip(&kernel.parameters);
        let arguments = given.map(argument).collect::<Result<Vec<_>>>()?;
        let grid = [[grid_x, grid_y, grid_z], [block_x, block_y, block_z]];
        // SAFETY: the source is the caller's own.
        unsafe { kernel.launch(id, &arguments, grid, shared_bytes) }
    })
}
