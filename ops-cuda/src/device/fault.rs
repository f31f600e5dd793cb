//! What a kernel has found wrong with its operands.

use remx_sdk::{ErrorKind, Result, error};

use super::Gpu;

/// `prelude.cu` has the same struct, and the names of the kinds.
#[repr(C)]
pub struct Fault {
    kind: i64,
    value: i64,
    limit: i64,
}

impl Gpu {
    pub(super) fn take_fault(&self) -> Result<()> {
        // SAFETY: the memory is never freed. A kernel may be writing, and sets `kind` last.
        let Fault { kind, value, limit } = unsafe { self.fault.read_volatile() };
        if kind == 0 {
            return Ok(());
        }
        // SAFETY: as above.
        unsafe { (&raw mut (*self.fault).kind).write_volatile(0) };
        let (operator, error) = match kind {
            1 => (
                "an operator that indexes",
                error!(
                    "indices holds {value}, which is out of range for an axis of length {limit}"
                )
                .with_kind(ErrorKind::INDEX),
            ),
            2 => ("RNN", error!("sequence_length has {value}, but the data has {limit} steps")),
            3 => ("ROIAlign", error!("row {value} of rois is not finite")),
            4 => ("ROIAlign", error!("a row of rois is for image {value}, but data has {limit}")),
            5 => ("ROIAlign", error!("row {value} of rois has a negative size")),
            6 => ("ROIAlign", error!("row {value} of rois needs more than {limit} samples")),
            7 => ("CTCLoss", error!("data_lengths has {value}, outside 0 to {limit}")),
            8 => ("CTCLoss", error!("label_lengths has {value}, outside 0 to {limit}")),
            _ => ("CTCLoss", error!("label {value} is not one of the {limit} classes")),
        };
        Err(error.within(format_args!("{operator} on gpu({})", self.id)))
    }
}
