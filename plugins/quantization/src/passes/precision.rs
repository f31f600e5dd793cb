//! Mixed precision, first step: casts the inputs of every listed operator.
//!
//! The types between the operators are not known until the host has inferred them for the result.
//! [`settle`](super::settle) then drops the casts that do nothing.

use std::collections::{HashMap, HashSet};

use remx_passes::{Entry, Graph, Node, NodeId};
use remx_sdk::pass::Rewrite;
use remx_sdk::{DType, Result};

use super::Options;
use crate::fused::attr;

pub const CAST: &str = "amp_cast";
pub const MULTICAST: &str = "amp_multicast";
/// Marks the casts that the second step may drop.
pub const TENTATIVE: &str = "__tentative__";
pub const DECLARED_TYPE: &str = "__dtype__";

/// What an operator needs of an input.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    Nothing,
    /// Variables are taken to be float32 already.
    Single,
    /// As `Single`, but variables are cast too.
    AlwaysSingle,
    Half,
    /// The same type as the other inputs.
    Widest,
}

struct Lists {
    half: HashSet<String>,
    single: HashSet<String>,
    widest: HashSet<String>,
    excluded: HashSet<String>,
    /// An operator, a parameter, and the values with which it needs float32.
    conditional: Vec<(String, String, Vec<String>)>,
}

impl Lists {
    fn needs(&self, graph: &Graph, node: &Node) -> Vec<Need> {
        let is_met = |(op, key, values): &(String, String, Vec<String>)| {
            *op == node.op && node.attrs.get(key).is_some_and(|value| values.contains(value))
        };
        let need = match &node.op {
            op if self.single.contains(op) || self.excluded.contains(&node.name) => Need::Single,
            op if self.half.contains(op) => Need::Half,
            op if self.widest.contains(op) => Need::Widest,
            // The frontend lists these for float16, but not at all for bfloat16.
            op if op.starts_with("_contrib_interleaved_matmul") => Need::Widest,
            _ if self.conditional.iter().any(is_met) => Need::AlwaysSingle,
            _ => Need::Nothing,
        };
        // A batch norm has float32 parameters whatever its data is.
        let is_fixed = |index: usize, input: &Entry| {
            graph[input.node].is_state || index > 0 && node.op.contains("BatchNorm")
        };
        let of_input = |(index, input)| match need {
            Need::Half | Need::AlwaysSingle if is_fixed(index, input) => Need::Nothing,
            need => need,
        };
        node.inputs.iter().enumerate().map(of_input).collect()
    }
}

/// One cast for each entry and type.
#[derive(Default)]
pub struct Casts(pub HashMap<(Entry, i32), Entry>);

impl Casts {
    pub fn of(&mut self, graph: &mut Graph, entry: Entry, dtype: DType) -> Entry {
        *self.0.entry((entry, dtype.0)).or_insert_with(|| {
            let source = &graph[entry.node];
            let port =
                if source.is_variable() { String::new() } else { format!("_{}", entry.output) };
            let node = Node::new(CAST, format!("{}{port}_{CAST}_{dtype}", source.name));
            graph.add(node.with_attr("dtype", dtype).with_inputs([entry])).into()
        })
    }
}

pub fn run(graph: &mut Graph, rewrite: &mut Rewrite) -> Result<()> {
    let options = Options(&rewrite.options);
    let is_bfloat16 = options.choice("target_dtype", &["float16", "bfloat16"])? == "bfloat16";
    let half = if is_bfloat16 { DType::BF16 } else { DType::F16 };
    let lists = Lists {
        half: options.names("target_dtype_ops")?,
        single: options.names("fp32_ops")?,
        widest: options.names("widest_dtype_ops")?,
        excluded: options.names("excluded_nodes")?,
        conditional: options.json("conditional_fp32_ops", serde_json::from_value)?,
    };
    let needs: Vec<_> = graph.nodes().iter().map(|node| lists.needs(graph, node)).collect();
    let stores_half = options.choice("cast_optional_params", &["false", "true"])? == "true";
    let halved = declare(graph, &needs, &options.names("params")?, stores_half.then_some(half));

    let (mut casts, first_new) = (Casts::default(), needs.len());
    for (id, needs) in graph.ids().zip(needs) {
        if needs.contains(&Need::Widest) {
            cast_to_widest(graph, id);
        }
        for (index, need) in needs.into_iter().enumerate() {
            let input = graph[id].inputs[index];
            graph[id].inputs[index] = match need {
                Need::Half if !halved.contains(&input.node) => casts.of(graph, input, half),
                Need::Single if graph[input.node].is_variable() => input,
                Need::Single | Need::AlwaysSingle => casts.of(graph, input, DType::F32),
                _ => input,
            };
        }
    }
    for index in 0..graph.outputs.len() {
        graph.outputs[index] = casts.of(graph, graph.outputs[index], DType::F32);
    }
    // Those of variables stay, so that the graph takes them in any float type.
    for id in graph.ids().skip(first_new) {
        if graph[id].inputs.iter().all(|input| !graph[input.node].is_variable()) {
            graph[id].attrs.insert(TENTATIVE.into(), "True".into());
        }
    }
    Ok(())
}

fn cast_to_widest(graph: &mut Graph, id: NodeId) {
    let count = graph[id].inputs.len();
    let node = Node::new(MULTICAST, format!("{}_{MULTICAST}", graph[id].name));
    let cast =
        graph.add(node.with_attr("num_outputs", count).with_inputs(graph[id].inputs.clone()));
    graph[id].inputs = (0..count).map(|index| cast.output(index)).collect();
}

/// States the type of each float32 parameter, or leaves it to the operator that reads it.
/// Returns those that become `stored`: the ones that only half-precision operators read.
fn declare(
    graph: &mut Graph,
    needs: &[Vec<Need>],
    params: &HashSet<String>,
    stored: Option<DType>,
) -> HashSet<NodeId> {
    let mut uses = vec![Vec::new(); needs.len()];
    for (node, needs) in graph.nodes().iter().zip(needs) {
        for (index, (input, &need)) in node.inputs.iter().zip(needs).enumerate() {
            uses[input.node.0].push((index, need));
        }
    }
    let mut halved = HashSet::new();
    for id in graph.variables() {
        let (node, uses) = (&mut graph[id], &uses[id.0]);
        let has_other_type = attr(node, DECLARED_TYPE).is_some_and(|code: i32| code > DType::F32.0);
        if !params.contains(&node.name) || has_other_type {
            continue;
        }
        // Such as the slopes of a PReLU, which must have the type of its data.
        let follows_data = uses.iter().any(|&(index, need)| index > 0 && need == Need::Nothing)
            && uses.iter().all(|&(_, need)| need != Need::Single);
        let dtype = match stored {
            Some(half) if uses.iter().all(|&(_, need)| need == Need::Half) => {
                halved.insert(id);
                half
            }
            _ if follows_data => DType::UNKNOWN,
            _ => DType::F32,
        };
        node.attrs.insert(DECLARED_TYPE.into(), dtype.0.to_string());
    }
    halved
}
