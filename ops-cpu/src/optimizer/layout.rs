//! Keeps images with their channels last (NHWC) from one convolution to the next, and through the
//! gradients of those nodes.

use std::collections::{HashMap, HashSet};

use remx_passes::{Entry, Graph, Node, NodeId, VIEW};
use remx_sdk::expr::Primitive;
use remx_sdk::optimizer::HEAD_GRADIENTS;
use remx_sdk::{DType, Result, Spec};

use super::is_f32;
use super::nhwc_calls::{self, NhwcCall, When};

/// The barriers between the forward and the backward nodes, which change no image.
const HARMLESS: [&str; 2] = [HEAD_GRADIENTS, "_update_moving_statistics"];

/// A node that works on NHWC is added beside the old one, which is left to be dropped. So the keys are
/// entries of the old graph, and have its shapes.
struct Layouts<'a> {
    graph: &'a mut Graph,
    /// The values that are made in NHWC, and that no reader has needed otherwise yet.
    only_nhwc: HashMap<Entry, Entry>,
    /// The results of new nodes, in the old layout.
    restored: HashMap<Entry, Entry>,
    /// NHWC copies, which hold until the next barrier, since that may change the value.
    copies: HashMap<Entry, Entry>,
    /// The old shapes of the images that nodes have read in NHWC.
    shapes: HashSet<Option<Vec<usize>>>,
}

impl Layouts<'_> {
    /// A value of a lower rank is one that broadcasts.
    fn nhwc_spec(&self, entry: Entry, rank: usize) -> Spec {
        let own = self.graph.spec(entry);
        let mut shape = [&vec![1; rank - own.shape().len()], own.shape()].concat();
        shape[1..].rotate_left(1);
        Spec::new(&shape, own.dtype())
    }

    /// A node that moves the channels of `from` to the end, or else back from there.
    fn transpose(&mut self, mut from: Entry, to: Spec, to_nhwc: bool) -> Node {
        let mut shape = if to_nhwc { to.clone() } else { self.graph.spec(from) }.shape().to_vec();
        let last = shape.len() - 1;
        let mut matrix: [usize; 2] = [shape[1..last].iter().product(), shape[last]];
        matrix.rotate_left(to_nhwc.into());
        let node = if matrix.contains(&1) {
            Node::new(VIEW, "")
        } else if is_f32(self.graph, from) {
            Node::new("_cpu_transpose", "")
                .with_attr("rows", matrix[0])
                .with_attr("columns", matrix[1])
        } else {
            let mut axes: Vec<usize> = (0..=last).collect();
            axes[1..].rotate_left(if to_nhwc { 1 } else { last - 1 });
            shape[1..].rotate_right(to_nhwc.into());
            from = self.graph.reshape(from, &shape);
            Node::new("transpose", "").with_attr("axes", axes)
        };
        node.with_inputs([from]).with_outputs([to])
    }

    /// The value with its channels second.
    fn nchw(&mut self, entry: Entry) -> Entry {
        if let Some(nhwc) = self.only_nhwc.remove(&entry) {
            let node = self.transpose(nhwc, self.graph.spec(entry), false);
            let restored = self.graph.add(node.with_origin_of(&self.graph[entry.node]));
            self.restored.insert(entry, restored.into());
            self.copies.insert(entry, nhwc);
        }
        self.restored.get(&entry).copied().unwrap_or(entry)
    }

    fn nhwc(&mut self, entry: Entry, rank: usize) -> Entry {
        let known = self.only_nhwc.get(&entry).or(self.copies.get(&entry));
        if let Some(&known) = known.filter(|&&known| self.graph.spec(known).shape().len() == rank) {
            return known;
        }
        let from = self.nchw(entry);
        let node = self.transpose(from, self.nhwc_spec(entry, rank), true);
        let copy = self.graph.add(node).into();
        self.copies.insert(entry, copy);
        copy
    }

    /// The call for NHWC, if the node can and should work on that.
    fn convert(&self, id: NodeId, rank: usize) -> Option<NhwcCall> {
        let (graph, old) = (&*self.graph, &self.graph[id]);
        let rank_of = |entry: Entry| graph.spec(entry).shape().len();
        let fits = |entry| graph.spec(entry).size() > 0 && rank_of(entry) <= rank;
        if rank < 3 || !graph.operands(id).all(fits) {
            return None;
        }
        let leads = |entry: Entry| self.only_nhwc.contains_key(&entry) && rank_of(entry) == rank;
        nhwc_calls::of(graph, id, rank).filter(|call| {
            call.when == When::Always
                || call.images.iter().any(|&index| leads(old.inputs[index]))
                || call.when == When::ForwardWasNhwc && self.shapes.contains(&graph.shape(id))
        })
    }

    /// The bytes that `floats` only converts, which a pooling can read instead.
    fn converted_bytes(&self, floats: Entry) -> Option<Entry> {
        let (graph, &[bytes]) = (&*self.graph, &self.graph[floats.node].inputs[..]) else {
            return None;
        };
        let formula = graph.f32_formula(floats.node)?;
        let suits = matches!(formula.terms(), [term] if term.primitive == Primitive::INPUT)
            && graph.has_elements_of(bytes, &[DType::I8, DType::U8])
            && graph.shape(bytes) == graph.shape(floats);
        suits.then_some(bytes)
    }

    fn visit(&mut self, id: NodeId) {
        let rank = nhwc_calls::rank(self.graph, id);
        let Some((rank, NhwcCall { mut node, images, image_outputs, .. })) =
            rank.zip(rank.and_then(|rank| self.convert(id, rank)))
        else {
            for index in 0..self.graph[id].inputs.len() {
                self.graph[id].inputs[index] = self.nchw(self.graph[id].inputs[index]);
            }
            if self.graph[id].is_barrier() && !HARMLESS.contains(&self.graph[id].op.as_str()) {
                self.copies = HashMap::new();
            }
            return;
        };
        self.shapes.insert(self.graph.shape(node.inputs[0]));
        let mut images = images.into_iter().peekable();
        for (index, input) in node.inputs.iter_mut().enumerate() {
            let is_image = images.next_if_eq(&index).is_some();
            *input = if is_image { self.nhwc(*input, rank) } else { self.nchw(*input) };
        }
        if node.op == "Pooling"
            && let Some(bytes) = self.converted_bytes(node.inputs[0])
        {
            (node.op, node.inputs[0]) = ("_cpu_int8_pooling".into(), bytes);
        }
        let spec = |old: Entry| match old.output < image_outputs {
            true => self.nhwc_spec(old, rank),
            false => self.graph.spec(old),
        };
        let node = node.with_outputs(self.graph.outputs_of(id).map(spec));
        let new = self.graph.add_in_place_of(id, node);
        for (old, new) in self.graph.outputs_of(id).zip(self.graph.outputs_of(new)) {
            let known =
                if old.output < image_outputs { &mut self.only_nhwc } else { &mut self.restored };
            known.insert(old, new);
        }
    }
}

pub fn put_channels_last(graph: &mut Graph) -> Result<()> {
    if !graph.nodes().iter().any(nhwc_calls::may_start) {
        return Ok(());
    }
    let [only_nhwc, restored, copies] = Default::default();
    let mut layouts = Layouts { graph, only_nhwc, restored, copies, shapes: HashSet::new() };
    layouts.graph.ids().for_each(|id| layouts.visit(id));
    let results = layouts.graph.outputs.clone();
    graph.outputs = results.into_iter().map(|result| layouts.nchw(result)).collect();
    graph.tidy()
}
