//! A symbol that shows which of its nodes run together.

use remx_abi::{Result, role};
use rustc_hash::FxHashMap;

use super::listing::{Edge, ListedNode};
use super::{Attrs, Label, Listing, Node, Output, Symbol};
use crate::operator::by_role;

impl Listing {
    /// `kernels` are those that compute it, in order, each with the nodes that it works for. The nodes
    /// that one fuses become a subgraph node, and each node lists its kernels in `__kernels__`.
    pub(crate) fn fused(&self, kernels: &[(&str, Vec<usize>)]) -> Result<Symbol> {
        let mut readers = vec![Vec::new(); self.nodes.len()];
        for (reader, node) in self.nodes.iter().enumerate() {
            let sources = node.inputs.iter().chain(&node.earlier);
            sources.for_each(|&(source, output)| readers[source].push((reader, output)));
        }
        self.heads.iter().for_each(|&(source, output)| readers[source].push((usize::MAX, output)));
        let groups = self.group(kernels, &readers);
        let mut members = vec![Vec::new(); self.nodes.len()];
        groups.iter().enumerate().for_each(|(node, &group)| members[group].push(node));
        let mut names = vec![Vec::new(); self.nodes.len()];
        for (name, nodes) in kernels {
            let mut served: Vec<usize> = nodes.iter().map(|&node| groups[node]).collect();
            served.sort_unstable();
            served.dedup();
            served.into_iter().for_each(|group| names[group].push(*name));
        }

        let mut outputs = FxHashMap::<Edge, Output>::default();
        for (group, members) in members.iter().enumerate().filter(|(_, it)| !it.is_empty()) {
            let made = if let [node] = members[..] {
                self.copy_node(node, &mut outputs)
            } else {
                let read = members.iter().flat_map(|&node| {
                    let is_outside = |reader| groups.get(reader) != Some(&group);
                    let outside = readers[node].iter().filter(move |it| is_outside(it.0));
                    outside.map(move |&(_, output)| (node, output))
                });
                let mut results: Vec<Edge> = read.collect();
                results.sort_unstable();
                results.dedup();
                self.enclose(members, &results, &mut outputs)?
            };
            if self.nodes[group].config.is_some() {
                made.node.label.write().attrs.insert("__kernels__".into(), names[group].join(","));
            }
        }
        Ok(Symbol { outputs: self.heads.iter().map(|edge| outputs[edge].clone()).collect() })
    }

    /// For each node, the last one of its group. A group stands there, so it is formed only if nothing
    /// else reads it earlier. A node that several kernels work for joins the first.
    fn group(&self, kernels: &[(&str, Vec<usize>)], readers: &[Vec<(usize, usize)>]) -> Vec<usize> {
        let mut groups: Vec<Option<usize>> = vec![None; self.nodes.len()];
        for (_, nodes) in kernels {
            let is_free =
                |&node: &usize| groups[node].is_none() && self.nodes[node].earlier.is_empty();
            let mut nodes: Vec<usize> = nodes.iter().copied().filter(is_free).collect();
            nodes.sort_unstable();
            nodes.dedup();
            let [_, .., last] = nodes[..] else { continue };
            let mut all_readers = nodes.iter().flat_map(|&node| &readers[node]);
            if all_readers.all(|(reader, _)| *reader > last || nodes.binary_search(reader).is_ok())
            {
                nodes.iter().for_each(|&node| groups[node] = Some(last));
            }
        }
        groups.into_iter().enumerate().map(|(node, group)| group.unwrap_or(node)).collect()
    }

    /// Adds the outputs of a new node like this one, whose inputs are there, and returns the first.
    fn copy_node(&self, index: usize, outputs: &mut FxHashMap<Edge, Output>) -> Output {
        let ListedNode { name, attrs, config, inputs, earlier } = self.nodes[index].clone();
        let count = config.as_ref().map_or(1, |config| config.outputs().len());
        let [inputs, earlier] =
            [inputs, earlier].map(|edges| edges.iter().map(|it| outputs[it].clone()).collect());
        let node = Node::with_earlier(Label { name, attrs, config }, inputs, earlier);
        outputs
            .extend((0..count).map(|at| ((index, at), Output { node: node.clone(), index: at })));
        Output { node, index: 0 }
    }

    /// As [`Listing::copy_node`], for a subgraph node that holds the `members` and gives the `results`.
    fn enclose(
        &self,
        members: &[usize],
        results: &[Edge],
        outputs: &mut FxHashMap<Edge, Output>,
    ) -> Result<Output> {
        let (mut inner, mut arguments) = (FxHashMap::default(), FxHashMap::default());
        for &member in members {
            for edge in &self.nodes[member].inputs {
                inner.entry(*edge).or_insert_with(|| {
                    let name = format!("input{}", arguments.len());
                    arguments.insert(name.clone(), outputs[edge].clone());
                    Node::variable(name, Attrs::new())
                });
            }
            self.copy_node(member, &mut inner);
        }
        let body =
            Symbol { outputs: results.iter().map(|it| inner[it].clone()).collect() }.listing();
        let atomic = Symbol::atomic(by_role(role::SUBGRAPH)?, &[("subgraph", &body.to_json())])?;
        let names: Vec<&str> = members.iter().map(|&it| self.nodes[it].name.as_str()).collect();
        let label = Label { name: names.join("+"), ..atomic.outputs[0].node.label.read().clone() };
        let inputs = body.variables().iter().map(|it| arguments[&it.name].clone()).collect();
        let node = Node::new(label, inputs);
        outputs.extend(results.iter().copied().zip(node.visible_outputs()));
        Ok(Output { node, index: 0 })
    }
}
