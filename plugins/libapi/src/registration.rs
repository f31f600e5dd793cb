//! What a library's `REGISTER_OP` has set.

use std::ffi::c_int;
use std::ptr::null;

use remx_sdk::{Result, ensure, error};

use crate::entry_points::{Function, Text};
use crate::library::{Library, elements, text};
use crate::rules::RuleFunctions;

pub struct Registration {
    pub name: String,
    /// For the CPU and for a GPU.
    pub bodies: [Option<Body>; 2],
    /// `None` for a subgraph operator, which has the rules of its subgraph.
    pub rules: Option<RuleFunctions>,
}

#[derive(Clone, Copy)]
pub enum Body {
    Stateless { forward: Function, backward: Option<Function> },
    Stateful { create: Function },
}

/// A function for each of some devices.
#[derive(Clone, Copy)]
struct ByDevice {
    devices: *const Text,
    functions: *const Option<Function>,
    count: c_int,
}

impl ByDevice {
    /// # Safety
    /// Both lists must have `count` elements.
    unsafe fn find(self, kind: &str) -> Option<Function> {
        // SAFETY: the caller's promise.
        unsafe {
            let devices = elements(self.devices, self.count);
            let index = devices.iter().position(|&device| text(device) == kind)?;
            *elements(self.functions, self.count).get(index)?
        }
    }
}

impl Registration {
    pub fn read(library: &Library, index: c_int) -> Result<Self> {
        let (mut name, mut is_subgraph) = (null(), 0);
        let [mut forward, mut backward, mut create] =
            [ByDevice { devices: null(), functions: null(), count: 0 }; 3];
        let [mut parse, mut types, mut storage, mut shapes, mut mutate] = [None; 5];
        // SAFETY: it only stores to these places.
        library.call("REGISTER_OP", || unsafe {
            (library.api.operator)(
                index,
                &mut name,
                &mut is_subgraph,
                &mut forward.devices,
                &mut forward.functions,
                &mut forward.count,
                &mut backward.devices,
                &mut backward.functions,
                &mut backward.count,
                &mut create.devices,
                &mut create.functions,
                &mut create.count,
                &mut parse,
                &mut types,
                &mut storage,
                &mut shapes,
                &mut mutate,
            )
        })?;
        // SAFETY: the name belongs to the library's registry.
        let name = unsafe { text(name) };

        let missing = |setter| error!("operator {name} is incomplete; call {setter} on it");
        let rules = if is_subgraph == 0 {
            ensure!(
                forward.count + create.count > 0,
                "{}",
                missing("setForward or setCreateOpState")
            );
            Some(RuleFunctions {
                parse_attrs: parse.ok_or_else(|| missing("setParseAttrs"))?,
                infer_types: types.ok_or_else(|| missing("setInferType"))?,
                infer_shapes: shapes.ok_or_else(|| missing("setInferShape"))?,
                infer_storage: storage,
                mutate_inputs: mutate,
            })
        } else {
            ensure!(create.count > 0, "{}", missing("setCreateOpState"));
            None
        };
        let bodies = ["cpu", "gpu"].map(|kind| {
            // SAFETY: the lists belong to the library's registry.
            let [forward, backward, create] =
                [forward, backward, create].map(|list| unsafe { list.find(kind) });
            let stateless = forward.map(|forward| Body::Stateless { forward, backward });
            create.map(|create| Body::Stateful { create }).or(stateless)
        });
        Ok(Self { name, bodies, rules })
    }
}
