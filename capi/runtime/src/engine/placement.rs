//! Where a kernel runs, when an operand or the kernel itself is on a GPU.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use remx_abi::{Device, DeviceKind, Traits};

use crate::array::Array;
use crate::operator::Prepared;

/// The device that a kernel needs its operands on.
#[derive(Clone, Copy)]
pub(super) struct Home(pub Device);

impl Home {
    /// None if every operand is there already.
    pub fn if_away(op: &Prepared, inputs: &[&Array], outputs: &[&Array]) -> Option<Self> {
        let mut operands = outputs.iter().chain(inputs);
        let home = match operands.clone().find(|array| array.is_on_gpu()) {
            Some(array) if op.is_on_gpu => Self(array.device()),
            None if op.is_on_gpu => Self(Device { kind: DeviceKind::GPU, id: 0 }),
            _ if op.config.has(Traits::ANY_DEVICE) => return None,
            _ => Self(Device::CPU),
        };
        operands.any(|array| home.lacks(array)).then_some(home)
    }

    pub fn is_gpu(self) -> bool {
        self.0.kind == DeviceKind::GPU
    }

    pub fn lacks(self, array: &Array) -> bool {
        if self.is_gpu() { array.device() != self.0 } else { array.is_on_gpu() }
    }
}

pub(crate) fn warn_of_copies(op: &Prepared, reason: &str) {
    static WARNED: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let name = op.config.name();
    if WARNED.try_lock().is_some_and(|mut warned| warned.insert(name)) {
        remx_registry::warn(format_args!("{name} {reason}, so it runs on copies on the CPU"));
    }
}
