//! A quantized operator borrows the shape rule of the float operator, and sometimes its body.

use std::collections::BTreeMap;

use remx_passes::{Graph, Node};
use remx_sdk::params::{Attrs, ParamInfo};
use remx_sdk::prelude::*;
use remx_sdk::subgraph::Subgraph;

pub type AttrMap = BTreeMap<String, String>;

/// The parameters of a float operator.
pub trait FloatLayer: Params {
    const NAME: &'static str;

    /// How many inputs it has. They come first among the quantized operator's.
    fn operands(&self) -> usize;

    /// How many outputs it has.
    fn results(&self) -> usize {
        1
    }

    /// Turns the quantized operator's attributes into its own.
    fn adjust(&self, _attrs: &mut AttrMap) {}
}

pub struct Quantized<P> {
    pub params: P,
    pub attrs: AttrMap,
    pub float: Subgraph,
}

impl<P: FloatLayer> Params for Quantized<P> {
    /// The float operator refuses unknown keys.
    fn parse(attrs: &mut Attrs) -> Result<Self> {
        let mut own: AttrMap = attrs.rest().into_iter().collect();
        own.retain(|key, _| !key.starts_with("__"));
        let params = P::parse(attrs)?;
        params.adjust(&mut own);
        let float = open(P::NAME, &own, params.operands(), params.results())?;
        Ok(Self { params, attrs: own, float })
    }

    fn describe(params: &mut Vec<ParamInfo>) {
        P::describe(params);
    }
}

impl<P> Quantized<P> {
    pub fn infer_shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes_of(&self.float, shapes)
    }

    /// The float operator's first result.
    pub fn float_result(&self, inputs: impl IntoIterator<Item = Value>) -> Value {
        self.float.call(inputs)[0]
    }
}

fn open(name: &str, attrs: &AttrMap, operands: usize, results: usize) -> Result<Subgraph> {
    let mut graph = Graph::default();
    let inputs: Vec<_> =
        (0..operands).map(|index| graph.add(Node::variable(format!("input{index}")))).collect();
    let node =
        graph.add(Node { attrs: attrs.clone(), ..Node::new(name, name) }.with_inputs(inputs));
    graph.outputs = (0..results).map(|index| node.output(index)).collect();
    Subgraph::open(&graph.to_json())
}

/// The first ports have the shapes of the graph's, and the others are single numbers.
pub fn shapes_of(graph: &Subgraph, shapes: &mut Shapes) -> Result<()> {
    let (operands, results) = (graph.inputs().len(), graph.output_count());
    let mut inputs: Vec<_> = (0..operands).map(|index| shapes.dims(In(index))).collect();
    let mut outputs: Vec<_> = (0..results).map(|index| shapes.dims(Out(index))).collect();
    graph.infer_shapes(shapes, &mut inputs, &mut outputs)?;
    inputs.resize(shapes.input_count(), Some(vec![1]));
    outputs.resize(shapes.output_count(), Some(vec![1]));
    let ports = (0..inputs.len()).map(In).chain((0..outputs.len()).map(Out));
    let mut facts = ports.zip(inputs.into_iter().chain(outputs));
    facts.try_for_each(|(port, dims)| dims.map_or(Ok(()), |dims| shapes.set(port, dims)))
}

/// Starts a call with these attributes.
pub fn call_with(name: &str, attrs: &AttrMap) -> remx_sdk::OpCall {
    attrs.iter().fold(op(name), |call, (key, value)| call.attr(key, value))
}
