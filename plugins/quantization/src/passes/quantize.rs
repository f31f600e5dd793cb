//! Replaces float operators by quantized ones, and converts where the two kinds meet.

use std::collections::{HashMap, HashSet};

use remx_passes::{Entry, Graph, Node, NodeId};
use remx_sdk::Result;
use remx_sdk::arrays::Array;
use remx_sdk::pass::Rewrite;

use super::calibrate::observed_name;
use super::rules::{Input, Output, Plan, plans};
use super::{DEQUANTIZE, Options, OutputNames, QUANTIZE, QUANTIZE_SHIFTED, REQUANTIZE};

/// Integers, and the two numbers that say what they stand for.
type Quantized = [Entry; 3];

fn outputs(node: NodeId) -> Quantized {
    [0, 1, 2].map(|index| node.output(index))
}

/// Returns an empty array under the name of each float value that calibration must observe.
pub fn run(graph: &mut Graph, rewrite: &mut Rewrite) -> Result<()> {
    let options = Options(&rewrite.options);
    let plans = plans(graph, options)?;
    let first_new = plans.len();
    let mut rewriter = Rewriter {
        graph,
        names: OutputNames::read(options)?,
        out_type: options.choice("dtype", &["int8", "uint8", "auto"])?,
        offline: options.names("offline_params")?,
        produced: HashMap::new(),
        floats: HashMap::new(),
        converted: HashMap::new(),
    };
    for (id, plan) in rewriter.graph.ids().zip(plans) {
        match plan {
            Some(plan) => rewriter.replace(id, plan),
            None => {
                rewriter.graph[id].inputs = rewriter.all_float(rewriter.graph[id].inputs.clone())
            }
        }
    }
    rewriter.graph.outputs = rewriter.all_float(rewriter.graph.outputs.clone());

    let Rewriter { graph, names, .. } = rewriter;
    for name in graph.ids().skip(first_new).filter_map(|id| observed_name(graph, &names, id)) {
        rewrite.new_arguments.push((name, Array::from_slice::<f32>(&[0], &[])?));
    }
    Ok(())
}

/// The keys of its tables are entries of the float graph.
struct Rewriter<'a> {
    graph: &'a mut Graph,
    names: OutputNames,
    out_type: &'a str,
    /// The variables whose values the frontend has, and can quantize once.
    offline: HashSet<String>,
    produced: HashMap<Entry, Quantized>,
    floats: HashMap<Entry, Entry>,
    converted: HashMap<(Entry, Input), Quantized>,
}

impl Rewriter<'_> {
    fn replace(&mut self, id: NodeId, Plan { mut node, inputs, output, .. }: Plan) {
        let mut ranges = Vec::new();
        for (entry, kind) in self.graph[id].inputs.clone().into_iter().zip(inputs) {
            if kind == Input::Float {
                node.inputs.push(self.float(entry));
            } else {
                let [integers, range @ ..] = self.quantized(entry, kind);
                node.inputs.push(integers);
                ranges.extend(range);
            }
        }
        node.inputs.extend(ranges);
        let mut last = self.graph.add(node);
        if output == Output::Float {
            self.floats.extend(outputs(id).into_iter().zip(outputs(last)));
            return;
        }
        if output == Output::Sums {
            let node = Node::new(REQUANTIZE, format!("requantize_{}", self.graph[id].name));
            last = self
                .graph
                .add(node.with_attr("out_type", self.out_type).with_inputs(outputs(last)));
        }
        self.produced.insert(id.into(), outputs(last));
    }

    fn all_float(&mut self, entries: Vec<Entry>) -> Vec<Entry> {
        entries.into_iter().map(|entry| self.float(entry)).collect()
    }

    fn float(&mut self, entry: Entry) -> Entry {
        if let Some(&quantized) = self.produced.get(&entry)
            && !self.floats.contains_key(&entry)
        {
            let node = Node::new(DEQUANTIZE, format!("{}_dequantize", self.graph[entry.node].name));
            self.floats.insert(entry, self.graph.add(node.with_inputs(quantized)).into());
        }
        self.floats.get(&entry).copied().unwrap_or(entry)
    }

    fn quantized(&mut self, entry: Entry, kind: Input) -> Quantized {
        let produced = self.produced.get(&entry).filter(|_| kind == Input::Data);
        if let Some(&ready) = produced.or(self.converted.get(&(entry, kind))) {
            return ready;
        }
        let source = self.names.of(self.graph, entry);
        let name = format!("{source}_quantize");
        // The frontend recognizes by their names which arguments it is to quantize.
        let is_offline = kind == Input::Weight
            && self.offline.contains(&source)
            && (source.ends_with("weight") || source.ends_with("bias"));
        let converted = if is_offline {
            let variable = |suffix| Node::variable(format!("{name}{suffix}"));
            ["", "_min", "_max"].map(|suffix| self.graph.add(variable(suffix)).into())
        } else {
            let node = match kind {
                Input::Shifted => Node::new(QUANTIZE_SHIFTED, name),
                Input::Weight => Node::new(QUANTIZE, name).with_attr("out_type", "int8"),
                _ => Node::new(QUANTIZE, name).with_attr("out_type", self.out_type),
            };
            let source = &mut self.graph[entry.node];
            if kind == Input::Weight && source.is_variable() && source.attr("__dtype__").is_none() {
                // MXNet cannot infer the type of what it quantizes.
                *source = source.clone().with_attr("__dtype__", "0");
            }
            let node = node.with_inputs([self.float(entry)]);
            outputs(self.graph.add(node))
        };
        self.converted.insert((entry, kind), converted);
        converted
    }
}
