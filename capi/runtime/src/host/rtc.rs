//! A frontend's own CUDA source, compiled at run time: `mx.rtc`.

use std::ffi::c_void;
use std::sync::Arc;

use remx_abi::{DType, Device, DeviceKind, Launch, Object, RStr, Result, ensure};

use crate::array::{Array, Claims, DeferredError, mark_written};
use crate::base::Boxed;
use crate::device::gpu;

pub struct Module(Arc<Object>);

impl Boxed for Module {
    const KIND: &'static str = "CudaModuleHandle";
}

#[derive(Clone, Copy)]
pub struct Parameter {
    pub is_array: bool,
    pub is_const: bool,
    pub dtype: DType,
}

pub struct Kernel {
    module: Arc<Object>,
    name: String,
    pub parameters: Vec<Parameter>,
}

impl Boxed for Kernel {
    const KIND: &'static str = "CudaKernelHandle";
}

pub enum Argument {
    Array(Array),
    /// It points to a number of the parameter's type.
    Scalar(*const c_void),
}

impl Module {
    pub fn compile(source: &str, options: &[&str], exports: &[&str]) -> Result<Self> {
        let [options, exports] = [options, exports]
            .map(|list| list.iter().map(|&text| text.into()).collect::<Vec<RStr>>());
        let module = gpu::open(0)?.compile()(source.into(), options[..].into(), exports[..].into());
        module.into_result().map(|module| Self(module.into()))
    }

    pub fn kernel(&self, name: &str, parameters: Vec<Parameter>) -> Kernel {
        Kernel { module: self.0.clone(), name: name.into(), parameters }
    }
}

impl Kernel {
    /// Queues it. An error of an array that it reads passes to those that it writes.
    ///
    /// # Safety
    /// The parameters must be those of the source, which must stay within its arrays.
    pub unsafe fn launch(
        &self,
        gpu: i32,
        arguments: &[Argument],
        [grid, block]: [[u32; 3]; 2],
        shared_bytes: u32,
    ) -> Result<()> {
        let (backend, device) = (gpu::open(gpu)?, Device { kind: DeviceKind::GPU, id: gpu });
        let mut operands = Vec::new();
        for (index, (argument, parameter)) in arguments.iter().zip(&self.parameters).enumerate() {
            let Argument::Array(array) = argument else { continue };
            ensure!(
                (array.dtype(), array.device()) == (parameter.dtype, device) && !array.is_sparse(),
                "argument {index} of {} must be a dense {} array on {device}, not {} on {}",
                self.name,
                parameter.dtype,
                array.dtype(),
                array.device()
            );
            operands.push((array, !parameter.is_const));
        }
        let _held = Claims::new(operands.iter().copied()).hold();
        let written = operands.iter().filter(|(_, is_written)| *is_written);
        let read = operands.iter().filter(|(_, is_written)| !is_written);
        if let Some(failure) = read.clone().find_map(|(array, _)| DeferredError::of(array)) {
            // SAFETY: they are held.
            written.for_each(|(array, _)| unsafe { failure.attach_to(array) });
            return Ok(());
        }
        written.for_each(|(array, _)| _ = mark_written(array));

        let value = |argument: &Argument| match argument {
            Argument::Array(array) => array.data().cast_const().cast(),
            Argument::Scalar(address) => *address,
        };
        let values: Vec<*const c_void> = arguments.iter().map(value).collect();
        let address = |(argument, value): (&Argument, &*const c_void)| match argument {
            Argument::Array(_) => std::ptr::from_ref(value).cast(),
            Argument::Scalar(_) => *value,
        };
        let addresses: Vec<_> = arguments.iter().zip(&values).map(address).collect();
        let (kernel, arguments) = (self.name.as_str().into(), addresses[..].into());
        let launch = Launch { gpu, kernel, grid, block, shared_bytes, arguments };
        // SAFETY: this backend made the module, the arrays are held, and the caller vouches for the rest.
        unsafe { backend.launch()(&self.module, &launch) }.into()
    }
}
