//! The parameters of the NumPy operators that backends override.

use remx_sdk::prelude::*;
use remx_tensor_spec::dtypes::NORM as SIGNED_TYPES;

#[derive(Params)]
pub struct RunningSum {
    /// The axis to sum along. Without one the array is flattened first.
    pub axis: Option<i32>,
    /// The type of the result, if it is not to follow from that of the input.
    #[param(type_info = SIGNED_TYPES)]
    pub dtype: Option<DType>,
}
