//! A call of `dot` or `batch_dot`.

use remx_passes::{Entry, Graph, Node, NodeId};
use remx_tensor_spec::Dot;

use super::f32_call;
use super::folding::{Folding, Located};
use super::moves::is_reshape;
use crate::matrix::BatchedProduct;
use crate::operators::Json;

/// The operator's own loop is faster for matrices with fewer multiplications.
const LEAST_WORK: usize = 256;

#[derive(Clone, Copy)]
pub struct Product {
    pub id: NodeId,
    pub factors: [Entry; 2],
    pub is_transposed: [bool; 2],
    /// The factors' matrices, as they are stored.
    pub stored: [[usize; 3]; 2],
    pub result: [usize; 3],
}

impl Product {
    pub fn of(graph: &Graph, id: NodeId) -> Option<Self> {
        let op = ["dot", "batch_dot"].into_iter().find(|op| graph[id].op == *op)?;
        let Dot { transpose_a, transpose_b, .. } = f32_call(graph, id, op)?;
        let mut factors: [Entry; 2] = graph[id].inputs[..].try_into().ok()?;
        let matrices = |entry: Entry| {
            let spec = graph.spec(entry);
            let (batch, &[rows, columns]) = spec.shape().split_last_chunk()?;
            (op == "batch_dot" || batch.is_empty()).then(|| [batch.iter().product(), rows, columns])
        };
        let mut stored = [matrices(factors[0])?, matrices(factors[1])?];
        let (mut result, mut is_transposed) = (matrices(id.into())?, [transpose_a, transpose_b]);
        // A column is taken as a row, which is how the scores of one query are known.
        if result[2] == 1 {
            result.swap(1, 2);
            factors.reverse();
            stored.reverse();
            is_transposed = [!transpose_b, !transpose_a];
        }
        for (shape, is_transposed) in stored.iter_mut().zip(&mut is_transposed) {
            if shape[2] == 1 {
                shape.swap(1, 2);
                *is_transposed ^= true;
            }
        }
        (stored[0][1] * stored[0][2] * result[2] >= LEAST_WORK).then_some(Self {
            id,
            factors,
            is_transposed,
            stored,
            result,
        })
    }

    /// One factor, as it is multiplied.
    pub fn factor(&self, folding: &Folding, side: usize) -> Located {
        folding
            .factor(self.factors[side], self.stored[side])
            .transposed_if(self.is_transposed[side])
    }

    /// A node that makes `out`, if it does the work of other nodes too.
    pub fn folded(&self, folding: &Folding, out: Located) -> Option<Node> {
        let (graph, [mut left, mut right]) =
            (folding.graph, [0, 1].map(|it| self.factor(folding, it)));
        let moves = |mut last: Entry, first: Entry| {
            while last != first && is_reshape(graph, last.node) {
                last = graph[last.node].inputs[0];
            }
            last != first
        };
        let gains = moves(out.entry, self.id.into())
            || moves(self.factors[0], left.entry)
            || moves(self.factors[1], right.entry);
        gains.then_some(())?;
        let (alpha, spec) = (left.factor * right.factor * out.factor, graph.spec(out.entry));
        let is_by_columns = !out.batch.has_contiguous_rows();
        if is_by_columns {
            (left, right) = (right.transposed_if(true), left.transposed_if(true));
        }
        let node = Node::new("_cpu_batched_product", "").with_inputs([left.entry, right.entry]);
        let out = out.transposed_if(is_by_columns).batch;
        let product = BatchedProduct { left: left.batch, right: right.batch, out, alpha };
        Some(node.with_attr("product", Json(product)).with_outputs([spec]))
    }
}
