//! The GPUs as the host sees them.

use std::ffi::c_void;

use remx_sdk::gpu::Grid;
use remx_sdk::gpu::backend::{Address, Backend, Launch};
use remx_sdk::{Device, DeviceKind, Result, register};

use super::event::Event;
use super::libraries::Library;
use super::pinned::{self, Pinned};
use super::{Buffer, Gpu, Module, capture, driver, started};

register!(|offers| offers.gpu_backend::<Cuda>());

/// Larger uploads would pin too much memory, and wait in the driver.
const LARGEST_STAGED: usize = 256 << 20;

struct Cuda;

// SAFETY: each block has the size that was asked for, and lives as long as its `Memory`.
unsafe impl Backend for Cuda {
    type Memory = Box<dyn Send + Sync>;
    type Event = Event;
    type Module = Module;
    type Recording = capture::Recording;

    fn is_installed() -> bool {
        Library::Driver.load().is_ok()
    }

    fn count() -> Result<usize> {
        Ok(started()?.gpus.len())
    }

    fn memory(gpu: i32) -> Result<[u64; 2]> {
        Gpu::get(gpu)?.memory()
    }

    fn allocate(bytes: usize, device: Device) -> Result<(*mut u8, Self::Memory)> {
        if device.kind == DeviceKind::GPU {
            return Buffer::new(Gpu::get(device.id)?, bytes)
                .map(|block| (block.data(), Box::new(block) as _));
        }
        Gpu::first_in_use()?;
        Pinned::new(bytes).map(|block| (block.data(), Box::new(block) as _))
    }

    fn release_idle(gpu: i32) -> Result<()> {
        Gpu::get(gpu)?.release_idle().and_then(|()| pinned::release_idle())
    }

    unsafe fn copy(from: Address, to: Address, bytes: usize) -> Result<()> {
        let gpu = Gpu::get(if to.device.kind == DeviceKind::GPU { to } else { from }.device.id)?;
        let (source, target, stream) = (from.data, to.data, gpu.stream());
        // SAFETY: the caller's promise. Pinned memory is not reused before its copy has run.
        unsafe {
            match (from.device.kind, to.device.kind) {
                _ if from.device == to.device => gpu.copy(source, target, bytes),
                (DeviceKind::GPU, DeviceKind::GPU) => {
                    let (other, own) = (Gpu::get(from.device.id)?.context, gpu.context);
                    gpu.enter()?;
                    driver!(cuMemcpyPeerAsync(
                        target as u64,
                        own,
                        source as u64,
                        other,
                        bytes,
                        stream
                    ))
                }
                (DeviceKind::GPU, _) => {
                    driver!(cuMemcpyDtoHAsync_v2(target.cast(), source as u64, bytes, stream))
                }
                (DeviceKind::CPU_PINNED, _) => {
                    driver!(cuMemcpyHtoDAsync_v2(target as u64, source.cast(), bytes, stream))
                }
                _ => {
                    let staged =
                        (bytes <= LARGEST_STAGED).then(|| Pinned::new(bytes).ok()).flatten();
                    staged
                        .iter()
                        .for_each(|staged| staged.data().copy_from_nonoverlapping(source, bytes));
                    let source = staged.as_ref().map_or(source, Pinned::data);
                    driver!(cuMemcpyHtoDAsync_v2(target as u64, source.cast(), bytes, stream))?;
                    // Another library may have pinned the source, and the driver then reads it later.
                    staged.map_or_else(|| driver!(cuStreamSynchronize(stream)), |_| Ok(()))
                }
            }
        }
    }

    unsafe fn zero(start: Address, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { Gpu::get(start.device.id)?.zero(start.data, bytes) }
    }

    fn stream(gpu: i32) -> Result<*mut c_void> {
        Ok(Gpu::get(gpu)?.stream().cast())
    }

    fn record(gpu: i32) -> Result<Event> {
        Event::record(Gpu::get(gpu)?)
    }

    fn wait(event: &Event) -> Result<()> {
        event.wait()
    }

    fn follow(gpu: i32, event: &Event) -> Result<()> {
        event.precede(Gpu::get(gpu)?)
    }

    fn take_fault(gpu: i32) -> Result<()> {
        Gpu::get(gpu)?.take_fault()
    }

    fn compile(source: &str, options: &[&str], exports: &[&str]) -> Result<Module> {
        Module::of_user(source, options, exports)
    }

    unsafe fn launch(module: &Module, launch: &Launch) -> Result<()> {
        let grid =
            Grid { blocks: launch.grid, threads: launch.block, shared_bytes: launch.shared_bytes };
        // SAFETY: the caller's promise.
        unsafe {
            module.launch_with(Gpu::get(launch.gpu)?, &launch.kernel, grid, &launch.arguments)
        }
    }

    fn begin_capture(gpu: i32) -> Result<()> {
        capture::begin(Gpu::get(gpu)?)
    }

    fn end_capture(gpu: i32) -> Result<Self::Recording> {
        // The recording must end even if the GPU has failed.
        Gpu::get(gpu).and(capture::end())
    }

    unsafe fn replay(recording: &Self::Recording) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { recording.replay() }
    }
}
