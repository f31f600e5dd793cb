//! How `dtype` parameters are listed, and the commonest type rule.

use remx_sdk::prelude::*;

// The C++ frontend numbers its enumerations by these lists, so they stay as in MXNet.
pub const NUMERIC: &str =
    "{'bfloat16', 'float16', 'float32', 'float64', 'int32', 'int64', 'int8', 'uint8'}, required";
pub const NUMERIC_OR_FLOAT32: &str = "{'bfloat16', 'float16', 'float32', 'float64', 'int32', 'int64', 'int8', 'uint8'},optional, default='float32'";
pub const EYE: &str = "{'float16', 'float32', 'float64', 'int32', 'int64', 'int8', 'uint8'},optional, default='float32'";
pub const INDEX: &str =
    "{'float16', 'float32', 'float64', 'int32', 'int64', 'uint8'},optional, default='float32'";
pub const NORM: &str =
    "{None, 'float16', 'float32', 'float64', 'int32', 'int64', 'int8'},optional, default='None'";

/// The output has the first input's type. The other inputs may have any.
pub fn like_first_input(types: &mut Types) -> Result<()> {
    types.same([In(0), Out(0)])
}
