//! The base class of the functions that stand for operators, such as `mx.nd.relu`.
//!
//! A subclass has the frontend's own function as `_plain`, and describes it with `_describe()`. Every
//! call that is unusual or wrong goes to that function, so the errors are the frontend's.

use std::cell::Cell;
use std::ffi::{c_int, c_void};

use pyo3_ffi as ffi;
use smallvec::{SmallVec, smallvec};

use crate::array::Array;
use crate::attributes::Attributes;
use crate::frontend::{Frontend, Handle};
use crate::invoke::{Handles, Outputs};
use crate::python::{self, Object, Owned, name, none};

#[repr(C)]
struct Operator {
    header: Object,
    /// Null until the first call.
    signature: Cell<*mut Signature>,
}

struct Signature {
    operator: Handle,
    /// The parameters: arrays, attributes, `out` and `name`. A variadic function has the last two alone.
    names: Vec<Vec<u8>>,
    /// From a parameter's name to its position.
    positions: Owned,
    array_count: usize,
    is_variadic: bool,
    has_dtype: bool,
    is_numpy: bool,
    returns_list: bool,
}

struct Call<'a> {
    inputs: Handles,
    attributes: Attributes,
    out: Option<&'a Object>,
    outputs: Handles,
}

impl Signature {
    fn read(description: &Object) -> Option<Self> {
        let description = description.to_tuple()?;
        let [operator, positions, array_count, is_variadic, has_dtype, is_numpy, returns_list] =
            description.unpack()?;
        let text = |name: &Object| name.with_text(|text| text.to_bytes().to_vec());
        Some(Self {
            operator: operator.to_address()?,
            names: positions.to_tuple()?.items().map(text).collect::<Option<_>>()?,
            positions: positions.own(),
            array_count: array_count.to_integer()?,
            is_variadic: is_variadic.is_true()?,
            has_dtype: has_dtype.is_true()?,
            is_numpy: is_numpy.is_true()?,
            returns_list: returns_list.is_true()?,
        })
    }

    /// None, and no exception, unless it is an array of this operator's family.
    fn handle_of(&self, object: &Object, frontend: &Frontend) -> Option<Handle> {
        let array = Array::of(object, frontend.host)?;
        let is_numpy = object.is_instance(&frontend.family(true).dense_class);
        (is_numpy == self.is_numpy).then(|| array.handle())
    }

    /// Fills in `call`, with the attributes in the frontend's order. None without an
    /// exception leaves it to `_plain`.
    fn bind<'a>(
        &self,
        call: &mut Call<'a>,
        positional: impl Iterator<Item = &'a Object>,
        keywords: Option<&'a Object>,
        frontend: &Frontend,
    ) -> Option<()> {
        let mut values: SmallVec<[Option<&Object>; 24]> = smallvec![None; self.names.len()];
        for (position, value) in positional.enumerate() {
            match self.is_variadic {
                true => call.inputs.push(self.handle_of(value, frontend)?),
                false => *values.get_mut(position)? = Some(value),
            }
        }
        let attributes = &mut call.attributes;
        for (key, value) in keywords.into_iter().flat_map(Object::entries) {
            if let Some(position) = self.positions.lookup(key) {
                let former = values.get_mut(position.to_integer::<usize>()?)?.replace(value);
                former.is_none().then_some(())?;
                continue;
            }
            attributes.push_string(key)?;
            match self.has_dtype && key.with_text(|key| key == c"dtype")? {
                true => attributes.push_string(frontend.dtype_names.lookup(value)?)?,
                false => attributes.push_value(value, frontend)?,
            }
        }
        let [ref values @ .., out, _name] = values[..] else { return None };
        let (arrays, parameters) = values.split_at_checked(self.array_count)?;
        for array in arrays.iter().flatten().filter(|array| !array.is(none())) {
            call.inputs.push(self.handle_of(array, frontend)?);
        }
        let mut dtype = None;
        for (key, value) in self.names[self.array_count..].iter().zip(parameters) {
            let Some(value) = value.filter(|value| !value.is(&frontend.null)) else { continue };
            if key == b"dtype" {
                dtype = Some(value).filter(|value| !(self.is_numpy && value.is(none())));
            } else {
                attributes.push(key);
                attributes.push_value(value, frontend)?;
            }
        }
        if let Some(dtype) = dtype {
            attributes.push(b"dtype");
            attributes.push_string(frontend.dtype_names.lookup(dtype)?)?;
        }
        call.out = out.filter(|out| !out.is(none()));
        call.out.map_or(Some(()), |out| self.bind_outputs(&mut call.outputs, out, frontend))
    }

    fn bind_outputs(&self, outputs: &mut Handles, out: &Object, frontend: &Frontend) -> Option<()> {
        if out.is_exactly(&raw mut ffi::PyTuple_Type) || out.is_exactly(&raw mut ffi::PyList_Type) {
            for array in out.to_tuple()?.items() {
                outputs.push(self.handle_of(array, frontend)?);
            }
        } else {
            outputs.push(self.handle_of(out, frontend)?);
        }
        (!outputs.is_empty()).then_some(())
    }

    fn invoke(&self, call: &Call, frontend: &Frontend) -> Option<Owned> {
        let (inputs, [keys, values]) = (&call.inputs, call.attributes.pointers());
        // SAFETY: the library checks the handles, and the lists are as long as we say.
        let outputs = Outputs::of(frontend, &call.outputs, |outputs| unsafe {
            (frontend.host.library.MXImperativeInvokeEx)(
                self.operator,
                inputs.len() as c_int,
                inputs.as_ptr(),
                &mut outputs.count,
                &mut outputs.handles,
                keys.len() as c_int,
                keys.as_ptr(),
                values.as_ptr(),
                &mut outputs.storage,
            )
        })?;
        match call.out {
            Some(out) => Some(out.own()),
            None => outputs.wrap(frontend, self.is_numpy, self.returns_list),
        }
    }
}

impl Operator {
    fn signature(&self) -> Option<&Signature> {
        if self.signature.get().is_null() {
            let read = Signature::read(&*self.header.call_method(name!(c"_describe")?, &[])?)?;
            // Another thread may have done the same meanwhile.
            if self.signature.get().is_null() {
                self.signature.set(Box::into_raw(Box::new(read)));
            }
        }
        // SAFETY: once set, it lives as long as `self`.
        unsafe { self.signature.get().as_ref() }
    }
}

extern "C" fn call(
    operator: &Operator,
    arguments: &Object,
    keywords: Option<&Object>,
) -> Option<Owned> {
    if let Some(frontend) = Frontend::if_unhooked() {
        let (signature, positional) = (operator.signature()?, arguments.to_tuple()?);
        let (inputs, attributes, outputs) = Default::default();
        let mut call = Call { inputs, attributes, out: None, outputs };
        if signature.bind(&mut call, positional.items(), keywords, frontend).is_some() {
            return signature.invoke(&call, frontend);
        }
        (!python::has_error()).then_some(())?;
    }
    operator.header.attribute(name!(c"_plain")?)?.call_with(arguments, keywords)
}

unsafe extern "C" fn deallocate(operator: *mut Operator) {
    // SAFETY: Python calls this once, with an instance that nothing refers to.
    unsafe {
        let signature = (*operator).signature.get();
        if !signature.is_null() {
            drop(Box::from_raw(signature));
        }
        python::free(operator.cast());
    }
}

pub fn class() -> Option<Owned> {
    let slots = [
        (ffi::Py_tp_new, ffi::PyType_GenericNew as *const c_void),
        (ffi::Py_tp_call, call as *const c_void),
        (ffi::Py_tp_dealloc, deallocate as *const c_void),
    ];
    // SAFETY: each has its slot's type, and zeros are an operator that has not been called.
    unsafe { python::base_class::<Operator>(c"pyremx.Operator", &slots) }
}
