//! A graph optimizer: `dot(a, transpose(b))` becomes `dot(a, b, transpose_b=True)`, and so for `a`.

use remx_passes::{Graph, Match, Pattern};
use remx_sdk::optimizer::{FlatGraph, NewGraph, Optimizer};
use remx_sdk::prelude::*;

struct FoldTransposes;

register!(|offers| offers.optimizer::<FoldTransposes>("cpu"));

#[derive(Params)]
struct Transpose {
    #[param(default = "()")]
    axes: Vec<i64>,
}

#[derive(Params)]
struct Dot {
    #[param(default = false)]
    transpose_a: bool,
    #[param(default = false)]
    transpose_b: bool,
}

fn transposes_a_matrix(graph: &Graph, found: &Match) -> bool {
    let swaps = |params: Transpose| matches!(params.axes[..], [] | [1, 0]);
    graph.spec(found[0]).shape().len() == 2 && graph[found[0]].params().is_ok_and(swaps)
}

impl Optimizer for FoldTransposes {
    fn optimize(flat: &FlatGraph) -> Result<NewGraph> {
        let pattern =
            Pattern::new("transpose").when(transposes_a_matrix).then("dot").at_any_input();
        Graph::optimize(flat, |graph| {
            for found in graph.matches(&pattern)? {
                let mut dot = graph[found[1]].clone();
                let Dot { transpose_a, transpose_b } = dot.params()?;
                let (side, key, was_set) = match dot.inputs[0].node == found[0] {
                    true => (0, "transpose_a", transpose_a),
                    false => (1, "transpose_b", transpose_b),
                };
                dot.inputs[side] = graph[found[0]].inputs[0];
                graph.fuse(found.nodes(), dot.with_attr(key, !was_set));
            }
            Ok(())
        })
    }
}
