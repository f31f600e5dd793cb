//! The parameters of the samplers, shared with the backends that override them.

use remx_sdk::prelude::*;

#[derive(Params)]
pub struct OutputShape {
    /// The shape of the result. The default is that of `out`, or else one number.
    #[param(type_info = "Shape(tuple), optional, default=None", min = -1)]
    pub shape: Option<Vec<i64>>,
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
    pub dtype: Option<DType>,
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
pub struct Uniform {
    /// The least value.
    #[param(default = 0)]
    pub low: f32,
    /// The bound that the values stay below.
    #[param(default = 1)]
    pub high: f32,
}

#[derive(Params)]
pub struct Normal {
    /// The mean.
    #[param(default = 0)]
    pub loc: f32,
    /// The standard deviation.
    #[param(default = 1)]
    pub scale: f32,
}

/// A distribution's parameters, and those of the result. The `_like` samplers have only the first.
#[derive(Params)]
pub struct Sampler<L: Params> {
    #[param(flatten)]
    pub law: L,
    #[param(flatten)]
    pub placement: Placement,
    #[param(flatten)]
    pub dtype: FloatType,
}

#[derive(Params)]
pub struct RandInt {
    /// The least value.
    pub low: i64,
    /// The bound that the values stay below.
    pub high: i64,
    #[param(flatten)]
    pub placement: Placement,
    /// The type of the result. The default is int32.
    #[param(type_info = "{'None', 'int32', 'int64'},optional, default='None'")]
    pub dtype: Option<DType>,
}
