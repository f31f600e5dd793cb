//! Parts of a graph with their vertices numbered anew. A graph is a CSR matrix of edge ids.

use remx_sdk::StorageKind;
use remx_sdk::prelude::*;
use rustc_hash::FxHashMap;

use super::{check_indices, number_outputs, require_csr};
use crate::arrays::{CSR, Dense, Indices, Sparse};

/// Some of a graph's edges, by row.
pub struct Edges {
    pub starts: Vec<i64>,
    pub columns: Vec<i64>,
    /// Where the graph stores each.
    pub positions: Vec<i64>,
}

impl Edges {
    pub fn new() -> Self {
        Self { starts: vec![0], columns: Vec::new(), positions: Vec::new() }
    }

    pub fn add_row(&mut self, edges: impl Iterator<Item = (i64, usize)>) {
        for (column, position) in edges {
            scratch::push(&mut self.columns, column);
            scratch::push(&mut self.positions, position as i64);
        }
        scratch::push(&mut self.starts, self.columns.len() as i64);
    }

    /// Writes them to an output, with these ids.
    pub fn store(&self, ids: Dense, call: &Call, output: usize) -> Result<()> {
        let (ids, columns) = (ids.cast(call.dtype(Out(output)))?, Indices::copy_of(&self.columns)?);
        let matrix = Sparse::csr(call.shape(Out(output)), ids, &self.starts, columns)?;
        matrix.store(&call.array(Out(output))?)
    }

    /// The edges in `rows` that lead to one of `vertices`, each of which becomes its position there.
    fn between(graph: &Sparse, rows: impl Iterator<Item = usize>, vertices: &[i64]) -> Self {
        let mut numbers = FxHashMap::<i64, i64>::default();
        numbers.try_reserve(vertices.len()).unwrap_or_else(|error| Error::from(error).unwind());
        numbers.extend(vertices.iter().copied().zip(0..));
        let (mut edges, columns) = (Self::new(), graph.indices());
        for row in rows {
            let renumber = |position: usize| Some((*numbers.get(&columns[position])?, position));
            edges.add_row(graph.row(row).filter_map(renumber));
        }
        edges
    }

    /// Writes graph number `index` of `count` with new ids, and if there is a place with its old ones.
    fn deliver(&self, graph: &Sparse, call: &Call, index: usize, count: usize) -> Result<()> {
        if call.output_count() > count {
            self.store(graph.values.gather(&self.positions)?, call, count + index)?;
        }
        self.store(Indices::counting(self.columns.len())?.0, call, index)
    }
}

#[derive(Params)]
struct Subgraph {
    /// The number of inputs.
    #[param(min = 2)]
    num_args: usize,
    /// Also returns each graph with the ids that its edges had.
    return_mapping: bool,
}

impl Subgraph {
    fn count_outputs(&self, signature: &mut Signature, graphs: usize) {
        number_outputs(signature, if self.return_mapping { 2 * graphs } else { graphs });
    }
}

/// For each rising list of vertices, the graph of the edges between them. Its vertices and its edges
/// are numbered from 0.
#[operator(
    name = "_contrib_dgl_subgraph",
    inputs = ["graph: A CSR matrix of edge ids.", "data[]: The lists of vertices."],
    count = "num_args",
)]
impl Operator for Subgraph {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        let lists = (0..self.num_args - 1).map(|index| format!("varray{index}"));
        signature.set_inputs(["graph".to_owned()].into_iter().chain(lists));
        self.count_outputs(signature, self.num_args - 1);
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.rank(In(0), 2)?;
        (0..shapes.output_count()).try_for_each(|output| {
            let count = shapes.rank(In(1 + output % (self.num_args - 1)), 1)?[0];
            shapes.set(Out(output), [count, count])
        })
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        (1..self.num_args).try_for_each(|input| types.set(In(input), DType::I64))?;
        types.same((0..types.output_count()).map(Out).chain([In(0)]))
    }

    fn storage(&self, inputs: &[StorageKind], outputs: &mut [StorageKind]) -> Result<bool> {
        outputs.fill(CSR);
        require_csr(inputs, 1)
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let graph = Sparse::input(call, 0, CSR)?;
        let lists: Vec<&[i64]> = (1..self.num_args).map(|input| call.input_slice(input)).collect();
        for (index, list) in lists.iter().enumerate() {
            check_indices(&format!("varray{index}"), list, graph.shape[0])?;
            ensure!(list.is_sorted_by(|a, b| a < b), "the vertices in varray{index} must rise");
        }
        let induce = |index: usize| {
            Edges::between(&graph, lists[index].iter().map(|&row| row as usize), lists[index])
        };
        let mut found = parallel::map(lists.len(), induce).into_iter().enumerate();
        found.try_for_each(|(index, edges)| edges.deliver(&graph, call, index, lists.len()))
    }
}

#[derive(Params)]
struct Compact {
    #[param(flatten)]
    common: Subgraph,
    /// How many vertices each graph has.
    #[param(min = 0, type_info = "tuple of <long>, required")]
    graph_sizes: Vec<i64>,
}

/// Drops the unused rows and columns of graphs that a neighbour sampler has returned, and numbers
/// their edges from 0.
#[operator(
    name = "_contrib_dgl_graph_compact",
    inputs = ["graph_data[]: The graphs, and then the vertices that came with each."],
    count = "num_args",
)]
impl Operator for Compact {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        let (count, given) = (self.graph_sizes.len(), self.common.num_args);
        ensure!(
            given == 2 * count,
            "{count} graph_sizes call for {} inputs, not {given}",
            2 * count
        );
        let names = |stem| (0..count).map(move |index| format!("{stem}{index}"));
        signature.set_inputs(names("graph").chain(names("varray")));
        self.common.count_outputs(signature, count);
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let count = self.graph_sizes.len();
        for (index, &size) in self.graph_sizes.iter().enumerate() {
            let rows = shapes.rank(In(index), 2)?[0];
            if rows != UNKNOWN {
                ensure!(size <= rows, "graph{index} has {rows} rows, too few for a size of {size}");
                shapes.set(In(count + index), [rows + 1])?;
            }
        }
        let sizes = self.graph_sizes.iter().cycle();
        (0..shapes.output_count())
            .zip(sizes)
            .try_for_each(|(i, &size)| shapes.set(Out(i), [size; 2]))
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.set(Out(0), DType::I64)?;
        types.all_same()
    }

    fn storage(&self, inputs: &[StorageKind], outputs: &mut [StorageKind]) -> Result<bool> {
        outputs.fill(CSR);
        require_csr(inputs, self.graph_sizes.len())
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let count = self.graph_sizes.len();
        for (index, &size) in self.graph_sizes.iter().enumerate() {
            let graph = Sparse::input(call, index, CSR)?;
            let vertices = call.input_slice::<i64>(count + index);
            let has = vertices[graph.shape[0]];
            ensure!(has == size, "varray{index} has {has} vertices, but its graph size is {size}");
            let edges = Edges::between(&graph, 0..size as usize, &vertices[..size as usize]);
            let is_whole = edges.columns.len() == graph.count();
            ensure!(is_whole, "graph{index} has an edge of a vertex that varray{index} lacks");
            edges.deliver(&graph, call, index, count)?;
        }
        Ok(())
    }
}
