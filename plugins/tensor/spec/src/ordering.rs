//! The parameters of `topk`, and of the sorts that are cases of it.

use remx_sdk::prelude::*;

use crate::dtypes;

#[derive(Choice, Clone, Copy, PartialEq)]
pub enum Returns {
    Both,
    Indices,
    Mask,
    Value,
}

#[derive(Params, Clone, Copy)]
pub struct TopK {
    /// The axis to rank along. With None the array is flattened first.
    #[param(default = -1)]
    pub axis: Option<i32>,
    /// How many elements to keep. Below 1, all are kept.
    #[param(default = 1)]
    pub k: i32,
    /// Their values, their indices, both, or a mask in the input's shape with 1 at their places.
    #[param(default = "indices")]
    pub ret_typ: Returns,
    /// Keeps the smallest, not the largest.
    #[param(default = false)]
    pub is_ascend: bool,
    /// The type of the indices.
    #[param(default = "float32", type_info = dtypes::INDEX)]
    pub dtype: DType,
}

#[derive(Params, Clone, Copy)]
pub struct Sort {
    /// The axis to sort along. With None the array is flattened first.
    #[param(default = -1)]
    pub axis: Option<i32>,
    /// Puts the smallest first.
    #[param(default = true)]
    pub is_ascend: bool,
}

#[derive(Params, Clone, Copy)]
pub struct ArgSort {
    #[param(flatten)]
    pub sort: Sort,
    /// The type of the indices.
    #[param(default = "float32", type_info = dtypes::INDEX)]
    pub dtype: DType,
}

impl From<Sort> for TopK {
    fn from(Sort { axis, is_ascend }: Sort) -> Self {
        Self { axis, k: 0, ret_typ: Returns::Value, is_ascend, dtype: DType::I64 }
    }
}

impl From<ArgSort> for TopK {
    fn from(ArgSort { sort, dtype }: ArgSort) -> Self {
        Self { ret_typ: Returns::Indices, dtype, ..sort.into() }
    }
}

impl TopK {
    pub fn has_values(&self) -> bool {
        matches!(self.ret_typ, Returns::Value | Returns::Both)
    }
}
