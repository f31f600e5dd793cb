//! The symbols inside a node, and how their variables connect to the node's inputs.

use remx_sdk::params::{Attrs, ParamInfo};
use remx_sdk::prelude::*;
use remx_sdk::subgraph::{SUBGRAPHS, Subgraph};

/// A shape as far as it is known. None is an unknown rank.
pub type Dims = Option<Vec<i64>>;

/// A node's subgraphs. It has none until it is composed.
pub struct Graphs(pub Vec<Subgraph>);

impl Params for Graphs {
    fn parse(attrs: &mut Attrs) -> Result<Self> {
        let graphs = remx_passes::subgraphs(&attrs.parse::<String>(SUBGRAPHS, Some("[]"))?)?;
        graphs.iter().map(|graph| Subgraph::open(&graph.to_json())).collect::<Result<_>>().map(Self)
    }

    fn describe(_: &mut Vec<ParamInfo>) {}
}

impl Graphs {
    /// Subgraph number `index`, whose variable `i` is fed by the node's input `sources[i]`.
    pub fn body(&self, index: usize, name: &'static str, sources: &[usize]) -> Result<Body<'_>> {
        let graph = self.0.get(index);
        let graph = graph.ok_or_else(|| error!("it lacks {name}, which only a symbol can have"))?;
        let (has, given) = (graph.inputs().len(), sources.len());
        ensure!(has == given, "{name} has {has} inputs, but {given} are located");
        Ok(Body { graph, name, sources: sources.to_vec() })
    }
}

pub struct Body<'a> {
    graph: &'a Subgraph,
    name: &'static str,
    sources: Vec<usize>,
}

impl Body<'_> {
    /// Refuses locations and counts that do not fit the node.
    pub fn check(&self, input_count: usize, output_count: usize) -> Result<()> {
        let (name, has) = (self.name, self.graph.output_count());
        if let Some(source) = self.sources.iter().find(|&&source| source >= input_count) {
            bail!("{name} reads input {source}, but there are {input_count}");
        }
        ensure!(has == output_count, "{name} has {has} outputs, but must have {output_count}");
        Ok(())
    }

    fn gather<T: Clone>(&self, inputs: &[T]) -> Vec<T> {
        self.sources.iter().map(|&source| inputs[source].clone()).collect()
    }

    fn scatter<T>(&self, own: Vec<T>, inputs: &mut [T]) {
        self.sources.iter().zip(own).for_each(|(&source, fact)| inputs[source] = fact);
    }

    /// Adds what follows from the body to the node's `inputs` and to the body's `outputs`.
    pub fn shapes(&self, node: &Shapes, inputs: &mut [Dims], outputs: &mut [Dims]) -> Result<()> {
        let mut own = self.gather(inputs);
        self.graph
            .infer_shapes(node, &mut own, outputs)
            .map_err(|error| error.within(self.name))?;
        self.scatter(own, inputs);
        Ok(())
    }

    /// `has_outputs` says whether the body's outputs have the types of the node's.
    pub fn types(&self, node: &mut Types, has_outputs: bool) -> Result<()> {
        let known = |port| node.get(port).unwrap_or(DType::UNKNOWN);
        let mut inputs: Vec<DType> = self.sources.iter().map(|&source| known(In(source))).collect();
        let output = |index| if has_outputs { known(Out(index)) } else { DType::UNKNOWN };
        let mut outputs: Vec<DType> = (0..self.graph.output_count()).map(output).collect();
        let inferred = self.graph.infer_types(node, &mut inputs, &mut outputs);
        inferred.map_err(|error| error.within(self.name))?;
        let inputs = self.sources.iter().map(|&source| In(source)).zip(inputs);
        let outputs = (0..).map(Out).zip(outputs).filter(|_| has_outputs);
        let mut found = inputs.chain(outputs).filter(|(_, dtype)| dtype.is_known());
        found.try_for_each(|(port, dtype)| node.set(port, dtype))
    }

    pub fn call(&self, inputs: &[Value]) -> Vec<Value> {
        self.graph.call(self.gather(inputs))
    }

    /// Runs a condition.
    pub fn holds(&self, inputs: &[Value]) -> Result<bool> {
        let result = self.call(inputs)[0];
        let (name, shape) = (self.name, result.shape());
        ensure!(result.size() == 1, "{name} must give one element, not shape {}", Tuple(&shape));
        Ok(result.to_vec::<f64>()?[0] != 0.0)
    }
}

/// Names the ports as MXNet does. None is mutated: a state inside a body is a plain argument.
pub fn name_ports(signature: &mut Signature, output_count: usize) -> Result<()> {
    ensure!(output_count <= 1 << 20, "num_outputs cannot be {output_count}");
    signature.set_inputs((0..signature.input_count()).map(|index| format!("data{index}")));
    let suffix = |index: usize| if output_count == 1 { String::new() } else { index.to_string() };
    signature.set_outputs((0..output_count).map(|index| format!("output{}", suffix(index))));
    Ok(())
}

pub fn input_dims(shapes: &Shapes) -> Vec<Dims> {
    (0..shapes.input_count()).map(|index| shapes.dims(In(index))).collect()
}

/// States each shape whose rank is known.
pub fn state_all(
    shapes: &mut Shapes,
    port: fn(usize) -> remx_sdk::Port,
    dims: Vec<Dims>,
) -> Result<()> {
    let mut ranked = dims.into_iter().enumerate().filter_map(|(index, dims)| Some((index, dims?)));
    ranked.try_for_each(|(index, dims)| shapes.set(port(index), dims))
}
