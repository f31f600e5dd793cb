//! The graph of a graph optimizer: from the host's [`FlatGraph`], and back to a [`NewGraph`].

use std::borrow::Cow;
use std::sync::Arc;

use remx_sdk::expr::Formula;
use remx_sdk::optimizer::{self, ABSORBED, Attr, FlatGraph, Mode, NewGraph, NewNode, Traits};
use remx_sdk::params::ParamValue;
use remx_sdk::{Result, Spec, ensure, error, priority};
use rustc_hash::FxHashMap;

use crate::order::Schedule;
use crate::{Entry, Graph, Node, NodeId};

/// The operator that applies the formula in its attribute to each element.
pub const EXPRESSION: &str = "_expression";
/// The operator that gives the same bytes another shape.
pub const VIEW: &str = "_reinterpret";

/// What the host says about a node of a typed graph.
#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    /// Among the nodes of the [`FlatGraph`].
    pub index: usize,
    pub mode: Mode,
    /// Whether it changes an input or calls a frontend.
    pub has_side_effects: bool,
    traits: Traits,
    priority: i32,
    formula: Option<Formula>,
    op: String,
    attrs: Vec<(String, String)>,
}

impl Node {
    /// A node that applies `formula`. Its outputs must be stated, and have one shape.
    pub fn expression(formula: &Formula, inputs: impl IntoIterator<Item: Into<Entry>>) -> Self {
        let inputs = inputs.into_iter().take(formula.input_count());
        Self::new(EXPRESSION, "").with_attr("formula", formula).with_inputs(inputs)
    }

    /// Takes the mode and the layer name of `other`.
    #[must_use]
    pub fn with_origin_of(self, other: &Self) -> Self {
        Self { origin: other.origin.clone(), ..self }
    }

    /// The origin, if the node still calls the same operator.
    fn same_operator(&self) -> Option<&Origin> {
        self.origin.as_deref().filter(|origin| origin.op == self.op)
    }

    /// The origin, if the node still has its operator and its attributes.
    fn same_call(&self) -> Option<&Origin> {
        self.same_operator()
            .filter(|origin| origin.attrs.iter().map(|(key, value)| (key, value)).eq(&self.attrs))
    }

    /// Whether it has side effects, so that it is never dropped and no node moves past it.
    pub fn is_barrier(&self) -> bool {
        self.origin.as_ref().is_some_and(|origin| origin.has_side_effects && origin.op == self.op)
    }

    /// False if the host says that a user's plugin has replaced its operator or its kernel.
    pub fn is_bundled(&self) -> bool {
        let limit = priority::BUNDLED + priority::KERNEL_BONUS;
        self.same_operator().is_none_or(|origin| origin.priority <= limit)
    }

    pub fn is_training(&self) -> bool {
        self.origin.as_ref().is_some_and(|origin| origin.mode.has(Mode::TRAINING))
    }

    /// What the host says about its operator. It says nothing about a symbol or a new call.
    pub fn traits(&self) -> Traits {
        match self.op.as_str() {
            VIEW => Traits::SAME_BYTES,
            _ => self.same_operator().map_or(Traits::NONE, |origin| origin.traits),
        }
    }

    /// In a typed graph, what it computes for each element, if it is an expression.
    pub fn formula(&self) -> Option<Cow<'_, Formula>> {
        match self.same_call() {
            Some(origin) => origin.formula.as_ref().map(Cow::Borrowed),
            None if self.op == EXPRESSION => Formula::parse(self.attr("formula")?).map(Cow::Owned),
            None => None,
        }
    }
}

impl Graph {
    /// The body of an [`Optimizer`](optimizer::Optimizer): lets `edit` change the typed graph.
    pub fn optimize(
        flat: &FlatGraph,
        edit: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<NewGraph> {
        let mut graph = Self::from_flat(flat)?;
        edit(&mut graph)?;
        graph.into_flat(flat)
    }

    pub(crate) fn is_typed(&self) -> bool {
        self.schedule.is_some()
    }

    /// The entry in another shape. That adds a view, if the shape differs.
    pub fn reshape(&mut self, entry: Entry, shape: &[usize]) -> Entry {
        let spec = self.spec(entry);
        if spec.shape() == shape {
            return entry;
        }
        let view = Node::new(VIEW, "").with_inputs([entry]);
        self.add(view.with_outputs([Spec::new(shape, spec.dtype())])).into()
    }

    /// The variables come first, and then the nodes in their order.
    fn from_flat(flat: &FlatGraph) -> Result<Self> {
        let mut graph = Self::default();
        graph.nodes.reserve_exact(flat.input_count + flat.nodes.len());
        let mut entries: Vec<Option<Entry>> = vec![None; flat.specs.len()];
        let find = |entries: &[Option<Entry>], values: &[usize]| -> Result<Vec<Entry>> {
            let find =
                |&value: &usize| entries[value].ok_or_else(|| error!("no node makes {value}"));
            values.iter().map(find).collect()
        };
        for (entry, spec) in entries.iter_mut().zip(flat.specs).take(flat.input_count) {
            *entry = Some(graph.add(Node::variable("").with_outputs([spec])).into());
        }
        for (index, given) in flat.nodes.iter().enumerate() {
            let pairs =
                given.attrs.iter().map(|Attr { key, value }| (key.as_str(), value.as_str()));
            let mut node = Node::new(given.operator.as_str(), "")
                .with_outputs(given.outputs.iter().map(|&value| &flat.specs[value]));
            node.attrs.extend(pairs.map(|(key, value)| (key.into(), value.into())));
            node.inputs = find(&entries, &given.inputs)?;
            node.origin = Some(Arc::new(Origin {
                index,
                mode: given.mode,
                has_side_effects: !given.mutated.is_empty() || given.traits.has(Traits::REENTRANT),
                traits: given.traits,
                priority: given.priority,
                formula: optimizer::formula(given),
                op: node.op.clone(),
                attrs: node.attrs.iter().map(|(key, value)| (key.clone(), value.clone())).collect(),
            }));
            let id = graph.add(node);
            for (&value, entry) in given.outputs.iter().zip(graph.outputs_of(id)) {
                entries[value] = Some(entry);
            }
        }
        graph.outputs = find(&entries, &flat.outputs)?;
        graph.schedule = Some(Schedule::in_order(graph.nodes.len()));
        Ok(graph)
    }

    fn into_flat(mut self, flat: &FlatGraph) -> Result<NewGraph> {
        self.separate_results(flat)?;
        self.tidy()?;
        let keeps_variables = self.variables().into_iter().eq((0..flat.input_count).map(NodeId));
        ensure!(keeps_variables, "an optimizer cannot add or remove a variable");
        let origins = self.origins();

        // The host knows the variables and the results by their values.
        let mut values: Vec<Vec<Option<usize>>> =
            self.nodes.iter().map(|node| vec![None; node.outputs.len()]).collect();
        let mut is_taken = vec![false; flat.specs.len()];
        let variables = (0..flat.input_count).map(|value| (NodeId(value).into(), value));
        for (entry, value) in
            variables.chain(self.outputs.iter().copied().zip(flat.outputs.to_vec()))
        {
            let spec = self.spec(entry);
            ensure!(spec == flat.specs[value], "a result or a variable has become {spec}");
            (values[entry.node.0][entry.output], is_taken[value]) = (Some(value), true);
        }

        let (mut specs, mut nodes) = (flat.specs.to_vec(), Vec::with_capacity(self.nodes.len()));
        for id in self.ids().skip(flat.input_count) {
            let (node, label) = (&self[id], self[id].label());
            let value = |entry: &Entry| {
                let value = values[entry.node.0].get(entry.output).copied().flatten();
                let source = self[entry.node].label();
                value.ok_or_else(|| {
                    error!("'{label}' reads an output that '{source}' does not state")
                })
            };
            let inputs: Vec<usize> = node.inputs.iter().map(value).collect::<Result<_>>()?;
            let made: Vec<Spec> = self.outputs_of(id).map(|entry| self.spec(entry)).collect();
            let unchanged =
                node.same_call().map(|origin| &flat.nodes[origin.index]).filter(|old| {
                    old.inputs.iter().map(|&v| &specs[v]).eq(inputs.iter().map(|&v| &specs[v]))
                        && old.outputs.iter().map(|&v| &specs[v]).eq(&made)
                });
            let number = |(output, (value, spec)): (usize, (&mut Option<usize>, Spec))| {
                *value.get_or_insert_with(|| match unchanged.map(|old| old.outputs[output]) {
                    Some(old) if !std::mem::replace(&mut is_taken[old], true) => old,
                    _ => {
                        specs.push(spec);
                        specs.len() - 1
                    }
                })
            };
            let outputs = values[id.0].iter_mut().zip(made).enumerate().map(number).collect();
            let attrs = node.attrs.iter().filter(|_| unchanged.is_none());
            let absorbed: Vec<String> = node.absorbed.iter().map(usize::to_string).collect();
            let absorbed = (!absorbed.is_empty()).then(|| Attr::new(ABSORBED, absorbed.join(",")));
            nodes.push(NewNode {
                origin: origins[id.0],
                operator: if unchanged.is_some() { "" } else { &node.op }.into(),
                attrs: attrs.map(|(key, value)| Attr::new(key, value)).chain(absorbed).collect(),
                inputs: inputs.into(),
                outputs,
                is_constant: node.is_constant,
            });
        }
        Ok(NewGraph { specs: specs.into(), nodes: nodes.into() })
    }

    /// Each result must be the value that it was. So one that edits have merged with a variable or
    /// with another result becomes a view of that.
    fn separate_results(&mut self, flat: &FlatGraph) -> Result<()> {
        ensure!(self.outputs.len() == flat.outputs.len(), "the number of results has changed");
        let variables = (0..flat.input_count).map(|value| (Entry::from(NodeId(value)), value));
        let mut values: FxHashMap<Entry, usize> = variables.collect();
        let mut entries: FxHashMap<usize, (Entry, Entry)> =
            values.iter().map(|(&entry, &value)| (value, (entry, entry))).collect();
        for (index, &value) in flat.outputs.iter().enumerate() {
            let entry = self.outputs[index];
            let (source, result) = *entries.entry(value).or_insert_with(|| {
                if *values.entry(entry).or_insert(value) == value {
                    return (entry, entry);
                }
                let view = Node::new(VIEW, "").with_inputs([entry]);
                (entry, self.add(view.with_outputs([self.spec(entry)])).into())
            });
            ensure!(
                source == entry,
                "result {index} is a variable or repeats one, and cannot change"
            );
            self.outputs[index] = result;
        }
        Ok(())
    }

    /// For each node the index of its origin, or else of its first reader's, or else of an input's.
    fn origins(&self) -> Vec<usize> {
        let own = |id: NodeId| self[id].origin.as_ref().map(|origin| origin.index);
        let mut origins: Vec<Option<usize>> = self.ids().map(own).collect();
        for id in self.ids().rev() {
            for input in self[id].inputs.iter().filter(|input| own(input.node).is_none()) {
                origins[input.node.0] = origins[id.0].or(origins[input.node.0]);
            }
        }
        for id in self.ids() {
            let of_input = self[id].inputs.iter().find_map(|input| origins[input.node.0]);
            origins[id.0] = origins[id.0].or(of_input);
        }
        origins.into_iter().map(Option::unwrap_or_default).collect()
    }
}
