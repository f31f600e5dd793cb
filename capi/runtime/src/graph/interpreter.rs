//! Runs a symbol without a plan, one eager call for each node: if a shape depends on data, or a
//! monitor wants to see each value.

use std::sync::Arc;

use parking_lot::Mutex;
use remx_abi::{Mode, Result, Spec};
use rustc_hash::FxHashMap;

use crate::array::{Array, Identity};
use crate::autograd::Tracked;
use crate::caller::Caller;
use crate::engine;
use crate::op::{Config, Prepared};
use crate::symbol::Listing;

/// An operand of a node that has just run.
pub struct Sight<'a> {
    pub node: &'a str,
    pub operator: &'a str,
    pub is_input: bool,
    /// The port's position and name.
    pub index: usize,
    pub port: &'a str,
    /// The variable that feeds an input, if one does.
    pub variable: Option<&'a str>,
    pub array: &'a Array,
}

/// It is shown each node's inputs, and then its visible outputs.
pub type Monitor = Arc<dyn Fn(&Sight) + Send + Sync>;

/// For one set of input shapes and types.
pub(crate) struct Interpreter {
    symbol: Listing,
    /// For each entry, what follows without running.
    inferred: Vec<Option<Spec>>,
    readers: Vec<usize>,
    /// For each node, the case that it met last.
    prepared: Vec<Mutex<Option<Arc<Prepared>>>>,
    /// For an executor: the array that a monitor was last shown for each entry.
    shown: Option<Mutex<FxHashMap<usize, (Identity, Spec)>>>,
}

impl Interpreter {
    pub fn new(symbol: &Listing, inputs: &[Spec], mode: Mode) -> Result<Self> {
        let symbol = symbol.with_current_operators()?;
        let inferred = symbol.infer_specs(inputs, mode)?;
        let mut readers = vec![0; inferred.len()];
        let edges = symbol.nodes.iter().flat_map(|node| &node.inputs).chain(&symbol.heads);
        edges.for_each(|&edge| readers[symbol.entry(edge)] += 1);
        let prepared = symbol.nodes.iter().map(|_| Mutex::default()).collect();
        Ok(Self { symbol, inferred, readers, prepared, shown: None })
    }

    /// Makes each run overwrite the values that a monitor still has from the last, as MXNet's does.
    /// Calibration never frees the handles of the layers that it skips, and would keep every batch's.
    pub fn reusing_shown_values(self) -> Self {
        Self { shown: Some(Mutex::default()), ..self }
    }

    fn reuse_shown(&self, entry: usize, value: &mut Array) {
        let Some(shown) = self.shown.as_ref().filter(|_| !value.is_sparse()) else { return };
        let (mut shown, spec) = (shown.lock(), value.spec());
        let last = shown.get(&entry).filter(|(_, known)| *known == spec);
        match last.and_then(|(identity, _)| identity.revive(&spec)) {
            Some(kept) => engine::copy(&std::mem::replace(value, kept.clone()), &kept),
            None => drop(shown.insert(entry, (value.identity(), spec))),
        }
    }

    /// None for an output whose shape depends on data.
    pub fn output_specs(&self) -> Vec<Option<Spec>> {
        self.symbol
            .heads
            .iter()
            .map(|&edge| self.inferred[self.symbol.entry(edge)].clone())
            .collect()
    }

    fn prepare(
        &self,
        index: usize,
        config: &Arc<Config>,
        inputs: &[Tracked],
        mode: Mode,
    ) -> Result<Arc<Prepared>> {
        let fits = |op: &Arc<Prepared>| {
            inputs.iter().zip(&op.inputs).all(|(input, spec)| input.array.has_spec(spec))
        };
        let last = self.prepared[index].lock().clone();
        if let Some(op) = last.filter(fits) {
            return Ok(op);
        }
        let specs: Vec<Spec> = inputs.iter().map(|input| input.array.spec()).collect();
        let edges = self.symbol.nodes[index].inputs.iter();
        let is_as_inferred = edges
            .zip(&specs)
            .all(|(&edge, spec)| self.inferred[self.symbol.entry(edge)].as_ref() == Some(spec));
        let given = &self.inferred[self.symbol.entry((index, 0))..][..config.outputs().len()];
        let op =
            Prepared::new(config.clone(), mode, specs, if is_as_inferred { given } else { &[] })?;
        let former = self.prepared[index].lock().replace(op.clone());
        drop(former);
        Ok(op)
    }

    /// The outputs may share memory with the inputs and with each other. `before_call` gets each
    /// node's name and operands.
    pub fn run(
        &self,
        inputs: &[Tracked],
        caller: Caller,
        monitor: Option<&Monitor>,
        mut before_call: impl FnMut(&str, &Config, &mut [Tracked]),
    ) -> Result<Vec<Tracked>> {
        let (mut variables, mut readers) = (inputs.iter().cloned(), self.readers.clone());
        let mut values: Vec<Option<Tracked>> = Vec::with_capacity(readers.len());
        let mut read = |values: &mut [Option<Tracked>], edges: &[(usize, usize)]| -> Vec<Tracked> {
            let read_one = |entry: usize| {
                readers[entry] -= 1;
                if readers[entry] == 0 { values[entry].take() } else { values[entry].clone() }
            };
            edges.iter().map(|&edge| self.symbol.entry(edge)).filter_map(read_one).collect()
        };
        for (index, node) in self.symbol.nodes.iter().enumerate() {
            let Some(config) = &node.config else {
                values.push(variables.next());
                continue;
            };
            let mut operands = read(&mut values, &node.inputs);
            before_call(&node.name, config, &mut operands);
            let own_readers = &self.readers[values.len()..][..config.outputs().len()];
            let places =
                vec![
                    None;
                    own_readers.iter().rposition(|&count| count > 0).map_or(0, |last| last + 1)
                ];
            let op = self.prepare(index, config, &operands, caller.mode);
            let mut outputs = op
                .and_then(|op| caller.call(&op, &operands, &places))
                .map_err(|error| node.blame(error))?;
            if let Some(monitor) = monitor {
                let visible = (values.len()..).zip(&mut outputs[..config.visible]);
                visible.for_each(|(entry, output)| self.reuse_shown(entry, &mut output.array));
                self.show(index, config, [&operands, &outputs[..config.visible]], monitor);
            }
            values.extend(
                outputs
                    .into_iter()
                    .zip(own_readers)
                    .map(|(output, &count)| (count > 0).then_some(output)),
            );
        }
        Ok(read(&mut values, &self.symbol.heads))
    }

    fn show(&self, index: usize, config: &Config, operands: [&[Tracked]; 2], monitor: &Monitor) {
        let node = &self.symbol.nodes[index];
        for (is_input, ports, operands) in
            [(true, config.inputs(), operands[0]), (false, config.outputs(), operands[1])]
        {
            for (index, (port, operand)) in ports.iter().zip(operands).enumerate() {
                let source = is_input.then(|| &self.symbol.nodes[node.inputs[index].0]);
                let variable = source
                    .filter(|source| source.config.is_none())
                    .map(|source| source.name.as_str());
                monitor(&Sight {
                    node: &node.name,
                    operator: config.name(),
                    is_input,
                    index,
                    port: &port.name,
                    variable,
                    array: &operand.array,
                });
            }
        }
    }
}
