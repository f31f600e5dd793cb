//! Random neighbourhoods in a graph, which is a CSR matrix of edge ids.

use remx_sdk::prelude::*;
use remx_sdk::rand::Rng;
use remx_sdk::{StorageKind, Stream};
use rustc_hash::FxHashSet;

use super::subgraph::Edges;
use super::{check_indices, number_outputs, require_csr};
use crate::arrays::{CSR, DENSE, Sparse};

#[derive(Params)]
struct Sampler<const WEIGHTED: bool> {
    /// The number of inputs.
    #[param(min = 2)]
    num_args: usize,
    /// How many edges away from a seed a vertex can be.
    #[param(default = 1, min = 0)]
    num_hops: i64,
    /// How many edges of each vertex are drawn.
    #[param(default = 2, min = 0)]
    num_neighbor: i64,
    /// The most vertices in one sample. Edges to further ones are left out.
    #[param(default = 100, min = 1, max = 1e18)]
    max_num_vertices: i64,
}

struct Vertex {
    id: i64,
    /// How many edges lie between it and a seed.
    layer: i64,
    /// Where the graph stores those of its edges that were drawn, rising.
    edges: Vec<usize>,
}

/// `count` of the positions in a row that has more.
fn draw_evenly(row: std::ops::Range<usize>, count: usize, stream: &mut Stream) -> Vec<usize> {
    // Floyd's algorithm, whose cost does not depend on the length of the row.
    let mut drawn = FxHashSet::default();
    drawn.try_reserve(count).unwrap_or_else(|error| Error::from(error).unwind());
    for last in row.end - count..row.end {
        if !drawn.insert(stream.random_range(row.start..=last)) {
            drawn.insert(last);
        }
    }
    scratch::collect(drawn)
}

/// Each edge waits for a random time, at the rate of its weight, and the first `count` are drawn.
fn draw_by_weight(
    edges: impl Iterator<Item = (usize, f64)>,
    count: usize,
    stream: &mut Stream,
) -> Result<Vec<usize>> {
    let mut times = Vec::new();
    for (position, weight) in edges.filter(|edge| edge.1 != 0.0) {
        ensure!(weight > 0.0 && weight.is_finite(), "probability cannot hold {weight}");
        scratch::push(&mut times, (-(1.0 - stream.random::<f64>()).ln() / weight, position));
    }
    if times.len() > count {
        times.select_nth_unstable_by(count, |a, b| a.0.total_cmp(&b.0));
    }
    Ok(scratch::collect(times.into_iter().take(count).map(|time| time.1)))
}

impl<const WEIGHTED: bool> Sampler<WEIGHTED> {
    /// The input that is the first list of seeds.
    const SEEDS: usize = 1 + WEIGHTED as usize;

    fn samples(&self) -> usize {
        self.num_args - Self::SEEDS
    }

    /// The outputs of a sample: its vertices, edges, probabilities (if weighted) and layers.
    fn outputs(&self, sample: usize) -> [usize; 4] {
        [0, 1, 2, 1 + Self::SEEDS].map(|group| group * self.samples() + sample)
    }

    /// The vertices that a walk from the seeds reaches, breadth first, sorted by id.
    fn walk(
        &self,
        (graph, weights): (&Sparse, &[f32]),
        seeds: &[i64],
        mut stream: Stream,
    ) -> Result<Vec<Vertex>> {
        let (room, count) = (self.max_num_vertices as usize, self.num_neighbor as usize);
        let (mut seen, columns) = (FxHashSet::default(), graph.indices());
        seen.try_reserve(seeds.len())?;
        let vertex = |id, layer| Vertex { id, layer, edges: Vec::new() };
        let mut vertices: Vec<_> =
            scratch::collect(seeds.iter().filter(|&&id| seen.insert(id)).map(|&id| vertex(id, 0)));
        ensure!(
            seen.len() <= room,
            "there are {} seeds, but max_num_vertices is {room}",
            seen.len()
        );
        let mut next = 0;
        while let Some(&Vertex { id, layer, .. }) = vertices.get(next)
            && layer < self.num_hops
        {
            let row = graph.row(id as usize);
            let weigh = |position: usize| (position, weights[columns[position] as usize].into());
            let mut edges = match row.len() > count {
                true if WEIGHTED => draw_by_weight(row.map(weigh), count, &mut stream)?,
                true => draw_evenly(row, count, &mut stream),
                false => scratch::collect(row),
            };
            edges.sort_unstable();
            seen.try_reserve(edges.len())?;
            edges.retain(|&position| {
                let end = columns[position];
                if vertices.len() < room && seen.insert(end) {
                    scratch::push(&mut vertices, vertex(end, layer + 1));
                }
                vertices.len() < room || seen.contains(&end)
            });
            vertices[next].edges = edges;
            next += 1;
        }
        vertices.sort_unstable_by_key(|vertex| vertex.id);
        Ok(vertices)
    }
}

/// One number for each vertex, and then `padding`.
fn list<T: Copy>(out: &mut [T], vertices: &[Vertex], padding: T, of: impl Fn(&Vertex) -> T) {
    out.fill(padding);
    out.iter_mut().zip(vertices).for_each(|(out, vertex)| *out = of(vertex));
}

#[operator]
impl<const WEIGHTED: bool> Operator for Sampler<WEIGHTED> {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        ensure!(self.samples() > 0, "it needs at least one array of seeds");
        number_outputs(signature, (2 + Self::SEEDS) * self.samples());
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.rank(In(0), 2)?;
        (1..self.num_args).try_for_each(|input| shapes.rank(In(input), 1).map(drop))?;
        let weights = WEIGHTED.then_some((In(1), 0));
        let vertices = shapes.same_dim([(In(0), 0), (In(0), 1)].into_iter().chain(weights))?;
        let room = self.max_num_vertices;
        (0..shapes.output_count()).try_for_each(|output| match output / self.samples() {
            0 => shapes.set(Out(output), [room + 1]),
            1 => shapes.set(Out(output), [room, vertices]),
            _ => shapes.set(Out(output), [room]),
        })
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        (0..self.samples()).try_for_each(|sample| {
            let [ids, edges, probabilities, layers] = self.outputs(sample).map(Out);
            types.same([In(0), edges])?;
            types.same([In(Self::SEEDS + sample), ids, layers])?;
            if WEIGHTED { types.same([In(1), probabilities]) } else { Ok(()) }
        })
    }

    fn storage(&self, inputs: &[StorageKind], outputs: &mut [StorageKind]) -> Result<bool> {
        outputs.fill(DENSE);
        outputs[self.samples()..][..self.samples()].fill(CSR);
        require_csr(inputs, 1)
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let (graph, random) = (Sparse::input(call, 0, CSR)?, call.random());
        let weights = if WEIGHTED { call.input_slice::<f32>(1) } else { &[] };
        let seeds: Vec<&[i64]> =
            (Self::SEEDS..self.num_args).map(|i| call.input_slice(i)).collect();
        seeds.iter().try_for_each(|seeds| check_indices("seed_arrays", seeds, graph.shape[0]))?;
        let walk = |sample| self.walk((&graph, weights), seeds[sample], random.stream(sample));
        for (sample, vertices) in parallel::map(seeds.len(), walk).into_iter().enumerate() {
            let (vertices, [ids, matrix, probabilities, layers]) =
                (vertices?, self.outputs(sample));
            let (room, ids) = (self.max_num_vertices as usize, call.output_slice(ids));
            list(ids, &vertices, -1, |vertex| vertex.id);
            ids[room] = vertices.len() as i64;
            list(call.output_slice(layers), &vertices, -1, |vertex| vertex.layer);
            if WEIGHTED {
                list(call.output_slice(probabilities), &vertices, 0.0, |v| weights[v.id as usize]);
            }
            let mut edges = Edges::new();
            for vertex in &vertices {
                edges.add_row(vertex.edges.iter().map(|&at| (graph.indices()[at], at)));
            }
            scratch::grow(&mut edges.starts, room + 1 - vertices.len());
            edges.starts.resize(room + 1, edges.columns.len() as i64);
            edges.store(graph.values.gather(&edges.positions)?, call, matrix)?;
        }
        Ok(())
    }
}

register!(|offers| {
    let (graph, seeds) =
        ("csr_matrix: The edge ids.", "seed_arrays[]: The vertices to start from.");
    let define = |name, doc| Definition::new(name).doc(doc).count("num_args").random();
    let even = define(
        "_contrib_dgl_csr_neighbor_uniform_sample",
        "Draws a neighbourhood of each array of seeds. It returns for each the vertices, rising and \
         with their count in the last place; then for each a CSR matrix with one row of edges for \
         each vertex; then for each the vertices' distances from a seed. Unused places hold -1.",
    );
    offers.operator::<Sampler<false>>(even.inputs([graph, seeds]));
    let weighted = define(
        "_contrib_dgl_csr_neighbor_non_uniform_sample",
        "As `dgl_csr_neighbor_uniform_sample`, but neighbours are drawn in proportion to their \
         `probability`. The probabilities of each sample's vertices come before the distances.",
    );
    let inputs = [graph, "probability: One weight for each vertex.", seeds];
    offers.operator::<Sampler<true>>(weighted.inputs(inputs));
});
