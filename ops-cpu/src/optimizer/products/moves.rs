//! The nodes that only move or scale elements.

use remx_passes::{Entry, Graph, NodeId};
use remx_sdk::axis_index;
use remx_sdk::expr::Primitive;
use remx_sdk::optimizer::Traits;
use remx_tensor_spec::parts::{Along, Concat};
use remx_tensor_spec::permutation::{Permutation, Swap, Transpose};
use remx_tensor_spec::{Slice, SliceAxis, Strided};

use super::view::View;

/// A split or a concatenation with more parts is left alone, since finding one's place takes time.
const MOST_PARTS: usize = 16;
/// Such a factor may be applied at another place without a risk to the range of the results.
const FACTORS: std::ops::RangeInclusive<f32> = 1e-4..=1e4;

/// Whether the node gives its first input's bytes another shape.
pub fn is_reshape(graph: &Graph, id: NodeId) -> bool {
    let bytes = |entry| (graph.spec(entry).size(), graph.dtype(entry));
    graph[id].traits().has(Traits::SAME_BYTES)
        && !graph[id].is_barrier()
        && graph[id].outputs.len() == 1
        && graph[id].inputs.first().is_some_and(|&input| bytes(input) == bytes(id.into()))
}

/// One of the `parts` of an array of this shape.
fn part(
    graph: &Graph,
    shape: &[usize],
    axis: i32,
    parts: &[Entry],
    index: usize,
) -> Option<Strided> {
    let axis = axis_index(axis, shape.len()).ok().filter(|_| parts.len() <= MOST_PARTS)?;
    let slice =
        shape.iter().product::<usize>().checked_div(shape[axis]).filter(|&size| size > 0)?;
    let length = |&part: &Entry| graph.spec(part).size() / slice;
    let start = parts[..index].iter().map(length).sum();
    Some(Strided::whole(shape).narrowed(axis, start, length(&parts[index])))
}

/// The elements of its node's first input that make up `entry`.
pub fn selection(graph: &Graph, entry: Entry) -> Option<View> {
    let (node, out) = (&graph[entry.node], graph.spec(entry));
    if is_reshape(graph, entry.node) {
        return Some(View::whole(out.size()));
    }
    let data = graph.spec(*node.inputs.first().filter(|_| node.is_bundled())?);
    let (shape, rank) = (data.shape(), data.shape().len());
    let permuted = |order: Vec<usize>| Strided::whole(shape).permuted(&order);
    View::of(&match node.op.as_str() {
        "transpose" => permuted(node.params::<Transpose>().ok()?.order(rank).ok()?),
        "SwapAxis" => permuted(node.params::<Swap>().ok()?.order(rank).ok()?),
        "_strided" => node.params().ok()?,
        "_spread" if out.size() == data.size() => return View::of(&node.params().ok()?)?.inverse(),
        "slice" => node.params::<Slice>().ok()?.part(shape),
        "slice_axis" => node.params::<SliceAxis>().ok()?.part(shape).ok()?,
        "SliceChannel" | "_split_v2" => {
            let parts: Vec<Entry> = graph.outputs_of(entry.node).take(MOST_PARTS + 1).collect();
            part(graph, shape, node.params::<Along>().ok()?.axis, &parts, entry.output)?
        }
        "broadcast_to" | "broadcast_axis" | "broadcast_like" if out.shape().len() == rank => {
            return broadcast(shape, out.shape());
        }
        _ => return None,
    })
}

/// The elements of an array that make up its broadcast to `shape`.
pub fn broadcast(own: &[usize], shape: &[usize]) -> Option<View> {
    let mut view = Strided::whole(own);
    (own.len()..shape.len()).for_each(|_| view = view.clone().repeated(0, 1));
    for (axis, &length) in shape.iter().enumerate().filter(|_| own.len() <= shape.len()) {
        if view.dims[axis] == 1 {
            view = view.stepped(axis, 0, length, 0);
        }
    }
    View::of(&view).filter(|_| view.dims == shape)
}

/// Where the elements of one input go in the node's output, which is the sum of all so placed.
pub fn placement(graph: &Graph, id: NodeId, input: usize) -> Option<View> {
    let node = &graph[id];
    let out = (node.outputs.len() == 1).then(|| graph.spec(id))?;
    let is_whole = |&entry: &Entry| graph.spec(entry) == out;
    match node.op.as_str() {
        _ if !node.is_bundled() => None,
        "_spread" => View::of(&node.params().ok()?),
        "Concat" => View::of(&part(
            graph,
            out.shape(),
            node.params::<Concat>().ok()?.dim,
            &node.inputs,
            input,
        )?),
        "add_n" => node.inputs.iter().all(is_whole).then(|| View::whole(out.size())),
        _ if node.inputs.len() == 1 && graph.spec(node.inputs[0]).size() == out.size() => {
            selection(graph, id.into())?.inverse()
        }
        _ => None,
    }
}

/// The number by which the node multiplies its one input, in float32.
pub fn factor(graph: &Graph, id: NodeId) -> Option<f32> {
    let &[input] = &graph[id].inputs[..] else { return None };
    let formula = graph.f32_formula(id).filter(|_| graph.spec(input) == graph.spec(id))?;
    let ([first, second, last], [2]) = (formula.terms(), formula.results()) else { return None };
    let [left, right] = [0, 1].map(|i| [first, second].get(last.operands[i] as usize).copied());
    let factor = match (last.primitive, left?.primitive, right?.primitive) {
        (Primitive::MUL, Primitive::INPUT, Primitive::CONSTANT) => right?.constant,
        (Primitive::MUL, Primitive::CONSTANT, Primitive::INPUT) => left?.constant,
        (Primitive::DIV, Primitive::INPUT, Primitive::CONSTANT) => right?.constant.recip(),
        _ => return None,
    } as f32;
    (super::is_f32(graph, id) && FACTORS.contains(&factor.abs())).then_some(factor)
}
