//! Keeps images with their channels last from one convolution to the next.

use remx_nn_spec as spec;
use remx_sdk::expr::Primitive;
use remx_sdk::optimizer::Traits;
use remx_sdk::{DType, Params, axis_index};

use super::graph::{Graph, Node, Op, VIEW, Value, attr};
use crate::kernels::pooling::windows;

#[derive(Params)]
struct Concat {
    #[param(name = "num_args")]
    _count: usize,
    #[param(default = 1)]
    dim: i32,
}

/// A value with its channels last.
#[derive(Clone, Copy)]
enum Twin {
    /// The value itself has not been made.
    Only(Value),
    /// It holds until the next barrier, which may change the value.
    Copy { twin: Value, barriers: usize },
}

struct Layouts<'a, 'b> {
    graph: &'b mut Graph<'a>,
    twins: Vec<Option<Twin>>,
    barriers: usize,
    origin: usize,
}

impl Layouts<'_, '_> {
    /// The shape of the twin. A value of a lower rank is one that broadcasts.
    fn twin_shape(&self, value: Value, rank: usize) -> Vec<usize> {
        let own = self.graph.shape(value);
        let mut shape = [&vec![1; rank - own.len()], own].concat();
        shape[1..].rotate_left(1);
        shape
    }

    /// Makes a twin from a value, or else a value from its twin.
    fn transpose(&mut self, value: Value, twin: Value, makes_twin: bool) {
        let mut shape = self.graph.shape(twin).to_vec();
        let last = shape.len() - 1;
        let mut matrix = [shape[1..last].iter().product(), shape[last]];
        matrix.rotate_left(makes_twin.into());
        let (mut from, to) = if makes_twin { (value, twin) } else { (twin, value) };
        let op = if matrix.contains(&1) {
            Op::Call(VIEW, Vec::new())
        } else if self.graph.is_plain(value) {
            Op::Call("_cpu_transpose", vec![attr("rows", matrix[0]), attr("columns", matrix[1])])
        } else {
            let mut axes: Vec<usize> = (0..=last).collect();
            axes[1..].rotate_left(if makes_twin { 1 } else { last - 1 });
            shape[1..].rotate_right(makes_twin.into());
            from = self.graph.reshape(self.origin, from, &shape);
            Op::Call("transpose", vec![attr("axes", axes)])
        };
        self.graph.nodes.push(Node::new(self.origin, op, vec![from], vec![to]));
    }

    fn is_only_last(&self, value: Value) -> bool {
        matches!(self.twins[value], Some(Twin::Only(_)))
    }

    /// Makes the value itself, if that has not been done.
    fn restore(&mut self, value: Value) {
        if let Some(Twin::Only(twin)) = self.twins[value] {
            self.transpose(value, twin, false);
            self.twins[value] = Some(Twin::Copy { twin, barriers: self.barriers });
        }
    }

    fn twin(&mut self, value: Value, rank: usize) -> Value {
        match self.twins[value] {
            Some(Twin::Only(twin)) if self.graph.shape(twin).len() == rank => return twin,
            Some(Twin::Copy { twin, barriers })
                if barriers == self.barriers && self.graph.shape(twin).len() == rank =>
            {
                return twin;
            }
            _ => self.restore(value),
        }
        let shape = self.twin_shape(value, rank);
        let twin = self.graph.add_value(&shape, self.graph.specs[value].dtype());
        self.transpose(value, twin, true);
        self.twins[value] = Some(Twin::Copy { twin, barriers: self.barriers });
        twin
    }

    /// Changes a node to work on twins, if it can and should. Returns which inputs are to be twins.
    fn convert(&self, node: &mut Node) -> Option<Vec<usize>> {
        let (graph, all) = (&*self.graph, || Some((0..node.inputs.len()).collect()));
        if let Op::Layer(layer) = &node.op {
            let addend = layer.addend.then(|| node.inputs.len() - 1);
            return layer.convolution.as_ref().map(|_| [0].into_iter().chain(addend).collect());
        }
        let rank = graph.shape(*node.outputs.first()?).len();
        let leads = |&value: &Value| self.is_only_last(value) && graph.shape(value).len() == rank;
        let fits =
            |&value: &Value| graph.specs[value].size() > 0 && graph.shape(value).len() <= rank;
        if !node.inputs.iter().any(leads) || !node.inputs.iter().chain(&node.outputs).all(fits) {
            return None;
        }
        let origin = graph.origin(node);
        if let Op::Formula { is_origin, .. } = &mut node.op {
            *is_origin = false;
        } else if let Some(params) = graph.params::<spec::Pooling>(node, "Pooling") {
            let is_second = !spec::Layout::has_channels_last(params.layout);
            windows(&params, graph.shape(node.inputs[0])).filter(|_| is_second)?;
            node.op = Op::Call("_cpu_pooling", origin.attrs.to_vec());
        } else if let Some(Concat { dim, .. }) = graph.any_params(node, "Concat") {
            let axis = axis_index(dim, rank).ok()?;
            let moved = match axis {
                0 => 0,
                1 => rank - 1,
                _ => axis - 1,
            };
            node.op = Op::Call("Concat", vec![attr("dim", moved)]);
        } else if matches!(node.op, Op::Kept)
            && origin.traits.has(Traits::SAME_BYTES)
            && (node.inputs.len(), node.outputs.len()) == (1, 1)
            && graph.shape(node.inputs[0]) == graph.shape(node.outputs[0])
        {
            node.op = Op::Call(VIEW, Vec::new());
        } else {
            return None;
        }
        all()
    }

    /// Lets a pooling read bytes that the node before has only converted for it.
    fn pool_bytes(&self, node: &mut Node) {
        if let Op::Call("_cpu_pooling", _) = node.op
            && let Some(Node { op: Op::Formula { formula, .. }, inputs, outputs, .. }) =
                self.graph.nodes.last()
            && let (&[bytes], true) = (&inputs[..], *outputs == node.inputs)
            && matches!(formula.terms(), [term] if term.primitive == Primitive::INPUT)
            && [DType::I8, DType::U8].contains(&self.graph.specs[bytes].dtype())
            && self.graph.shape(bytes) == self.graph.shape(outputs[0])
        {
            node.inputs[0] = bytes;
        }
    }

    fn push(&mut self, mut node: Node) {
        self.origin = node.origin;
        let converted = self.convert(&mut node);
        let rank = node.outputs.first().map_or(0, |&value| self.graph.shape(value).len());
        let mut twinned = converted.iter().flatten().copied().peekable();
        for (index, input) in node.inputs.iter_mut().enumerate() {
            match twinned.next_if_eq(&index) {
                Some(_) => *input = self.twin(*input, rank),
                None => self.restore(*input),
            }
        }
        self.pool_bytes(&mut node);
        for output in node.outputs.iter_mut().filter(|_| converted.is_some()) {
            let shape = self.twin_shape(*output, rank);
            let twin = self.graph.add_value(&shape, self.graph.specs[*output].dtype());
            self.twins[std::mem::replace(output, twin)] = Some(Twin::Only(twin));
        }
        self.barriers += usize::from(self.graph.is_barrier(&node));
        self.graph.nodes.push(node);
    }
}

pub fn put_channels_last(graph: &mut Graph) {
    let (nodes, outputs) = (std::mem::take(&mut graph.nodes), graph.flat.outputs);
    let mut layouts =
        Layouts { twins: vec![None; graph.specs.len()], graph, barriers: 0, origin: 0 };
    nodes.into_iter().for_each(|node| layouts.push(node));
    outputs.iter().for_each(|&value| layouts.restore(value));
}
