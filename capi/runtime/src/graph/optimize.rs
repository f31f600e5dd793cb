//! Hands a graph to the backend's optimizer, and checks what comes back.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::LazyLock;

use parking_lot::Mutex;
use remx_abi::{
    FlatGraph, FlatNode, Item, Mode, NamedTable, NewGraph, NewNode, OptimizerRef, Result, ensure,
    error,
};

use super::{Graph, Node};
use crate::op::{Config, Prepared};

static IS_ENABLED: LazyLock<bool> =
    LazyLock::new(|| remx_abi::environment_switch("MXNET_USE_FUSION", true));

/// Opening a table is slow, so each is kept.
fn optimizer(device: &str) -> Result<Option<(OptimizerRef, Item)>> {
    static OPENED: Mutex<BTreeMap<usize, OptimizerRef>> = Mutex::new(BTreeMap::new());
    let Some(offer) = remx_registry::find(OptimizerRef::NAME, device).filter(|_| *IS_ENABLED)
    else {
        return Ok(None);
    };
    let _running = crate::engine::fork::hold_off();
    let table = match OPENED.lock().entry(offer.table.address()) {
        Entry::Occupied(known) => *known.get(),
        Entry::Vacant(place) => *place.insert(offer.table.open()?),
    };
    Ok(Some((table, offer.item)))
}

fn describe(Node { op, inputs, outputs }: &Node) -> FlatNode<'_> {
    FlatNode {
        operator: op.config.name().into(),
        attrs: op.config.attrs[..].into(),
        inputs: inputs[..].into(),
        outputs: outputs[..].into(),
        mutated: op.config.mutated[..].into(),
        traits: op.config.instance.traits,
        mode: op.mode,
        expression: op.expression.as_ref().into(),
        priority: op.priority,
    }
}

impl Graph {
    /// A faster graph for the same outputs, and which of its nodes are constant. Its compositions
    /// must have been expanded.
    pub(super) fn optimized(&self) -> Result<Option<(Self, Vec<bool>)>> {
        let is_on_gpu = self.nodes.iter().any(|node| node.op.mode.has(Mode::GPU));
        let Some((table, item)) = optimizer(if is_on_gpu { "gpu" } else { "cpu" })? else {
            return Ok(None);
        };
        let nodes: Vec<FlatNode> = self.nodes.iter().map(describe).collect();
        let flat = FlatGraph {
            specs: self.specs[..].into(),
            input_count: self.input_count,
            nodes: nodes[..].into(),
            outputs: self.outputs[..].into(),
        };
        // SAFETY: the item belongs to the table.
        let NewGraph { specs, nodes } = unsafe { table.optimize()(item, &flat) }.into_result()?;
        ensure!(specs.starts_with(&self.specs), "it changed the specs of old values");
        let mut graph = Self {
            specs: specs.into(),
            input_count: self.input_count,
            nodes: Vec::with_capacity(nodes.len()),
            outputs: self.outputs.clone(),
        };
        // For each value that is there, whether it is constant.
        let mut made = vec![None; graph.specs.len()];
        made[..self.input_count].fill(Some(true));
        let is_constant = nodes.iter().map(|node| node.is_constant).collect();
        for node in nodes {
            let is_ready = |&value: &usize| {
                made.get(value).copied().flatten().is_some_and(|is| is || !node.is_constant)
            };
            ensure!(node.inputs.iter().all(is_ready), "a node reads a value that is not there");
            for &value in &node.outputs {
                ensure!(made.get(value) == Some(&None), "value {value} is made twice or unknown");
                made[value] = Some(node.is_constant);
            }
            let node = graph.prepare(node, self)?;
            graph.nodes.push(node);
        }
        ensure!(graph.outputs.iter().all(|&value| made[value].is_some()), "an output is missing");
        Ok(Some((graph, is_constant)))
    }

    fn prepare(&self, node: NewNode, old: &Self) -> Result<Node> {
        let NewNode { origin, operator, attrs, inputs, outputs, .. } = node;
        let origin = &old.nodes.get(origin).ok_or_else(|| error!("there is no node {origin}"))?.op;
        let op = if operator.is_empty() {
            origin.clone()
        } else {
            let slot = remx_registry::slot(&operator)
                .ok_or_else(|| error!("there is no operator {operator}"))?;
            let config = Config::new(slot, attrs.into(), Some(inputs.len()))?;
            let given: Vec<_> = self.specs_of(&outputs).into_iter().map(Some).collect();
            Prepared::new(config, origin.mode, self.specs_of(&inputs), &given)?
        };
        let fits =
            |values: &[usize], specs| values.iter().map(|&value| &self.specs[value]).eq(specs);
        ensure!(
            fits(&inputs, &op.inputs) && fits(&outputs, &op.outputs) && op.expansion().is_none(),
            "{} has no kernel for the operands that it was given",
            op.config.name()
        );
        Ok(Node { op, inputs: inputs.into(), outputs: outputs.into() })
    }
}
