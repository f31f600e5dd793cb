//! Parameters and inference rules that the samplers share.

use remx_sdk::params::ParamInfo;
use remx_sdk::prelude::*;

/// Lists an input among the parameters, for operators whose arguments mix the two.
pub fn input(name: &'static str, doc: &'static str) -> ParamInfo {
    ParamInfo { name, type_info: "NDArray-or-Symbol".into(), doc }
}

#[derive(Params)]
pub struct OutputShape {
    /// The shape of the result. The default is that of `out`, or else one number.
    #[param(type_info = "Shape(tuple), optional, default=None", min = -1)]
    shape: Option<Vec<i64>>,
}

impl OutputShape {
    /// What the parameter leaves open must come from `out` or from the rest of the graph.
    pub fn apply(&self, shapes: &mut Shapes) -> Result<()> {
        match &self.shape {
            Some(dims) if shapes.is_numpy() => shapes.set(Out(0), dims.clone()),
            Some(dims) if !dims.is_empty() => {
                shapes.set(Out(0), dims.iter().map(|&dim| if dim == 0 { UNKNOWN } else { dim }))
            }
            _ => Ok(()),
        }
    }
}

#[derive(Params)]
pub struct Placement {
    #[param(flatten)]
    pub shape: OutputShape,
    /// The device of the result, as in `cpu(0)`.
    #[param(default = "", name = "ctx")]
    _ctx: String,
}

#[derive(Params)]
pub struct FloatType {
    /// The type of the result. The default is float32.
    #[param(type_info = "{'None', 'float16', 'float32', 'float64'},optional, default='None'")]
    dtype: Option<DType>,
}

impl FloatType {
    pub fn apply(&self, types: &mut Types) -> Result<()> {
        output_type(types, self.dtype, DType::F32)
    }
}

/// The output has the type that was asked for, or else the one that it has, or else `usual`.
pub fn output_type(types: &mut Types, asked: Option<DType>, usual: DType) -> Result<()> {
    types.set(Out(0), asked.or(types.get(Out(0))).unwrap_or(usual))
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
