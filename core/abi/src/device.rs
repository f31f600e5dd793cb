use std::ffi::c_void;

use abi_stable::StableAbi;

use crate::table::named_table;
use crate::{Device, Object, Outcome, RSlice, RStr};

/// A place in memory. Its device is `CPU_PINNED` only for memory that the backend has pinned.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug)]
pub struct Address {
    pub data: *mut u8,
    pub device: Device,
}

/// Memory that is aligned to 256 bytes. It may be dropped while work on it is still queued.
#[repr(C)]
#[derive(StableAbi)]
pub struct Block {
    pub data: *mut u8,
    pub owner: Object,
}

/// One run of a compiled kernel.
#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Launch<'a> {
    pub gpu: i32,
    pub kernel: RStr<'a>,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    /// A pointer to the value of each of its parameters.
    pub arguments: RSlice<'a, *const c_void>,
}

/// The GPUs of a backend. The offer's name is `gpu`.
///
/// Each GPU has one stream, which runs all that is queued on it in order, and a kernel only queues
/// its work there. An `Object` goes back only to the table that made it.
#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = DeviceRef)))]
pub struct DeviceTable {
    /// Whether there is a driver. Asking does not start it.
    pub is_installed: extern "C" fn() -> bool,
    /// The error says why no GPU can be used.
    pub count: extern "C" fn() -> Outcome<usize>,
    /// The bytes that are free, and all of them.
    pub memory: extern "C" fn(gpu: i32) -> Outcome<[u64; 2]>,
    /// On a GPU, or pinned.
    pub allocate: extern "C" fn(bytes: usize, device: Device) -> Outcome<Block>,
    /// Gives the memory that it keeps for reuse back to the driver.
    pub release_idle: extern "C" fn(gpu: i32) -> Outcome<()>,
    /// Queues a copy on the GPU of `to`, or else of `from`. They do not overlap. A source in host
    /// memory has been read when this returns, unless it is pinned.
    pub copy: unsafe extern "C" fn(from: Address, to: Address, bytes: usize) -> Outcome<()>,
    pub zero: unsafe extern "C" fn(start: Address, bytes: usize) -> Outcome<()>,
    /// The driver's own stream. It also makes that GPU this thread's current one.
    pub stream: extern "C" fn(gpu: i32) -> Outcome<*mut c_void>,
    /// An event that happens when all that is queued so far has run.
    pub record: extern "C" fn(gpu: i32) -> Outcome<Object>,
    /// Blocks until the event has happened.
    pub wait: unsafe extern "C" fn(event: &Object) -> Outcome<()>,
    /// Makes what is queued from now on wait for the event.
    pub follow: unsafe extern "C" fn(gpu: i32, event: &Object) -> Outcome<()>,
    /// Returns, once, an error of a kernel that has run.
    pub take_fault: extern "C" fn(gpu: i32) -> Outcome<()>,
    /// A module, for all GPUs. `exports` names the kernels that are not `extern "C"`.
    pub compile: extern "C" fn(
        source: RStr<'_>,
        options: RSlice<'_, RStr<'_>>,
        exports: RSlice<'_, RStr<'_>>,
    ) -> Outcome<Object>,
    pub launch: unsafe extern "C" fn(module: &Object, launch: &Launch<'_>) -> Outcome<()>,
    /// From now on, what this thread queues is recorded and does not run.
    pub begin_capture: extern "C" fn(gpu: i32) -> Outcome<()>,
    /// The recording. It keeps the memory that was allocated and dropped meanwhile.
    pub end_capture: extern "C" fn(gpu: i32) -> Outcome<Object>,
    /// Queues all that was recorded, on the same addresses.
    #[sabi(last_prefix_field)]
    pub replay: unsafe extern "C" fn(recording: &Object) -> Outcome<()>,
}
named_table!(DeviceRef, "device");
