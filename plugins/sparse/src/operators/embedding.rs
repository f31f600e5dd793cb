use remx_sdk::StorageKind;
use remx_sdk::params::{Attrs, ParamInfo};
use remx_sdk::prelude::*;

#[derive(Params)]
struct Listed {
    /// The size of the vocabulary.
    #[param(min = 1)]
    input_dim: usize,
    /// The length of each vector.
    #[param(min = 1)]
    output_dim: usize,
    /// The weight's type, unless something else decides it.
    #[param(
        default = "float32",
        type_info = "{'bfloat16', 'float16', 'float32', 'float64', 'int32', 'int64', 'int8', 'uint8'},optional, default='float32'"
    )]
    dtype: DType,
    /// Has no effect: the gradient is always row-sparse.
    #[param(default = false, name = "sparse_grad")]
    _sparse_grad: bool,
}

struct SparseEmbedding(Listed);

impl Params for SparseEmbedding {
    fn parse(attrs: &mut Attrs) -> Result<Self> {
        // MXNet takes this one without listing it. Our gradient is always deterministic.
        attrs.parse::<bool>("deterministic", Some("0"))?;
        Listed::parse(attrs).map(Self)
    }

    fn describe(params: &mut Vec<ParamInfo>) {
        Listed::describe(params);
    }
}

/// An older name for `Embedding` with `sparse_grad=True`.
#[operator(
    name = "_contrib_SparseEmbedding",
    inputs = ["data: The indices.", "weight: One vector for each index."],
)]
impl Operator for SparseEmbedding {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.set(In(1), [self.0.input_dim, self.0.output_dim])?;
        let Some(data) = shapes.dims(In(0)) else { return Ok(()) };
        shapes.set(Out(0), data.into_iter().chain([self.0.output_dim as i64]))
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.default_to(In(1), types.get(Out(0)).unwrap_or(self.0.dtype));
        types.same([In(1), Out(0)])
    }

    fn storage(&self, _: &[StorageKind], _: &mut [StorageKind]) -> Result<bool> {
        Ok(true)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let call = op("Embedding").attr("input_dim", self.0.input_dim);
        let call = call.attr("output_dim", self.0.output_dim).attr("sparse_grad", true);
        Ok(vec![call.call(forward.inputs().to_vec())])
    }
}
