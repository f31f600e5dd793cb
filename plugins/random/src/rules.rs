//! Parameters and inference rules that the samplers share.

use remx_sdk::params::ParamInfo;
use remx_sdk::prelude::*;

/// Lists an input among the parameters, for operators whose arguments mix the two.
pub fn input(name: &'static str, doc: &'static str) -> ParamInfo {
    ParamInfo { name, type_info: "NDArray-or-Symbol".into(), doc }
}

#[derive(Params)]
pub struct Repeats {
    /// The shape of the samples that are drawn from each distribution.
    #[param(default = "()")]
    pub shape: Vec<usize>,
}

impl Repeats {
    /// The output's shape for distributions of this shape.
    pub fn after(&self, distributions: &[i64]) -> Result<Vec<i64>> {
        let sizes: Result<Vec<i64>, _> = self.shape.iter().map(|&size| size.try_into()).collect();
        let sizes = sizes.map_err(|_| error!("shape {} is too large", Tuple(&self.shape)))?;
        Ok([distributions, &sizes].concat())
    }

    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }
}
