//! Runs a library's forward and backward functions, and the objects of its stateful operators.

use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::{Mutex, PoisonError};

use remx_sdk::prelude::*;
use remx_sdk::{Device, Port, Spec};

use crate::arguments::{Pairs, ShapeList, Tensors, context};
use crate::entry_points::{Function, Object};
use crate::gpu_generators;
use crate::library::Library;
use crate::sparse::{SparseOutputs, allocate_sparse};
use crate::workspace::{Workspace, allocate_cpu, allocate_gpu};

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Forward,
    Backward,
}

impl Direction {
    fn name(self) -> &'static str {
        match self {
            Self::Forward => "Forward",
            Self::Backward => "Backward",
        }
    }
}

/// The GPU that all operands are on, or none if all are on the CPU.
pub fn gpu_of(call: &Call) -> Result<Option<Device>> {
    let ports = (0..call.input_count()).map(In).chain((0..call.output_count()).map(Out));
    let mut gpus = ports.map(|port| call.is_on_gpu(port).then(|| call.device(port)));
    let first = gpus.next().flatten();
    ensure!(gpus.all(|gpu| gpu == first), "its operands must all be on one device");
    Ok(first)
}

/// What one call works on.
pub struct Operands {
    direction: Direction,
    inputs: Tensors,
    outputs: Tensors,
    sparse: SparseOutputs,
    /// For the CPU and for the GPU.
    generators: [Object; 2],
    pub gpu: Option<Device>,
}

impl Operands {
    pub fn new(call: &Call, direction: Direction, generators: Object) -> Result<Self> {
        let gpu = gpu_of(call)?;
        let random = (direction == Direction::Forward).then(|| call.random());
        let on_gpu = gpu.map_or(Ok(null_mut()), |gpu| gpu_generators::generators(gpu, random))?;
        let generators = [generators, on_gpu];
        let tensors = |port: fn(usize) -> Port, count| -> Result<Tensors> {
            let mut tensors = Tensors::on(gpu);
            for port in (0..count).map(port) {
                if call.is_sparse(port) {
                    tensors.push_sparse(&call.array(port)?, matches!(port, Out(_)))?;
                    continue;
                }
                let tensor = call.raw(port);
                // Libraries leave the gradients of labels, indices and states unwritten.
                if direction == Direction::Backward && matches!(port, Out(_)) {
                    call.clear(port)?;
                }
                tensors.push(tensor.data.cast(), tensor.shape, tensor.dtype)?;
            }
            Ok(tensors)
        };
        let (inputs, outputs) =
            (tensors(In, call.input_count())?, tensors(Out, call.output_count())?);
        Ok(Self { direction, inputs, outputs, sparse: SparseOutputs::new(call)?, generators, gpu })
    }
}

/// Calls either compute entry point: after `$first`, they take the same.
macro_rules! compute {
    ($function:expr, [$($first:expr),*], [$($tensors:expr),*], $workspace:expr, $sparse:expr, $generators:expr) => {
        $function(
            $($first,)*
            $(
                $tensors.shapes.dims.as_ptr(), $tensors.shapes.ranks.as_ptr(),
                $tensors.data.as_ptr(), $tensors.dtypes.as_ptr(), $tensors.versions.as_ptr(),
                $tensors.devices.as_ptr(), $tensors.device_ids.as_ptr(), $tensors.shapes.count(),
            )*
            allocate_cpu, (&raw const $workspace).cast(),
            allocate_gpu, (&raw const $workspace).cast(), $workspace.stream,
            allocate_sparse, (&raw const $sparse).cast(),
            $($tensors.storage_types.as_ptr(),)*
            $($tensors.indices[0].as_ptr(),)* $($tensors.indices[1].as_ptr(),)*
            $($tensors.index_counts[0].as_ptr(),)* $($tensors.index_counts[1].as_ptr(),)*
            $generators[0], $generators[1],
        )
    };
}

/// Runs a stateless operator's function.
pub fn run(library: &Library, function: Function, attrs: &Pairs, operands: Operands) -> Result<()> {
    let Operands { direction, inputs, outputs, sparse, generators, gpu } = operands;
    let workspace = Workspace::new(gpu)?;
    // SAFETY: each list is as long as its count, and the tensors are valid during the call.
    library.check(direction.name(), || unsafe {
        compute!(
            library.api.compute,
            [function, attrs.keys.as_ptr(), attrs.values.as_ptr(), attrs.count],
            [inputs, outputs],
            workspace,
            sparse,
            generators
        )
    })?;
    sparse.finish()
}

/// A `CustomStatefulOp`.
pub struct State {
    library: &'static Library,
    object: Mutex<Object>,
    /// The inputs that it was created for.
    pub inputs: Vec<Spec>,
    pub gpu: Option<Device>,
}

// SAFETY: MXNet too calls the object from any thread, and the lock admits one at a time.
unsafe impl Send for State {}
// SAFETY: as above.
unsafe impl Sync for State {}

impl State {
    pub fn create(
        library: &'static Library,
        function: Function,
        attrs: &Pairs,
        inputs: Vec<Spec>,
        gpu: Option<Device>,
    ) -> Result<Self> {
        let shapes = ShapeList::new(inputs.iter().map(Spec::shape))?;
        let dtypes: Vec<c_int> = inputs.iter().map(|input| input.dtype().0).collect();
        let (mut object, (kind, id)) = (null_mut(), context(gpu));
        // The constructor may use the current GPU.
        gpu.map(remx_sdk::gpu::stream).transpose()?;
        // SAFETY: each list is as long as its count.
        library.check("createOpState", || unsafe {
            (library.api.create_state)(
                function,
                attrs.keys.as_ptr(),
                attrs.values.as_ptr(),
                attrs.count,
                kind.as_ptr(),
                id,
                shapes.dims.as_ptr(),
                shapes.ranks.as_ptr(),
                shapes.count(),
                dtypes.as_ptr(),
                &mut object,
            )
        })?;
        ensure!(!object.is_null(), "createOpState of {} created nothing", library.path);
        Ok(Self { library, object: Mutex::new(object), inputs, gpu })
    }

    pub fn run(&self, operands: Operands) -> Result<()> {
        let Operands { direction, inputs, outputs, sparse, generators, gpu } = operands;
        let workspace = Workspace::new(gpu)?;
        let object = self.object.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: as for a stateless operator, and the object is alive and locked.
        self.library.check(direction.name(), || unsafe {
            compute!(
                self.library.api.compute_with_state,
                [c_int::from(direction == Direction::Forward), *object],
                [inputs, outputs],
                workspace,
                sparse,
                generators
            )
        })?;
        sparse.finish()
    }
}

impl Drop for State {
    fn drop(&mut self) {
        let object = *self.object.get_mut().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the object is ours, and not used again. A C++ destructor does not throw.
        unsafe { (self.library.api.destroy_state)(object) }
    }
}
