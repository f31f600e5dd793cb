//! Questions about which elements a CSR matrix stores. As a graph, those are its edges.

use remx_sdk::StorageKind;
use remx_sdk::prelude::*;

use super::{check_indices, require_csr};
use crate::arrays::keys::{position, ranges};
use crate::arrays::{ABSENT, CSR, DENSE, Dense, Sparse};

#[derive(Params)]
struct Count {
    /// 0 counts in each column, 1 in each row, and None in the whole matrix.
    #[param(min = 0, max = 1)]
    axis: Option<i32>,
}

/// How many elements a CSR matrix stores, with those that are zero.
#[operator(name = "_contrib_getnnz")]
impl Operator for Count {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let dims = shapes.rank(In(0), 2)?;
        shapes.set(Out(0), [self.axis.map_or(1, |axis| dims[1 - axis as usize])])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.set(Out(0), DType::I64)
    }

    fn storage(&self, inputs: &[StorageKind], outputs: &mut [StorageKind]) -> Result<bool> {
        outputs[0] = DENSE;
        require_csr(inputs, 1)
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let (data, out) = (Sparse::input(call, 0, CSR)?, call.output_slice::<i64>(0));
        match self.axis {
            None => out[0] = data.count() as i64,
            Some(0) => {
                out.fill(0);
                data.indices().iter().for_each(|&column| out[column as usize] += 1);
            }
            Some(_) => {
                let counts = ranges(data.starts()).map(|row| row.len() as i64);
                out.iter_mut().zip(counts).for_each(|(out, count)| *out = count);
            }
        }
        Ok(())
    }
}

#[derive(Params)]
struct EdgeId;

/// `data[u[i], v[i]]` if the CSR matrix stores that element, and -1 if not.
#[operator(name = "_contrib_edge_id", inputs = ["data", "u: The rows.", "v: The columns."])]
impl Operator for EdgeId {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.rank(In(0), 2)?;
        shapes.rank(In(1), 1)?;
        shapes.same([In(1), In(2), Out(0)])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.same([In(0), Out(0)])
    }

    fn storage(&self, inputs: &[StorageKind], outputs: &mut [StorageKind]) -> Result<bool> {
        outputs[0] = DENSE;
        require_csr(inputs, 1)
    }

    fn compute<T: Number>(&self, call: &Call) -> Result<()> {
        let data = Sparse::input(call, 0, CSR)?;
        let (rows, columns) = (call.input_slice::<i64>(1), call.input_slice::<i64>(2));
        check_indices("u", rows, data.shape[0])?;
        let mut places = scratch::filled(ABSENT, rows.len());
        parallel::rows(&mut places, 1, 32, |edge, place| {
            let row = data.row(rows[edge] as usize);
            let found = position(columns[edge], &data.indices()[row.clone()]);
            place[0] = if found == ABSENT { ABSENT } else { row.start as i64 + found };
        });
        let ids = data.values.gather(&places)?.array.to_vec::<T>()?;
        for ((out, id), place) in call.output_slice(0).iter_mut().zip(ids).zip(places) {
            *out = if place == ABSENT { -T::one() } else { id };
        }
        Ok(())
    }
}

#[derive(Params)]
struct Adjacency;

/// A float32 CSR matrix with a 1 for each edge that the int64 CSR matrix `data` stores.
#[operator(name = "_contrib_dgl_adjacency")]
impl Operator for Adjacency {
    fn types(&self, types: &mut Types) -> Result<()> {
        types.set(In(0), DType::I64)?;
        types.set(Out(0), DType::F32)
    }

    fn storage(&self, inputs: &[StorageKind], outputs: &mut [StorageKind]) -> Result<bool> {
        outputs[0] = CSR;
        require_csr(inputs, 1)
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let graph = Sparse::input(call, 0, CSR)?;
        let mut ones = Dense::allocate(&[graph.count()], DType::F32)?;
        ones.slice_mut().fill(1.0f32);
        graph.with_values(&graph.shape, ones)?.store(&call.array(Out(0))?)
    }
}
