//! The part of a graph that computes from weights alone, and runs again only when one changes.

use std::sync::Arc;

use remx_abi::{Device, Result};

use super::{Graph, Node, Plan, Value};
use crate::array::{Array, DeferredError, Identity};
use crate::base::cache::Key;

pub(super) struct Constants {
    pub plan: Plan,
    /// The inputs of the whole graph that it reads.
    sources: Vec<usize>,
    /// Describes the computation. The results are kept with the first source under this key, so
    /// plans for other shapes of the data share them, and they go when the weights do.
    key: Key,
}

struct Results {
    versions: Vec<(Identity, u64)>,
    values: Vec<Array>,
}

impl Constants {
    /// Takes the constant nodes out of `graph`, which gets their results as further inputs.
    pub fn split_off(graph: &mut Graph) -> Option<Self> {
        let (constant, rest): (Vec<&Node>, Vec<&Node>) =
            graph.nodes.iter().partition(|node| node.is_constant);
        constant.first()?;
        let is_read = graph.flags(rest.iter().flat_map(|node| &node.inputs).chain(&graph.outputs));
        let made = constant.iter().flat_map(|node| &node.outputs).copied();
        let results: Vec<Value> = made.filter(|&value| is_read[value]).collect();
        let (mut constant, sources) = graph.cut(&constant, &results);
        sources.first()?;
        constant.nodes.iter_mut().for_each(|node| node.is_constant = false);
        *graph =
            graph.part(rest, [&[graph.inputs(), results].concat(), &graph.outputs], |_| None).0;
        Some(Self { key: describe(&constant), plan: Plan::new(constant), sources })
    }

    /// The results, for these inputs of the whole graph.
    pub fn values(&self, inputs: &[Array], device: Device) -> Result<Vec<Array>> {
        let sources = || self.sources.iter().map(|&source| &inputs[source]);
        let is_current = |(source, (identity, version)): (&Array, &(Identity, u64))| {
            identity.is_of(source) && source.version() == Some(*version)
        };
        let anchor = &inputs[self.sources[0]];
        if let Some(kept) = anchor.derived::<Results>(self.key.bytes())
            && sources().zip(&kept.versions).all(is_current)
            && sources().all(|source| DeferredError::of(source).is_none())
        {
            return Ok(kept.values.clone());
        }
        // Read first: a write during the run then outdates the results.
        let versions = sources().map(|source| Some((source.identity(), source.version()?)));
        let versions: Option<Vec<_>> = versions.collect();
        // Private results, because one that shared the anchor's memory would keep it alive.
        let values = self.plan.run(sources().cloned().collect(), &[], usize::MAX, device)?;
        if let Some(versions) = versions
            && values.iter().all(|value| DeferredError::of(value).is_none())
        {
            let results = Results { versions, values: values.clone() };
            anchor.keep_derived(self.key.bytes(), Arc::new(results));
        }
        Ok(values)
    }
}

fn describe(graph: &Graph) -> Key {
    let mut key = Key::new(Default::default());
    key.number(graph.nodes.len());
    for (node, op) in graph.nodes.iter().filter_map(|node| Some((node, node.op()?))) {
        let (config, counts) = (&op.config, [node.inputs.len(), node.outputs.len()]);
        key.text(config.name());
        let numbers = [op.mode.0 as usize, config.attrs.len()].into_iter().chain(counts);
        numbers.chain(node.inputs.iter().copied()).for_each(|number| key.number(number));
        config
            .attrs
            .iter()
            .flat_map(|attr| [&attr.key, &attr.value])
            .for_each(|text| key.text(text));
    }
    graph.specs.iter().for_each(|spec| key.tensor(spec.shape(), spec.dtype()));
    graph.outputs.iter().for_each(|&value| key.number(value));
    key
}
