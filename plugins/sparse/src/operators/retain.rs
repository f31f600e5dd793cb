use remx_sdk::StorageKind;
use remx_sdk::prelude::*;

use super::check_indices;
use crate::arrays::keys::Groups;
use crate::arrays::{Dense, Indices, Operand, ROW_SPARSE, Sparse};

#[derive(Params)]
struct Retain;

/// A row-sparse array with only the given rows of `data`. The indices may be in any order, and repeat.
#[operator(name = "_sparse_retain", inputs = ["data", "indices: The rows to keep."])]
impl Operator for Retain {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.makes_sparse();
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.same([In(0), Out(0)])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.same([In(0), Out(0)])
    }

    fn storage(&self, _: &[StorageKind], outputs: &mut [StorageKind]) -> Result<bool> {
        outputs[0] = ROW_SPARSE;
        Ok(true)
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let (data, shape) = (Operand::of(call, In(0))?, call.shape(In(0)));
        let indices = Dense::of(call, In(1))?.cast(DType::I64)?;
        check_indices("indices", indices.slice(), shape[0])?;
        let stored = data.sparse().filter(|data| data.kind() == ROW_SPARSE);
        let rows = match indices.slice::<i64>() {
            // As in MXNet, a row that is asked for is stored, unless `data` stores none at all.
            _ if stored.is_some_and(|data| data.count() == 0) => Indices::allocate(0)?,
            rows if rows.is_sorted_by(|a, b| a < b) => Indices::copy_of(rows)?,
            rows => Groups::new(rows, shape[0])?.indices,
        };
        let values = match stored {
            Some(data) => data.values.gather(&data.find_rows(&rows)?)?,
            None => data.dense()?.gather(&rows)?,
        };
        Sparse::row_sparse(shape, values, rows).store(&call.array(Out(0))?)
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(vec![op("_sparse_retain").call([g.output_grad(0), g.input(1)])])
    }
}
