//! A symbol for one set of inputs, as a list of what its graph will do.

use std::ops::Range;
use std::sync::Arc;

use remx_abi::{Mode, Result, Spec, Traits};
use rustc_hash::FxHashMap;

use crate::graph::{Action, Graph, Label, Monitor, Node, Op, Value, Watch};
use crate::operator::Config;
use crate::symbol::Listing;

/// A monitor, and whether it is an executor's, which sees gradients too.
pub(super) type Monitoring = (Monitor, bool);

/// A node of the symbol, or a monitor's step around one. Its operands are entries of the symbol.
pub(super) struct Item {
    node: usize,
    watch: Option<Action>,
    pub inputs: Vec<usize>,
    pub outputs: Range<usize>,
}

pub(super) struct Outline {
    symbol: Arc<Listing>,
    mode: Mode,
    is_staged: bool,
    /// For each entry, what follows without running. A node without inputs, such as a recurrent layer's
    /// first state, gets its shape from its users.
    pub inferred: Vec<Option<Spec>>,
    pub items: Vec<Item>,
    pub variables: Vec<usize>,
    pub heads: Vec<usize>,
}

/// The graph of a symbol in which no operator reads data.
pub(crate) fn graph_of(symbol: &Arc<Listing>, inputs: Vec<Spec>, mode: Mode) -> Result<Graph> {
    Outline::new(symbol, &inputs, mode, None)?.whole(inputs)
}

impl Outline {
    pub fn new(
        symbol: &Arc<Listing>,
        inputs: &[Spec],
        mode: Mode,
        monitoring: Option<&Monitoring>,
    ) -> Result<Self> {
        let symbol = symbol.with_current_operators()?;
        let mut inferred = symbol.infer_specs(inputs, mode)?;
        let (mut items, mut variables) = (Vec::new(), Vec::new());
        for (node, listed) in symbol.nodes.iter().enumerate() {
            let first = symbol.entry((node, 0));
            let Some(config) = &listed.config else {
                variables.push(first);
                continue;
            };
            let mut inputs: Vec<usize> = listed.inputs.iter().map(|&it| symbol.entry(it)).collect();
            let outputs = first..first + config.outputs().len();
            let Some((monitor, is_executors)) = monitoring else {
                items.push(Item { node, watch: None, inputs, outputs });
                continue;
            };
            let shown = inputs.iter().copied().chain(first..first + config.visible).collect();
            let named = (listed.name.as_str(), &**config);
            if *is_executors {
                let (mut tapped, start) = (Vec::new(), inferred.len());
                for index in (0..inputs.len()).filter(|&index| !config.mutates(index)) {
                    inferred.push(inferred[inputs[index]].clone());
                    tapped.push(std::mem::replace(&mut inputs[index], inferred.len() - 1));
                }
                let watch = Some(Action::Tap(Watch::of_gradients(monitor, named, tapped.len())));
                items.push(Item { node, watch, inputs: tapped, outputs: start..inferred.len() });
            }
            items.push(Item { node, watch: None, inputs, outputs });
            let sources = listed.inputs.iter().map(|&(source, _)| &symbol.nodes[source]);
            let names = sources.map(|it| it.config.is_none().then(|| it.name.clone())).collect();
            let watch =
                Some(Action::Show(Watch::of_operands(monitor, named, names, *is_executors)));
            items.push(Item { node, watch, inputs: shown, outputs: 0..0 });
        }
        let heads = symbol.heads.iter().map(|&edge| symbol.entry(edge)).collect();
        Ok(Self { is_staged: symbol.reads_data(), symbol, mode, inferred, items, variables, heads })
    }

    fn config(&self, item: &Item) -> Option<&Arc<Config>> {
        self.symbol.nodes[item.node].config.as_ref().filter(|_| item.watch.is_none())
    }

    pub fn reads_data(&self, item: &Item) -> bool {
        self.config(item).is_some_and(|config| config.has(Traits::READS_DATA))
    }

    pub fn blame(&self, item: &Item, error: remx_abi::Error) -> remx_abi::Error {
        self.symbol.nodes[item.node].blame(error)
    }

    pub fn prepare(&self, item: &Item, inputs: Vec<Spec>) -> Result<Arc<Op>> {
        let config = self.config(item).expect("a monitor's step has no operator");
        let mut expected = item.inputs.iter().map(|&entry| self.inferred[entry].as_ref());
        let holds = !self.is_staged || expected.by_ref().eq(inputs.iter().map(Some));
        let given = if holds { &self.inferred[item.outputs.clone()] } else { &[] };
        let call = (config.slot, &config.attrs[..]);
        self.symbol
            .ops
            .get(call, self.mode, inputs, given, || Ok(config.clone()))
            .map_err(|error| self.blame(item, error))
    }

    pub fn label(&self, item: &Item) -> Label {
        let node = &self.symbol.nodes[item.node];
        let is_set = |text: &String| ["1", "true"].contains(&text.to_lowercase().as_str());
        let is_mirrored = node.attrs.get("__force_mirroring__").is_some_and(is_set);
        // A pass that has fused some layers lists them.
        let layer = Some(node.attrs.get("__layers__").unwrap_or(&node.name)[..].into());
        Label { layer, is_mirrored, node: Some(item.node), ..Label::default() }
    }

    pub fn whole(&self, inputs: Vec<Spec>) -> Result<Graph> {
        self.graph(&self.items, [&self.variables, &self.heads], inputs)
    }

    /// The graph of some items, between these entries.
    pub fn graph(
        &self,
        items: &[Item],
        [inputs, outputs]: [&[usize]; 2],
        specs: Vec<Spec>,
    ) -> Result<Graph> {
        let mut graph = Graph::new(specs);
        let mut values: FxHashMap<usize, Value> = inputs.iter().copied().zip(0..).collect();
        for item in items {
            let operands: Vec<Value> = item.inputs.iter().map(|entry| values[entry]).collect();
            let (mut specs, label) = (graph.specs_of(&operands), self.label(item));
            let made = match item.watch.clone() {
                Some(action) => {
                    specs.truncate(item.outputs.len());
                    graph.push(Node::new(action, operands, label), specs)
                }
                None => graph.call(self.prepare(item, specs)?, operands, label),
            };
            values.extend(item.outputs.clone().zip(made));
        }
        graph.outputs = outputs.iter().map(|entry| values[entry]).collect();
        Ok(graph)
    }
}
