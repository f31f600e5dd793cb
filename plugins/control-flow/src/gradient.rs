//! The node that `MXSymbolGrad` makes.

use remx_sdk::prelude::*;
use remx_sdk::subgraph::Subgraph;

use crate::body::{Graphs, input_dims, name_ports, state_all};

#[derive(Params)]
struct SymbolGradient {
    /// The number of inputs, counting the symbol.
    #[param(min = 1)]
    num_args: usize,
    /// The positions of the variables whose gradients are the outputs.
    wrt: Vec<usize>,
    #[param(flatten)]
    graphs: Graphs,
}

impl SymbolGradient {
    fn body(&self) -> Result<(&Subgraph, crate::body::Body<'_>)> {
        let sources: Vec<usize> = (0..self.num_args - 1).collect();
        let body = self.graphs.body(0, "the symbol", &sources)?;
        ensure!(self.wrt.iter().all(|&index| index < sources.len()), "wrt names no variable");
        Ok((&self.graphs.0[0], body))
    }

    fn pairs(&self) -> impl Iterator<Item = [remx_sdk::Port; 2]> {
        self.wrt.iter().enumerate().map(|(output, &input)| [In(input), Out(output)])
    }
}

#[operator]
impl Operator for SymbolGradient {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        name_ports(signature, self.wrt.len())?;
        let inputs = self.graphs.0.iter().flat_map(Subgraph::inputs).take(signature.input_count());
        for (index, _) in inputs.enumerate().filter(|(_, (_, is_mutated))| *is_mutated) {
            signature.mutate(&format!("data{index}"));
        }
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let ((graph, body), mut inputs) = (self.body()?, input_dims(shapes));
        body.shapes(shapes, &mut inputs, &mut vec![None; graph.output_count()])?;
        state_all(shapes, In, inputs)?;
        self.pairs().try_for_each(|pair| shapes.same(pair))
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        self.body()?.1.types(types, false)?;
        self.pairs().try_for_each(|pair| types.same(pair))
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let ((graph, body), inputs) = (self.body()?, forward.inputs());
        let like = |value: Value, fill| Value::full(&value.shape(), value.dtype(), fill);
        // Only the outputs' shapes are used, so the host drops these calls.
        let heads: Vec<Value> = body.call(inputs).into_iter().map(|out| like(out, 1.0)).collect();
        let mut wanted = vec![false; inputs.len()];
        self.wrt.iter().for_each(|&index| wanted[index] = true);
        let gradients = graph.gradient(inputs, &heads, &wanted);
        let gradient = |&index: &usize| match gradients.get(index) {
            Some(&gradient) if gradient != Value::ZERO => gradient,
            _ => like(inputs[index], 0.0),
        };
        Ok(self.wrt.iter().map(gradient).collect())
    }
}

register!(|offers| offers.operator::<SymbolGradient>(
    Definition::new("_symbol_gradient")
        .doc("The gradient of the sum of a symbol's outputs, for some of its variables.")
        .inputs(["symbol: The symbol.", "data[]: Its variables, in the order of `list_inputs`."])
        .listed_as("symbol", "Symbol")
        .count("num_args")
        .graphs(1)
));
