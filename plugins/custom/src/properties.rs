//! The frontend's description of an operator: Python's `CustomOpProp`.

use std::ffi::{CString, c_char, c_int, c_void};

use remx_sdk::callbacks::{CallbackList, custom_op};
use remx_sdk::{DType, Device, Result, Spec, StorageKind, error};

use crate::callback_list::{Callbacks, check};
use crate::instance::{Instance, Tag};
use crate::lists::{Declare, copy_list, copy_names, dependencies, narrow};

const LIST_ARGUMENTS: usize = 1;
const LIST_OUTPUTS: usize = 2;
const LIST_AUXILIARY_STATES: usize = 3;
const INFER_SHAPE: usize = 4;
const DECLARE_BACKWARD_DEPENDENCY: usize = 5;
const CREATE_OPERATOR: usize = 6;
const INFER_TYPE: usize = 7;
const INFER_STORAGE_TYPE: usize = 8;
const INFER_BACKWARD_STORAGE_TYPE: usize = 9;

type List = unsafe extern "C" fn(*mut *const *const c_char, *mut c_void) -> c_int;
type InferShape = unsafe extern "C" fn(c_int, *mut c_int, *mut *const c_int, *mut c_void) -> c_int;
type InferType = unsafe extern "C" fn(c_int, *mut DType, *mut c_void) -> c_int;
type InferStorage = unsafe extern "C" fn(c_int, *mut StorageKind, *mut c_void) -> c_int;
type InferBackwardStorage =
    unsafe extern "C" fn(c_int, *mut StorageKind, *const Tag, *mut c_void) -> c_int;
type Create = unsafe extern "C" fn(
    *const c_char,
    c_int,
    *const *const c_int,
    *const c_int,
    *const DType,
    *mut CallbackList,
    *mut c_void,
) -> c_int;

pub struct Properties {
    callbacks: Callbacks,
    pub arguments: Vec<String>,
    pub outputs: Vec<String>,
    pub states: Vec<String>,
}

fn names(callbacks: &Callbacks, position: usize, name: &str) -> Result<Vec<String>> {
    let mut list = std::ptr::null();
    // SAFETY: the position has this type, and returns strings up to a null pointer.
    unsafe {
        let (function, context) = callbacks.get::<List>(position, name)?;
        check(name, function(&raw mut list, context))?;
        copy_names(list, name)
    }
}

impl Properties {
    pub fn create(op_type: &str, attrs: &[(String, String)]) -> Result<Self> {
        let op = custom_op(op_type)?.ok_or_else(|| {
            error!("it is not registered; import the code that registers it first")
        })?;
        let c_string = |text: &str| CString::new(text);
        let attrs = attrs
            .iter()
            .map(|(key, value)| Ok((c_string(key)?, c_string(value)?)))
            .collect::<Result<Vec<_>>>()?;
        let (keys, values): (Vec<_>, Vec<_>) =
            attrs.iter().map(|(key, value)| (key.as_ptr(), value.as_ptr())).unzip();
        let (op_type, count) = (c_string(op_type)?, attrs.len() as c_int);
        // SAFETY: the strings outlive the call, and a creator fills in a list.
        let callbacks = unsafe {
            Callbacks::receive("creator", |list| {
                (op.create)(op_type.as_ptr(), count, keys.as_ptr(), values.as_ptr(), list)
            })
        }?;
        Ok(Self {
            arguments: names(&callbacks, LIST_ARGUMENTS, "list_arguments")?,
            outputs: names(&callbacks, LIST_OUTPUTS, "list_outputs")?,
            states: names(&callbacks, LIST_AUXILIARY_STATES, "list_auxiliary_states")?,
            callbacks,
        })
    }

    /// From the arguments' shapes to those of the arguments, outputs and states. None is an unknown rank.
    pub fn infer_shapes(&self, arguments: &[Option<Vec<i64>>]) -> Result<Vec<Option<Vec<i64>>>> {
        let count = self.arguments.len() + self.outputs.len() + self.states.len();
        let mut given = arguments
            .iter()
            .map(|dims| dims.as_deref().map(narrow).transpose())
            .collect::<Result<Vec<_>>>()?;
        given.resize(count, None);
        let parts = |dims: &Option<Vec<c_int>>| {
            dims.as_ref()
                .map_or((-1, std::ptr::null()), |dims| (dims.len() as c_int, dims.as_ptr()))
        };
        let (mut ranks, mut dims): (Vec<_>, Vec<_>) = given.iter().map(parts).unzip();
        // SAFETY: the position has this type, and leaves each pointer with as many items as its rank.
        unsafe {
            let (function, context) =
                self.callbacks.get::<InferShape>(INFER_SHAPE, "infer_shape")?;
            check(
                "infer_shape",
                function(count as c_int, ranks.as_mut_ptr(), dims.as_mut_ptr(), context),
            )?;
            let shape = |(rank, dims)| {
                (rank >= 0).then(|| copy_list(dims, rank).into_iter().map(i64::from).collect())
            };
            Ok(ranks.into_iter().zip(dims).map(shape).collect())
        }
    }

    /// As [`Properties::infer_shapes`]. None if the frontend has no such callback.
    pub fn infer_types(&self, mut dtypes: Vec<DType>) -> Result<Option<Vec<DType>>> {
        dtypes
            .resize(self.arguments.len() + self.outputs.len() + self.states.len(), DType::UNKNOWN);
        // SAFETY: the position has this type, and the list is as long as we say.
        unsafe {
            let Some((function, context)) = self.callbacks.optional::<InferType>(INFER_TYPE) else {
                return Ok(None);
            };
            check("infer_type", function(dtypes.len() as c_int, dtypes.as_mut_ptr(), context))?;
        }
        Ok(Some(dtypes))
    }

    /// Completes the storage of the arguments, outputs and states, unless it has no such callback.
    pub fn infer_storage(&self, kinds: &mut [StorageKind]) -> Result<bool> {
        // SAFETY: the position has this type, and the list is as long as we say.
        unsafe {
            let callback = self.callbacks.optional::<InferStorage>(INFER_STORAGE_TYPE);
            let Some((function, context)) = callback else { return Ok(false) };
            let status = function(kinds.len() as c_int, kinds.as_mut_ptr(), context);
            check("infer_storage_type", status).map(|()| true)
        }
    }

    /// As [`Properties::infer_storage`], for those arrays of the backward callback that exist.
    pub fn infer_backward_storage(&self, kinds: &mut [StorageKind], tags: &[Tag]) -> Result<bool> {
        assert_eq!(kinds.len(), tags.len());
        // SAFETY: the position has this type, and the lists are as long as we say.
        unsafe {
            let callback =
                self.callbacks.optional::<InferBackwardStorage>(INFER_BACKWARD_STORAGE_TYPE);
            let Some((function, context)) = callback else { return Ok(false) };
            let status = function(tags.len() as c_int, kinds.as_mut_ptr(), tags.as_ptr(), context);
            check("infer_storage_type_backward", status).map(|()| true)
        }
    }

    /// What each array of the backward callback is.
    pub fn backward_tags(&self) -> Vec<Tag> {
        let (arguments, outputs) = (self.arguments.len(), self.outputs.len());
        let counts = [
            (Tag::OutputGradient, outputs),
            (Tag::Input, arguments),
            (Tag::Output, outputs),
            (Tag::InputGradient, arguments),
            (Tag::State, self.states.len()),
        ];
        counts.into_iter().flat_map(|(tag, count)| std::iter::repeat_n(tag, count)).collect()
    }

    /// For each output gradient, argument and output, whether the backward callback reads it.
    pub fn backward_dependencies(&self) -> Result<Vec<bool>> {
        // SAFETY: the position has this type.
        unsafe {
            let declare = self.callbacks.get::<Declare<c_int>>(
                DECLARE_BACKWARD_DEPENDENCY,
                "declare_backward_dependency",
            )?;
            dependencies(declare, self.arguments.len(), self.outputs.len())
        }
    }

    pub fn create_operator(&self, device: Device, inputs: &[Spec]) -> Result<Instance> {
        let shapes =
            inputs.iter().map(|input| narrow(input.shape())).collect::<Result<Vec<_>>>()?;
        let (dims, ranks): (Vec<_>, Vec<_>) =
            shapes.iter().map(|shape| (shape.as_ptr(), shape.len() as c_int)).unzip();
        let dtypes: Vec<DType> = inputs.iter().map(Spec::dtype).collect();
        let (name, device, count) =
            ("create_operator", CString::new(device.to_string())?, inputs.len() as c_int);
        // SAFETY: the position has this type, the lists outlive the call, and it fills in a list.
        unsafe {
            let (function, context) = self.callbacks.get::<Create>(CREATE_OPERATOR, name)?;
            let create = |list| {
                function(
                    device.as_ptr(),
                    count,
                    dims.as_ptr(),
                    ranks.as_ptr(),
                    dtypes.as_ptr(),
                    list,
                    context,
                )
            };
            Callbacks::receive(name, create).map(Instance)
        }
    }
}
