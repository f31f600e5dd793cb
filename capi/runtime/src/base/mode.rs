//! The flags that calls are made under.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};

use remx_abi::{Device, DeviceKind, Mode};

thread_local! {
    static RECORDING: Cell<bool> = const { Cell::new(false) };
    static TRAINING: Cell<bool> = const { Cell::new(false) };
    static NUMPY_HERE: Cell<bool> = const { Cell::new(false) };
}
static NUMPY_EVERYWHERE: AtomicBool = AtomicBool::new(false);

/// Where scalars and empty arrays are real. The values are the C API's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NumpyShape {
    Off = 0,
    ThisThread = 1,
    Global = 2,
}

pub fn is_recording() -> bool {
    RECORDING.get()
}

/// Returns the former value.
pub fn set_recording(on: bool) -> bool {
    RECORDING.replace(on)
}

pub fn is_training() -> bool {
    TRAINING.get()
}

/// Returns the former value.
pub fn set_training(on: bool) -> bool {
    TRAINING.replace(on)
}

pub fn numpy_shape() -> NumpyShape {
    match (NUMPY_EVERYWHERE.load(Ordering::Relaxed), NUMPY_HERE.get()) {
        (true, _) => NumpyShape::Global,
        (false, true) => NumpyShape::ThisThread,
        (false, false) => NumpyShape::Off,
    }
}

/// Returns the former value.
pub fn set_numpy_shape(scope: NumpyShape) -> NumpyShape {
    let former = numpy_shape();
    NUMPY_HERE.set(scope != NumpyShape::Off);
    if scope != NumpyShape::ThisThread {
        NUMPY_EVERYWHERE.store(scope == NumpyShape::Global, Ordering::Relaxed);
    }
    former
}

pub fn is_numpy() -> bool {
    numpy_shape() != NumpyShape::Off
}

pub(crate) fn current() -> Mode {
    Mode::NONE.with(Mode::TRAINING, is_training()).with(Mode::NUMPY, is_numpy())
}

/// For calls whose new outputs go to `device`.
#[inline]
pub(crate) fn on(device: Device) -> Mode {
    current().with(Mode::GPU, device.kind == DeviceKind::GPU)
}

/// Runs `callback` with recording off, and training as given.
pub(crate) fn unrecorded<R>(training: bool, callback: impl FnOnce() -> R) -> R {
    struct Restore(bool, bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            set_recording(self.0);
            set_training(self.1);
        }
    }
    let _restore = Restore(set_recording(false), set_training(training));
    callback()
}

/// One thread's flags, for another that works on its behalf.
#[derive(Clone, Copy)]
pub(crate) struct ThreadModes([bool; 3]);

impl ThreadModes {
    pub fn current() -> Self {
        Self([RECORDING.get(), TRAINING.get(), NUMPY_HERE.get()])
    }

    fn set(self) {
        [&RECORDING, &TRAINING, &NUMPY_HERE].iter().zip(self.0).for_each(|(key, on)| key.set(on));
    }

    /// This thread has them until the result is dropped.
    pub fn enter(self) -> impl Drop {
        struct Restore(ThreadModes);
        impl Drop for Restore {
            fn drop(&mut self) {
                self.0.set();
            }
        }
        let restore = Restore(Self::current());
        self.set();
        restore
    }
}
