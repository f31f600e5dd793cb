//! The parameters of the operators of a training loop, shared with the backends that override them.

mod updates;

use remx_sdk::params::{Attrs, ParamInfo};
use remx_sdk::prelude::*;
pub use updates::{Betas, Moments, Momentum, MultiUpdate, Rates, Scaling, blend, clip, decayed};

/// The most weights in one call.
pub const MAX_WEIGHTS: i32 = 1 << 16;

#[derive(Params)]
pub struct Verdict {
    /// If false, `out` is only ever lowered to 0, so that several calls can share it.
    #[param(default = true)]
    pub init_output: bool,
}

/// Of `multi_all_finite`, or else of `all_finite`.
pub struct AllFinite<const MANY: bool> {
    pub num_arrays: usize,
    pub verdict: Verdict,
}

impl<const MANY: bool> Params for AllFinite<MANY> {
    fn parse(attrs: &mut Attrs) -> Result<Self> {
        let limits = (1.0, MAX_WEIGHTS.into());
        let num_arrays =
            if MANY { attrs.parse_within("num_arrays", Some("1"), limits)? } else { 1 };
        Ok(Self { num_arrays, verdict: Verdict::parse(attrs)? })
    }

    fn describe(params: &mut Vec<ParamInfo>) {
        params.push(match MANY {
            true => ParamInfo::new::<usize>("num_arrays", Some("1"), "The number of arrays."),
            // Here, since a definition would list it as "NDArray-or-Symbol".
            false => ParamInfo { name: "data", type_info: "NDArray".into(), doc: "The array." },
        });
        Verdict::describe(params);
    }
}
