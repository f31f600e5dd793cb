//! Hands a graph to each optimizer of its device, and checks what comes back.

use std::borrow::Cow;
use std::sync::LazyLock;

use remx_abi::{
    ABSORBED, FlatGraph, FlatNode, HEAD_GRADIENTS, Mode, NamedTable, NewGraph, NewNode, OPAQUE,
    Offer, OptimizerRef, Result, StorageKind, Traits, ensure, error, role,
};

use super::{Action, Graph, Label, Node, Op, SharedOps, Value, observe};
use crate::base::cache::OpenTables;
use crate::operator::{Config, by_role};

static IS_ENABLED: LazyLock<bool> =
    LazyLock::new(|| remx_abi::environment_switch("MXNET_USE_FUSION", true));
static TABLES: OpenTables<OptimizerRef> = OpenTables::new();

impl Node {
    /// Its operator, unless it is a node that only the host understands.
    fn open_op(&self) -> Option<&Op> {
        self.op().filter(|_| !self.is_sparse).map(|op| &**op)
    }

    fn describe(&self, mode: Mode) -> FlatNode<'_> {
        let (op, is_between) = (self.open_op(), matches!(self.action, Action::HeadGradients));
        let own_name = if is_between { HEAD_GRADIENTS } else { OPAQUE };
        FlatNode {
            operator: op.map_or(own_name, |op| op.config.name()).into(),
            attrs: op.map_or(&[][..], |op| &op.config.attrs).into(),
            inputs: self.inputs[..].into(),
            outputs: self.outputs[..].into(),
            mutated: self.op().map_or(&[][..], |op| op.mutated()).into(),
            traits: op.map_or(Traits::REENTRANT, |op| op.config.instance.traits),
            mode: op.map_or(mode, |op| op.mode),
            expression: op.and_then(|op| op.expression.as_ref()).into(),
            priority: op.map_or(0, |op| op.priority),
        }
    }
}

impl Graph {
    /// A faster graph for the same outputs, in which every dense node has a kernel. For each of this
    /// one's values it also returns the index that it has there if it is still made, and its storage.
    pub(super) fn optimized(
        &self,
        inputs: &[StorageKind],
    ) -> Result<(Self, Vec<Value>, Vec<StorageKind>)> {
        let (storage, mut marked) = (self.infer_storage(inputs)?, Cow::Borrowed(self));
        for (index, node) in self.nodes.iter().enumerate() {
            if node.inputs.iter().chain(&node.outputs).any(|&value| storage[value].is_sparse()) {
                marked.to_mut().nodes[index].is_sparse = true;
            }
        }
        let (mut graph, places) = marked.expanded(|node| node.open_op()?.expansion());
        graph.narrow_views()?;
        graph.prune();
        let modes = graph.nodes.iter().filter_map(Node::op).map(|op| op.mode);
        let mode = modes.fold(Mode::NONE, |all, mode| all.with(mode, true));
        let device = if mode.has(Mode::GPU) { "gpu" } else { "cpu" };
        let optimizers = remx_registry::stacked(OptimizerRef::NAME, device);
        let is_enabled = *IS_ENABLED && !observe::does(observe::CHECKS);
        for (offer, plugin) in optimizers.into_iter().filter(|_| is_enabled) {
            match graph.optimized_by(offer, mode) {
                Ok(optimized) => graph = optimized,
                Err(error) => remx_registry::warn(format_args!(
                    "a graph runs unoptimized by {plugin}, because that has failed: {error}"
                )),
            }
        }
        Ok((graph, places, storage))
    }

    /// A view reads only its first input. Others are there for their shapes or for higher derivatives,
    /// and would be saved in vain.
    fn narrow_views(&mut self) -> Result<()> {
        for node in &mut self.nodes {
            let is_view = |op: &&Op| op.config.has(Traits::SAME_BYTES) && op.mutated().is_empty();
            if let Some(op) = node.open_op().filter(is_view)
                && let ([from, _, ..], [to]) = (&op.inputs[..], &op.outputs[..])
                && (from.size(), from.dtype()) == (to.size(), to.dtype())
            {
                let config = Config::new(by_role(role::REINTERPRET)?, Vec::new(), None)?;
                let view = Op::new(config, op.mode, vec![from.clone()], &[Some(to.clone())])?;
                node.action = Action::Call(view);
                node.inputs.truncate(1);
            }
        }
        Ok(())
    }

    fn optimized_by(&self, offer: Offer, mode: Mode) -> Result<Self> {
        let nodes: Vec<FlatNode> = self.nodes.iter().map(|node| node.describe(mode)).collect();
        let flat = FlatGraph {
            specs: self.specs[..].into(),
            input_count: self.input_count,
            nodes: nodes[..].into(),
            outputs: self.outputs[..].into(),
        };
        let optimize = TABLES.open(offer.table)?.optimize();
        // SAFETY: the item belongs to the table.
        let NewGraph { specs, nodes } = unsafe { optimize(offer.item, &flat) }.into_result()?;
        ensure!(specs.starts_with(&self.specs), "it changed the specs of old values");
        let mut graph = Self { outputs: self.outputs.clone(), ..Self::new(specs.into()) };
        graph.input_count = self.input_count;
        // For each value that is there, whether it is constant.
        let mut made = vec![None; graph.specs.len()];
        made[..self.input_count].fill(Some(true));
        let mut opaque = (0..self.nodes.len()).filter(|&old| self.nodes[old].open_op().is_none());
        let shared = SharedOps::new(nodes.len());
        for node in nodes {
            let old = self.nodes.get(node.origin);
            let old = old.ok_or_else(|| error!("there is no node {}", node.origin))?;
            ensure!(
                old.open_op().is_some()
                    || !node.operator.is_empty()
                    || opaque.next() == Some(node.origin) && !node.is_constant,
                "it moved or dropped a node of the host's"
            );
            let read = node.inputs.iter().map(|&value| made.get(value).copied().flatten());
            let read: Option<Vec<bool>> = read.collect();
            let reads_constants = read.map(|read| !read.contains(&false));
            let reads_constants = reads_constants.filter(|&only| only || !node.is_constant);
            let reads_constants =
                reads_constants.ok_or_else(|| error!("a node reads a value that is not there"))?;
            let is_constant = node.is_constant || old.is_constant && reads_constants;
            for &value in &node.outputs {
                ensure!(made.get(value) == Some(&None), "value {value} is made twice or unknown");
                made[value] = Some(is_constant);
            }
            let node = graph.prepare(node, (self, old), mode, &shared)?;
            graph.nodes.push(Node { is_constant, ..node });
        }
        ensure!(opaque.next().is_none(), "it dropped a node of the host's");
        ensure!(graph.outputs.iter().all(|&value| made[value].is_some()), "an output is missing");
        Ok(graph)
    }

    fn prepare(
        &self,
        node: NewNode,
        (former, old): (&Self, &Node),
        mode: Mode,
        shared: &SharedOps,
    ) -> Result<Node> {
        let NewNode { origin, operator, mut attrs, inputs, outputs, .. } = node;
        let absorbed =
            attrs.iter().position(|attr| attr.key == ABSORBED).map(|at| attrs.remove(at));
        let absorbed = absorbed.iter().flat_map(|attr| attr.value.split(','));
        let label = former.fused_label(origin, absorbed.filter_map(|index| index.parse().ok()));
        let (action, is_sparse) = if operator.is_empty() {
            let fits = |new: &[Value], old: &[Value]| {
                new.iter().map(|&it| &self.specs[it]).eq(old.iter().map(|&it| &former.specs[it]))
            };
            let is_sound = fits(&inputs, &old.inputs) && fits(&outputs, &old.outputs);
            ensure!(is_sound, "it gave node {origin} operands of other shapes or types");
            (old.action.clone(), old.is_sparse)
        } else {
            let slot = remx_registry::slot(&operator)
                .ok_or_else(|| error!("there is no operator {operator}"))?;
            let config = || Config::new(slot, attrs.to_vec(), Some(inputs.len()));
            let given: Vec<_> = self.specs_of(&outputs).into_iter().map(Some).collect();
            let mode = old.op().map_or(mode, |op| op.mode);
            let op = shared.get((slot, &attrs), mode, self.specs_of(&inputs), &given, config)?;
            ensure!(
                op.outputs.len() == outputs.len()
                    && op.expansion().is_none()
                    && !op.config.has(Traits::READS_DATA),
                "{operator} has no kernel for the operands that it was given"
            );
            (Action::Call(op), false)
        };
        Ok(Node { outputs: outputs.into(), is_sparse, ..Node::new(action, inputs.into(), label) })
    }

    fn fused_label(&self, origin: usize, absorbed: impl Iterator<Item = usize>) -> Label {
        let mut places: Vec<usize> = absorbed.filter(|&place| place < self.nodes.len()).collect();
        let mut label = self.nodes[origin].full_label();
        if !places.is_empty() {
            places.push(origin);
            places.sort_unstable();
            let labels = || places.iter().map(|&place| &self.nodes[place].label);
            let mut layers: Vec<&str> = labels().filter_map(|it| it.layer.as_deref()).collect();
            layers.dedup();
            label.layer = (!layers.is_empty()).then(|| layers.join("+").into());
            label.is_mirrored = labels().any(|label| label.is_mirrored);
            let parts = places.iter().map(|&place| self.nodes[place].full_label());
            label.fused = Some(parts.flat_map(|it| it.parts().to_vec()).collect());
        }
        label
    }
}
