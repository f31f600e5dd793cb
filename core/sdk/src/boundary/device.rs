use std::ffi::c_void;

use remx_abi::abi_stable::prefix_type::PrefixTypeTrait;
use remx_abi::{
    Address, Block, Device, DeviceTable, Launch, Object, Outcome, RSlice, RStr, Table, guard,
};

use crate::gpu::backend::Backend;

extern "C" fn is_installed<B: Backend>() -> bool {
    guard(|| Ok(B::is_installed())).unwrap_or(false)
}

extern "C" fn count<B: Backend>() -> Outcome<usize> {
    guard(B::count)
}

extern "C" fn memory<B: Backend>(gpu: i32) -> Outcome<[u64; 2]> {
    guard(|| B::memory(gpu))
}

extern "C" fn allocate<B: Backend>(bytes: usize, device: Device) -> Outcome<Block> {
    let block = |(data, owner)| Block { data, owner: Object::new::<B::Memory>(owner) };
    guard(|| B::allocate(bytes, device).map(block))
}

extern "C" fn release_idle<B: Backend>(gpu: i32) -> Outcome<()> {
    guard(|| B::release_idle(gpu))
}

unsafe extern "C" fn copy<B: Backend>(from: Address, to: Address, bytes: usize) -> Outcome<()> {
    // SAFETY: the host's promise.
    guard(|| unsafe { B::copy(from, to, bytes) })
}

unsafe extern "C" fn zero<B: Backend>(start: Address, bytes: usize) -> Outcome<()> {
    // SAFETY: the host's promise.
    guard(|| unsafe { B::zero(start, bytes) })
}

extern "C" fn stream<B: Backend>(gpu: i32) -> Outcome<*mut c_void> {
    guard(|| B::stream(gpu))
}

extern "C" fn record<B: Backend>(gpu: i32) -> Outcome<Object> {
    guard(|| B::record(gpu).map(Object::new))
}

unsafe extern "C" fn wait<B: Backend>(event: &Object) -> Outcome<()> {
    // SAFETY: the host got it from `record`.
    guard(|| B::wait(unsafe { event.get() }))
}

unsafe extern "C" fn follow<B: Backend>(gpu: i32, event: &Object) -> Outcome<()> {
    // SAFETY: the host got it from `record`.
    guard(|| B::follow(gpu, unsafe { event.get() }))
}

extern "C" fn take_fault<B: Backend>(gpu: i32) -> Outcome<()> {
    guard(|| B::take_fault(gpu))
}

extern "C" fn compile<B: Backend>(
    source: RStr<'_>,
    options: RSlice<'_, RStr<'_>>,
    exports: RSlice<'_, RStr<'_>>,
) -> Outcome<Object> {
    let options: Vec<&str> = options.iter().map(|text| text.as_str()).collect();
    let exports: Vec<&str> = exports.iter().map(|text| text.as_str()).collect();
    guard(|| B::compile(&source, &options, &exports).map(Object::new))
}

unsafe extern "C" fn launch<B: Backend>(module: &Object, launch: &Launch<'_>) -> Outcome<()> {
    // SAFETY: the caller got the module from `compile`, and vouches for the arguments.
    guard(|| unsafe { B::launch(module.get(), launch) })
}

extern "C" fn begin_capture<B: Backend>(gpu: i32) -> Outcome<()> {
    guard(|| B::begin_capture(gpu))
}

extern "C" fn end_capture<B: Backend>(gpu: i32) -> Outcome<Object> {
    guard(|| B::end_capture(gpu).map(Object::new))
}

unsafe extern "C" fn replay<B: Backend>(recording: &Object) -> Outcome<()> {
    // SAFETY: the host got it from `end_capture`, and vouches for the memory.
    guard(|| unsafe { B::replay(recording.get()) })
}

pub(crate) fn table<B: Backend>() -> Table {
    let table = DeviceTable {
        is_installed: is_installed::<B>,
        count: count::<B>,
        memory: memory::<B>,
        allocate: allocate::<B>,
        release_idle: release_idle::<B>,
        copy: copy::<B>,
        zero: zero::<B>,
        stream: stream::<B>,
        record: record::<B>,
        wait: wait::<B>,
        follow: follow::<B>,
        take_fault: take_fault::<B>,
        compile: compile::<B>,
        launch: launch::<B>,
        begin_capture: begin_capture::<B>,
        end_capture: end_capture::<B>,
        replay: replay::<B>,
    };
    Table::new(table.leak_into_prefix())
}
