//! The recorded history of an array, as a symbol.

use std::collections::BTreeMap;

use remx_abi::{Result, Spec, Tuple, bail, error, role};
use rustc_hash::FxHashMap;

use super::tape::{Kind, Rule};
use super::{Entry, NdArray, Operation, Origin};
use crate::array::Identity;
use crate::graph::Graph;
use crate::operator::{Config, by_role};
use crate::symbol::Symbol;

enum Argument {
    Recorded(Entry),
    Constant(Identity),
}

fn arguments(operation: &Operation) -> Vec<Argument> {
    let mut constants = operation.constants.iter().cloned().map(Argument::Constant);
    let argument =
        |input: &Option<Entry>| input.clone().map(Argument::Recorded).or_else(|| constants.next());
    operation.inputs.iter().filter_map(argument).collect()
}

fn atomic(config: &Config, outputs: &[Spec]) -> Result<Symbol> {
    // A symbol cannot state its output's shape, as the calls of this role do.
    if config.operator.schema.role == role::REINTERPRET {
        let shape = Tuple(outputs[0].shape()).to_string();
        return Symbol::atomic(by_role(role::RESHAPE)?, &[("shape", &shape)]);
    }
    let attrs: Vec<_> =
        config.attrs.iter().map(|attr| (attr.key.as_str(), attr.value.as_str())).collect();
    Symbol::atomic(config.slot, &attrs)
}

fn applied(graph: &Graph, name: &str, mut values: Vec<Symbol>) -> Result<Symbol> {
    values.resize(graph.specs.len(), Symbol::group(Vec::new()));
    for (count, node) in graph.nodes.iter().enumerate() {
        let Some(op) = node.op() else { continue };
        let inputs: Vec<Symbol> = node.inputs.iter().map(|&value| values[value].clone()).collect();
        let name = format!("{name}_{count}");
        let made = atomic(&op.config, &op.outputs)?.compose(Some(&name), None, &inputs)?;
        for (index, &value) in node.outputs[..op.config.visible].iter().enumerate() {
            values[value] = made.output(index)?;
        }
    }
    Ok(Symbol::group(graph.outputs.iter().map(|&value| values[value].clone()).collect::<Vec<_>>()))
}

/// The arrays that it starts from become variables named `var0`, `var1` and so on.
pub fn symbol_of(array: &NdArray) -> Result<Symbol> {
    let last = array
        .entry()
        .filter(|entry| !matches!(entry.node.kind, Kind::Constant))
        .ok_or_else(|| error!("the array has no history; compute it under autograd.record(), from an array that has a gradient"))?;
    let (mut operations, mut pending) = (BTreeMap::new(), vec![last.node.clone()]);
    while let Some(node) = pending.pop() {
        if let Some(operation) = node.operation()
            && operations.insert(node.number, operation.clone()).is_none()
        {
            pending.extend(operation.inputs.iter().flatten().map(|entry| entry.node.clone()));
        }
    }
    let (mut made, mut variables) = (FxHashMap::<u64, Symbol>::default(), FxHashMap::default());
    let mut find = |made: &FxHashMap<u64, Symbol>, argument: Argument| {
        let key = match argument {
            Argument::Recorded(Entry { node, index }) => match made.get(&node.number) {
                Some(outputs) if index < operations[&node.number].outputs.len() => {
                    return outputs.output(index);
                }
                _ => [0, node.number as usize, index],
            },
            Argument::Constant(identity) => identity.key(),
        };
        let name = format!("var{}", variables.len());
        Ok(variables.entry(key).or_insert_with(|| Symbol::variable(&name)).clone())
    };
    for (count, (&number, operation)) in operations.iter().enumerate() {
        let inputs = arguments(operation).into_iter().map(|argument| find(&made, argument));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let name = format!("node_{count}");
        let outputs = match (&operation.origin, &operation.rule) {
            (Origin::Operator(config), _) => {
                atomic(config, &operation.outputs)?.compose(Some(&name), None, &inputs)?
            }
            (Origin::Symbol(symbol, true), _) => symbol.apply(&inputs),
            (Origin::Symbol(symbol, false), _) => {
                Symbol::atomic(by_role(role::SUBGRAPH)?, &[("subgraph", &symbol.to_json())])?
                    .compose(Some(&name), None, &inputs)?
            }
            (Origin::Graph, Rule::Program { program, .. }) => {
                applied(&program.graph, &name, inputs)?
            }
            (Origin::Link, _) => inputs[0].clone(),
            _ => bail!("a Function cannot be part of a symbol"),
        };
        made.insert(number, outputs);
    }
    find(&made, Argument::Recorded(last))
}
