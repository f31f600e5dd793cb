//! One array made into several.

use remx_sdk::ErrorKind;
use remx_sdk::prelude::*;

define! {
    /// Cuts an array along its second axis, or a vector along its only one.
    "_npi_hsplit" = Split<false>;
    /// Cuts an array along its third axis.
    "_npi_dsplit" = Split<true>;
}

#[derive(Params)]
struct Split<const DEPTH: bool> {
    /// Where each part starts. The first starts at 0.
    indices: Vec<i64>,
    /// Not used.
    #[param(name = "axis", default = 1)]
    _axis: i32,
    /// Removes the axis from the parts, in which it must have length 1.
    #[param(default = false)]
    squeeze_axis: bool,
    /// If not 0, the number of parts, in place of `indices`. The first ones may be longer by one.
    #[param(default = 0, max = 1_048_576)]
    sections: usize,
}

#[operator]
impl<const DEPTH: bool> Operator for Split<DEPTH> {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        match if self.sections > 0 { self.sections } else { self.indices.len() } {
            0 => bail!("indices or sections must give at least one part"),
            1 => {}
            count => signature.set_outputs((0..count).map(|i| format!("output{i}"))),
        }
        Ok(())
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (rank, least) = (forward.input(0).shape().len(), if DEPTH { 3 } else { 1 });
        if rank < least {
            let error = error!("data must have at least {least} dimensions, but has {rank}");
            return Err(error.with_kind(ErrorKind::VALUE));
        }
        let axis = if DEPTH { 2 } else { usize::from(rank > 1) };
        let split = op("_split_v2").attr("axis", axis).attr("squeeze_axis", self.squeeze_axis);
        let split = split.attr("indices", &self.indices).attr("sections", self.sections);
        Ok(split.call_all([forward.input(0)]))
    }
}
