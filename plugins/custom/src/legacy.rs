//! `_Native` and `_NDArray`: Python's older `NumpyOp` and `NDArrayOp`.
//!
//! The parameter `info` is the address, in hexadecimal, of a struct of callbacks that the frontend
//! keeps for good. Both work on float32 alone.

use std::ffi::{c_char, c_int, c_void};

use remx_sdk::Port;
use remx_sdk::arrays::Array;
use remx_sdk::params::{Attrs, ParamInfo};
use remx_sdk::prelude::*;

use crate::custom::cleared;
use crate::instance::Tag;
use crate::lists::{Declare, copy_list, copy_names, dependencies, narrow};

/// Stands for an `info` that came from a file, where an address means nothing.
const SAVED: &str = "saved";

/// The positions of the callbacks in both structs. Their contexts follow, in the same order.
const FORWARD: usize = 0;
const BACKWARD: usize = 1;
const INFER_SHAPE: usize = 2;
const LIST_OUTPUTS: usize = 3;
const LIST_ARGUMENTS: usize = 4;
const DECLARE_BACKWARD_DEPENDENCY: usize = 5;

// `NativeOpInfo`'s callbacks return nothing, so there the `u8` is never looked at.
type List = unsafe extern "C" fn(*mut *const *const c_char, *mut c_void) -> u8;
type InferShape = unsafe extern "C" fn(c_int, *mut c_int, *mut *const c_int, *mut c_void) -> u8;
type OnArrays = unsafe extern "C" fn(c_int, *const *mut c_void, *const Tag, *mut c_void) -> u8;
type OnBuffers = unsafe extern "C" fn(
    c_int,
    *const *mut u8,
    *const c_int,
    *const *const c_int,
    *const Tag,
    *mut c_void,
);

#[derive(Params)]
struct NDArrayArguments {
    /// The address of the callbacks.
    #[param(type_info = "ptr, required")]
    info: String,
}

#[derive(Params)]
struct NativeArguments {
    #[param(flatten)]
    common: NDArrayArguments,
    /// Whether the backward callback reads the outputs' gradients.
    #[param(default = true)]
    need_top_grad: bool,
}

/// `NATIVE` callbacks get buffers, and the others get array handles.
struct Legacy<const NATIVE: bool> {
    info: usize,
    arguments: Vec<String>,
    outputs: Vec<String>,
    needs_heads: bool,
}

impl<const NATIVE: bool> Params for Legacy<NATIVE> {
    fn parse(attrs: &mut Attrs) -> Result<Self> {
        let NativeArguments { common: NDArrayArguments { info }, need_top_grad } = match NATIVE {
            true => NativeArguments::parse(attrs)?,
            false => {
                NativeArguments { common: NDArrayArguments::parse(attrs)?, need_top_grad: true }
            }
        };
        ensure!(
            info != SAVED,
            "it cannot be loaded from JSON, because it points to another process's memory; use a CustomOp"
        );
        let address = usize::from_str_radix(info.trim_start_matches("0x"), 16)
            .ok()
            .filter(|&address| address != 0);
        let info = address
            .ok_or_else(|| error!("parameter info cannot be '{info}'; expected an address"))?;
        let mut op =
            Self { info, arguments: Vec::new(), outputs: Vec::new(), needs_heads: need_top_grad };
        (op.arguments, op.outputs) =
            (op.names(LIST_ARGUMENTS, "list_arguments")?, op.names(LIST_OUTPUTS, "list_outputs")?);
        Ok(op)
    }

    fn describe(params: &mut Vec<ParamInfo>) {
        if NATIVE { NativeArguments::describe(params) } else { NDArrayArguments::describe(params) }
    }
}

impl<const NATIVE: bool> Legacy<NATIVE> {
    /// # Safety
    /// `F` must be the function pointer type of that position.
    unsafe fn callback<F: Copy>(&self, position: usize) -> (F, *mut c_void) {
        let (words, count) = (self.info as *const *mut c_void, if NATIVE { 5 } else { 6 });
        // SAFETY: the running program, not a file, has given the address of such a struct.
        unsafe { (*words.add(position).cast::<F>(), *words.add(count + position)) }
    }

    fn check(name: &str, status: u8) -> Result<()> {
        crate::callback_list::check(name, if NATIVE { 1 } else { status.into() })
    }

    fn names(&self, position: usize, name: &str) -> Result<Vec<String>> {
        let mut list = std::ptr::null();
        // SAFETY: the position has this type, and returns strings up to a null pointer.
        unsafe {
            let (function, context) = self.callback::<List>(position);
            Self::check(name, function(&raw mut list, context))?;
            copy_names(list, name)
        }
    }

    fn reads_heads(&self) -> Result<bool> {
        if NATIVE {
            return Ok(self.needs_heads);
        }
        let (arguments, outputs) = (self.arguments.len(), self.outputs.len());
        // SAFETY: the position has this type.
        let declared = unsafe {
            dependencies(
                self.callback::<Declare<u8>>(DECLARE_BACKWARD_DEPENDENCY),
                arguments,
                outputs,
            )
        }?;
        Ok(declared[..outputs].contains(&true))
    }

    fn run(
        &self,
        position: usize,
        name: &str,
        call: &Call,
        operands: Vec<(Tag, Port)>,
    ) -> Result<()> {
        let (tags, ports): (Vec<Tag>, Vec<Port>) = operands.into_iter().unzip();
        let arrays = ports.iter().map(|&port| cleared(call, port)).collect::<Result<Vec<_>>>()?;
        let count = ports.len() as c_int;
        if !NATIVE {
            let handles: Vec<_> = arrays.into_iter().map(|array| array.into_raw()).collect();
            // SAFETY: the position has this type, and it frees the handles.
            return Self::check(name, unsafe {
                let (function, context) = self.callback::<OnArrays>(position);
                function(count, handles.as_ptr(), tags.as_ptr(), context)
            });
        }
        // Python makes writable NumPy arrays of all buffers, so it gets copies of the inputs.
        let copy = |(port, array): (&Port, &Array)| match port {
            In(_) => array.to_vec::<f32>(),
            Out(_) => Ok(Vec::new()),
        };
        let mut copies = ports.iter().zip(&arrays).map(copy).collect::<Result<Vec<_>>>()?;
        let buffer = |(&port, copy): (&Port, &mut Vec<f32>)| {
            if let In(_) = port { copy.as_mut_ptr().cast() } else { call.raw(port).data }
        };
        let buffers: Vec<*mut u8> = ports.iter().zip(&mut copies).map(buffer).collect();
        let shapes =
            ports.iter().map(|&port| narrow(call.shape(port))).collect::<Result<Vec<_>>>()?;
        let (dims, ranks): (Vec<_>, Vec<_>) =
            shapes.iter().map(|shape| (shape.as_ptr(), shape.len() as c_int)).unzip();
        // SAFETY: the position has this type, and each buffer holds float32 of its shape.
        unsafe {
            let (function, context) = self.callback::<OnBuffers>(position);
            function(
                count,
                buffers.as_ptr(),
                ranks.as_ptr(),
                dims.as_ptr(),
                tags.as_ptr(),
                context,
            );
        }
        Ok(())
    }
}

#[operator]
impl<const NATIVE: bool> Operator for Legacy<NATIVE> {
    fn upgrade(_: u32, attrs: &mut Vec<(String, String)>) {
        attrs
            .iter_mut()
            .filter(|(key, _)| key == "info")
            .for_each(|(_, value)| *value = SAVED.into());
    }

    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.set_inputs(&self.arguments);
        signature.set_outputs(&self.outputs);
        signature.reentrant();
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let ports: Vec<Port> =
            (0..self.arguments.len()).map(In).chain((0..self.outputs.len()).map(Out)).collect();
        let given = ports
            .iter()
            .map(|&port| narrow(&shapes.known(port).unwrap_or_default()))
            .collect::<Result<Vec<_>>>()?;
        if given.first().is_some_and(Vec::is_empty) {
            return Ok(());
        }
        let (mut dims, mut ranks): (Vec<_>, Vec<_>) =
            given.iter().map(|shape| (shape.as_ptr(), shape.len() as c_int)).unzip();
        // SAFETY: the position has this type, and leaves each pointer with as many items as its rank.
        let inferred: Vec<Vec<c_int>> = unsafe {
            let (function, context) = self.callback::<InferShape>(INFER_SHAPE);
            Self::check(
                "infer_shape",
                function(ports.len() as c_int, ranks.as_mut_ptr(), dims.as_mut_ptr(), context),
            )?;
            dims.into_iter().zip(ranks).map(|(dims, rank)| copy_list(dims, rank)).collect()
        };
        let mut known = ports
            .into_iter()
            .zip(inferred)
            .filter(|(_, dims)| !dims.is_empty() && !dims.contains(&0));
        known.try_for_each(|(port, dims)| shapes.set(port, dims))
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        let mut ports = (0..self.arguments.len()).map(In).chain((0..self.outputs.len()).map(Out));
        ports.try_for_each(|port| types.set(port, DType::F32))
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let inputs = (0..self.arguments.len()).map(|index| (Tag::Input, In(index)));
        let outputs = (0..self.outputs.len()).map(|index| (Tag::Output, Out(index)));
        self.run(FORWARD, "forward", call, inputs.chain(outputs).collect())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(g.kernel(
            [g.inputs(), g.outputs(), if self.reads_heads()? { g.output_grads() } else { &[] }]
                .concat(),
        ))
    }

    fn backward(&self, call: &Call) -> Result<()> {
        let (arguments, outputs) = (self.arguments.len(), self.outputs.len());
        let tag = |index| match index {
            _ if index < arguments => Tag::Input,
            _ if index < arguments + outputs => Tag::Output,
            _ => Tag::OutputGradient,
        };
        let inputs = (0..call.input_count()).map(|index| (tag(index), In(index)));
        let gradients = (0..arguments).map(|index| (Tag::InputGradient, Out(index)));
        self.run(BACKWARD, "backward", call, inputs.chain(gradients).collect())
    }
}

register!(|offers| {
    let define =
        |name, doc| Definition::new(name).doc(doc).inputs(["data[]: The operator's arguments."]);
    offers.operator::<Legacy<true>>(define(
        "_Native",
        "Calls a `NumpyOp`, which computes on NumPy arrays.",
    ));
    offers.operator::<Legacy<false>>(define(
        "_NDArray",
        "Calls an `NDArrayOp`, which computes on NDArrays.",
    ));
});
