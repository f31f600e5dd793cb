//! The parameters of operators without inputs.

use remx_sdk::prelude::*;

use crate::dtypes;

#[derive(Params)]
pub struct Placement {
    /// The device, such as `cpu(0)`. Only eager calls use it.
    #[param(name = "ctx", default = "")]
    _device: String,
}

/// Outside NumPy mode 0 is an unknown dimension, and no dimension an unknown rank.
pub fn state_shape(shapes: &mut Shapes, shape: &[i64]) -> Result<()> {
    let is_legacy = !shapes.is_numpy();
    if is_legacy && shape.is_empty() {
        return Ok(());
    }
    shapes.set(Out(0), shape.iter().map(|&dim| if is_legacy && dim == 0 { UNKNOWN } else { dim }))
}

#[derive(Params)]
pub struct Constant<const VALUE: i32> {
    /// The shape of the result.
    #[param(default = "()", min = -1)]
    pub shape: Vec<i64>,
    #[param(flatten)]
    _placement: Placement,
    /// The type of the result.
    #[param(default = "float32")]
    pub dtype: DType,
}

#[operator]
impl<const VALUE: i32> Operator for Constant<VALUE> {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        state_shape(shapes, &self.shape)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.set(Out(0), self.dtype)
    }

    fn expression(&self, _: &[Expr]) -> Vec<Expr> {
        vec![VALUE.into()]
    }
}

#[derive(Params)]
pub struct Range {
    /// The first number. Without `stop` it is the stop, and the range starts at 0.
    pub start: f64,
    /// The number before which the range stops.
    pub stop: Option<f64>,
    /// The distance between numbers.
    #[param(default = 1)]
    pub step: f64,
    /// How often each number appears.
    #[param(default = 1, min = 1)]
    pub repeat: usize,
    /// Without `stop`, lets the length follow from the use of the result.
    #[param(default = false)]
    pub infer_range: bool,
    #[param(flatten)]
    _placement: Placement,
    /// The type of the result.
    #[param(default = "float32", type_info = dtypes::NUMERIC_OR_FLOAT32)]
    pub dtype: DType,
}

impl Range {
    pub fn bounds(&self) -> (f64, Option<f64>) {
        match self.stop {
            None if !self.infer_range => (0.0, Some(self.start)),
            stop => (self.start, stop),
        }
    }

    pub fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        ensure!(self.step != 0.0, "step cannot be 0");
        let (start, Some(stop)) = self.bounds() else { return shapes.rank(Out(0), 1).map(drop) };
        let count = ((stop - start) / self.step).ceil();
        let is_range = count.is_finite() && (count > 0.0 || shapes.is_numpy());
        ensure!(is_range, "start {start}, stop {stop} and step {} give no range", self.step);
        shapes.set(Out(0), [(count as usize).saturating_mul(self.repeat)])
    }
}
