//! A choice between two bodies.

use remx_sdk::prelude::*;

use crate::body::{Body, Dims, Graphs, input_dims, name_ports, state_all};

#[derive(Params)]
struct Cond {
    /// The number of inputs, counting the condition and both branches.
    #[param(min = 3)]
    num_args: usize,
    /// The number of each branch's outputs.
    #[param(min = 1)]
    num_outputs: usize,
    /// The input that feeds each of the condition's.
    #[param(type_info = "tuple of <long>, required")]
    cond_input_locs: Vec<usize>,
    /// The input that feeds each of the first branch's.
    #[param(type_info = "tuple of <long>, required")]
    then_input_locs: Vec<usize>,
    /// The input that feeds each of the second branch's.
    #[param(type_info = "tuple of <long>, required")]
    else_input_locs: Vec<usize>,
    #[param(flatten)]
    graphs: Graphs,
}

impl Cond {
    fn bodies(&self) -> Result<[Body<'_>; 3]> {
        let body = |index, name, sources, outputs| {
            let body = self.graphs.body(index, name, sources)?;
            body.check(self.num_args - 3, outputs).map(|()| body)
        };
        Ok([
            body(0, "the condition", &self.cond_input_locs, 1)?,
            body(1, "then_branch", &self.then_input_locs, self.num_outputs)?,
            body(2, "else_branch", &self.else_input_locs, self.num_outputs)?,
        ])
    }
}

#[operator]
impl Operator for Cond {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        name_ports(signature, self.num_outputs)
    }

    /// The branches may give different shapes, so only what both give is known.
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let ([condition, first, second], mut inputs) = (self.bodies()?, input_dims(shapes));
        let [mut one, mut other] = [(); 2].map(|()| vec![None; self.num_outputs]);
        condition.shapes(shapes, &mut inputs, &mut [None])?;
        first.shapes(shapes, &mut inputs, &mut one)?;
        second.shapes(shapes, &mut inputs, &mut other)?;
        let common = |(one, other): (Dims, Dims)| one.filter(|dims| Some(dims) == other.as_ref());
        state_all(shapes, In, inputs)?;
        state_all(shapes, Out, one.into_iter().zip(other).map(common).collect())
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        let [condition, first, second] = self.bodies()?;
        first.types(types, true)?;
        second.types(types, true)?;
        condition.types(types, false)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let [condition, first, second] = self.bodies()?;
        let chosen = if condition.holds(forward.inputs())? { first } else { second };
        Ok(chosen.call(forward.inputs()))
    }
}

register!(|offers| offers.operator::<Cond>(
    Definition::new("_cond")
        .doc("Runs one branch if the condition is not zero, and the other if it is.")
        .inputs([
            "cond: The condition.",
            "then_branch: What runs if it holds.",
            "else_branch: What runs otherwise.",
            "data[]: What those three read.",
        ])
        .listed_as("cond", "Symbol")
        .listed_as("then_branch", "Symbol")
        .listed_as("else_branch", "Symbol")
        .count("num_args")
        .graphs(3)
        .reads_data()
));
