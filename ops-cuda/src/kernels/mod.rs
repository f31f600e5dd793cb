//! The operators that have a kernel here. Most others are compositions of these, or lower to them.
//! A kernel declines every case that it does not handle, which then runs on the CPU.

mod arrays;
mod batch_norm;
mod boxes;
mod convolution;
mod ctc;
mod expression;
mod layout;
mod lookup;
mod ordering;
mod pooling;
mod products;
mod recurrent;
mod reductions;
mod regions;
mod resize;
mod row_expression;
mod running_sum;
mod samplers;
mod stack;

use remx_sdk::kernel::{Kernel, Request};
use remx_sdk::{Call, DType, DeviceKind, Offers, Port, Result};

use crate::device::Gpu;

/// One run of a kernel, whose operands are all on `gpu`.
struct Run<'a> {
    gpu: &'static Gpu,
    call: &'a Call<'a>,
}

impl Run<'_> {
    /// Null if there is no such input.
    fn input(&self, index: usize) -> *mut u8 {
        self.address(Port::In(index), index < self.call.input_count())
    }

    /// Null if there is no such output.
    fn output(&self, index: usize) -> *mut u8 {
        self.address(Port::Out(index), index < self.call.output_count())
    }

    /// Null unless something will read that output.
    fn wanted(&self, index: usize) -> *mut u8 {
        self.address(Port::Out(index), index < self.call.output_count() && self.call.wants(index))
    }

    /// Its address, number of elements and type.
    fn whole_output(&self, index: usize) -> (*mut u8, usize, DType) {
        (self.output(index), self.call.size(Port::Out(index)), self.call.dtype(Port::Out(index)))
    }

    fn address(&self, port: Port, exists: bool) -> *mut u8 {
        if exists { self.call.raw(port).data } else { std::ptr::null_mut() }
    }
}

trait GpuKernel: Sized + Send + Sync + 'static {
    const IN_PLACE: bool = false;
    /// Otherwise it is not asked about a case with an empty operand.
    const TAKES_EMPTY: bool = false;

    fn prepare(request: &Request) -> Result<Option<Self>>;

    /// # Safety
    /// The operands must have the specs of the request, and overlap only as `IN_PLACE` allows.
    unsafe fn queue(&self, run: &Run) -> Result<()>;
}

struct Offered<K>(K);

impl<K: GpuKernel> Kernel for Offered<K> {
    const IN_PLACE: bool = K::IN_PLACE;
    const DEVICE: DeviceKind = DeviceKind::GPU;

    fn prepare(request: &Request) -> Result<Option<Self>> {
        let mut specs = request.inputs().iter().chain(request.outputs());
        if specs.any(|spec| !spec.dtype().is_known() || spec.size() == 0 && !K::TAKES_EMPTY) {
            return Ok(None);
        }
        Ok(K::prepare(request)?.map(Self))
    }

    fn run(&self, call: &Call) -> Result<()> {
        let first = if call.output_count() > 0 { Port::Out(0) } else { Port::In(0) };
        // SAFETY: the host lends operands of the prepared specs, all on that GPU.
        unsafe { self.0.queue(&Run { gpu: Gpu::get(call.device(first).id)?, call }) }
    }
}

fn offer<K: GpuKernel>(offers: &mut Offers, operator: &'static str) {
    offers.kernel::<Offered<K>>(operator);
}

/// The numbers of elements before, along and after an axis. Without one the array counts as flat.
fn around(shape: &[usize], axis: Option<i32>) -> Result<[usize; 3]> {
    let Some(axis) = axis else { return Ok([1, shape.iter().product(), 1]) };
    Ok(remx_nn_spec::split_at_axis(shape, remx_sdk::axis_index(axis, shape.len())?))
}

/// Whether a type holds every index of an axis exactly. If not, the CPU checks each.
fn holds_indices(dtype: DType, length: usize) -> bool {
    let bits = match dtype {
        DType::F16 => 11,
        DType::F32 => 24,
        DType::I32 => 31,
        DType::F64 | DType::I64 => 53,
        DType::BOOL => 1,
        _ => 7,
    };
    length <= 1 << bits
}
