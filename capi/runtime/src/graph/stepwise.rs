//! Runs a graph that has sparse values. Each node is an eager call, since a sparse kernel may
//! stand for a whole composition.

use remx_abi::{Device, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Graph;
use crate::array::Array;
use crate::{eager, sparse};

impl Graph {
    /// As [`Plan::run`](super::Plan::run).
    pub(super) fn run_stepwise(
        &self,
        inputs: Vec<Array>,
        destinations: &[Option<Array>],
        private: usize,
        device: Device,
    ) -> Result<Vec<Array>> {
        let mut readers = vec![0usize; self.specs.len()];
        self.nodes
            .iter()
            .flat_map(|node| &node.inputs)
            .chain(&self.outputs)
            .for_each(|&value| readers[value] += 1);
        let mut taken: FxHashSet<usize> = inputs.iter().map(Array::storage_id).collect();
        // The inputs stay to the end, so that nothing else gets their addresses.
        let mut values: Vec<Option<Array>> = inputs.iter().cloned().map(Some).collect();
        values.resize(self.specs.len(), None);
        // A node writes straight to a destination if nothing else uses that memory or that value.
        let mut places: Vec<Option<Array>> = vec![None; self.specs.len()];
        let mut uses = FxHashMap::<usize, usize>::default();
        let arrays = inputs.iter().chain(destinations.iter().flatten());
        arrays.for_each(|array| *uses.entry(array.alias_class()).or_default() += 1);
        for (&value, destination) in self.outputs.iter().zip(destinations) {
            let is_free =
                |to: &Array| readers[value] == 1 && uses.get(&to.alias_class()) == Some(&1);
            places[value] = destination.clone().filter(is_free);
        }
        for node in &self.nodes {
            let unused: Vec<bool> = node.outputs.iter().map(|&value| readers[value] == 0).collect();
            let operands = node.inputs.iter().filter_map(|&value| values[value].as_ref());
            let given: Vec<_> = node.outputs.iter().map(|&value| places[value].take()).collect();
            let outputs = eager::run(&node.op, operands, &given, &unused, device)?;
            node.outputs
                .iter()
                .zip(outputs)
                .for_each(|(&value, output)| values[value] = Some(output));
            for &value in &node.inputs {
                readers[value] -= 1;
                values[value].take_if(|_| readers[value] == 0);
            }
        }
        let destination = |index: usize| destinations.get(index).and_then(Option::as_ref);
        let collect = |(index, output): (usize, &Array)| {
            let must_be_private = index < private || destination(index).is_some();
            if must_be_private && !taken.insert(output.storage_id()) {
                output.duplicate()
            } else {
                Ok(output.clone())
            }
        };
        let outputs = self.outputs.iter().filter_map(|&value| values[value].as_ref());
        let mut outputs = outputs.enumerate().map(collect).collect::<Result<Vec<_>>>()?;
        for (index, output) in outputs.iter_mut().enumerate() {
            if let Some(destination) = destination(index).filter(|to| !to.is_same(output)) {
                sparse::assign(output, destination)?;
                *output = destination.clone();
            }
        }
        Ok(outputs)
    }
}
