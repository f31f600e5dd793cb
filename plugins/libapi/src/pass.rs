//! A library's graph pass.

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::ptr::null;

use remx_passes::Graph;
use remx_sdk::arrays::Array;
use remx_sdk::pass::{GraphPass, Rewrite};
use remx_sdk::{DType, Device, DeviceKind, Offers, Result, Spec, ensure, error};

use crate::annotations;
use crate::arguments::{Pairs, Tensors, c_string, call_with_arrays, is_supported};
use crate::entry_points::{Function, Object, Text};
use crate::exceptions::throw;
use crate::library::{Library, elements, text};

/// Offers the library's pass number `index`.
pub fn offer(library: &'static Library, index: c_int, offers: &mut Offers) -> Result<()> {
    let (mut body, mut name) = (None, null());
    // SAFETY: it only stores to these places, and the name belongs to the library's registry.
    let name: &str = unsafe {
        library.call("REGISTER_PASS", || (library.api.pass)(index, &mut body, &mut name))?;
        text(name).leak()
    };
    let body = body.ok_or_else(|| error!("pass {name} is incomplete; call setBody on it"))?;
    offers.graph_pass(name, Pass { library, name, body });
    Ok(())
}

struct Pass {
    library: &'static Library,
    name: &'static str,
    body: Function,
}

impl GraphPass for Pass {
    fn run(&self, rewrite: &mut Rewrite) -> Result<()> {
        let library = self.library;
        let mut graph = Graph::read(rewrite)?;
        if annotations::is_inferred(&graph) {
            annotations::annotate(&mut graph);
        }
        let (json, name) = (c_string(&graph.to_json())?, c_string(self.name)?);
        let Pairs { keys, values, count } = Pairs::new(&rewrite.options)?;
        let (arguments, states) =
            (Tensors::named(&rewrite.arguments)?, Tensors::named(&rewrite.states)?);
        let (mut result, made) = (null(), RefCell::<NewArrays>::default());
        // SAFETY: each list is as long as its count, and on success the result is ours to free.
        let result = unsafe {
            library.check("the pass", || {
                let (keys, values) = (keys.as_ptr(), values.as_ptr());
                call_with_arrays!(
                    library.api.run_pass,
                    [self.body, json.as_ptr(), &mut result, keys, values, count, name.as_ptr()],
                    [arguments, states],
                    [allocate_array, (&raw const made).cast()]
                )
            })?;
            library.take_text(result)
        };
        let made = made.into_inner();
        rewrite.new_arguments.extend(made.arguments);
        rewrite.new_states.extend(made.states);
        // A library writes its nodes in any order, and the unused ones too.
        Graph::from_json(&result)
            .and_then(|graph| graph.write(rewrite))
            .map_err(|error| error.within(format!("{} returned a damaged graph", library.path)))
    }
}

/// What `alloc_arg` and `alloc_aux` have made.
#[derive(Default)]
struct NewArrays {
    arguments: Vec<(String, Array)>,
    states: Vec<(String, Array)>,
}

/// A new array of zeros, and its memory.
fn zeros(shape: &[i64], device: &str, id: c_int, dtype: DType) -> Result<(Array, Object)> {
    ensure!(device == "cpu", "it cannot be on the device '{device}', only on the CPU");
    ensure!(is_supported(dtype), "there is no type {}", dtype.0);
    let dims: Option<Vec<usize>> = shape.iter().map(|&dim| dim.try_into().ok()).collect();
    let spec = Spec::new(&dims.ok_or_else(|| error!("its shape cannot be {shape:?}"))?, dtype);
    let array = Array::allocate(&spec, Device { kind: DeviceKind::CPU, id })?;
    let data = array.address_mut()?;
    // SAFETY: the array is that large, and nothing else has it.
    unsafe { data.write_bytes(0, spec.size() * dtype.size()) };
    Ok((array, data.cast()))
}

/// # Safety
/// `made` must point to a `RefCell<NewArrays>`, and the rest be as `nd_malloc_t` describes.
unsafe extern "C-unwind" fn allocate_array(
    made: *const c_void,
    shape: *const i64,
    rank: c_int,
    device: Text,
    device_id: c_int,
    dtype: c_int,
    name: Text,
    is_argument: c_int,
    data: *mut Object,
) {
    // SAFETY: the caller's promise.
    let (made, shape, device, name) = unsafe {
        (&*made.cast::<RefCell<NewArrays>>(), elements(shape, rank), text(device), text(name))
    };
    let (array, memory) = zeros(shape, &device, device_id, DType(dtype))
        .unwrap_or_else(|error| throw(error.within(format!("the new array '{name}'"))));
    // SAFETY: the caller's promise.
    unsafe { data.write(memory) };
    let mut made = made.borrow_mut();
    let list = if is_argument == 0 { &mut made.states } else { &mut made.arguments };
    list.push((name, array));
}
