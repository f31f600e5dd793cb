//! A loop that runs while a condition holds.

use remx_sdk::prelude::*;

use crate::body::{Body, Dims, Graphs, input_dims, name_ports, state_all};
use crate::steps::{Steps, stacked};

#[derive(Params)]
struct WhileLoop {
    /// The number of inputs, counting the condition and the body.
    #[param(min = 2)]
    num_args: usize,
    /// The number of the body's outputs, counting the new loop variables.
    #[param(min = 1)]
    num_outputs: usize,
    /// How many of those outputs are stacked.
    num_out_data: usize,
    /// The most steps that run, and the length of each stacked output.
    #[param(min = 1)]
    max_iterations: usize,
    /// The input that feeds each of the condition's.
    #[param(type_info = "tuple of <long>, required")]
    cond_input_locs: Vec<usize>,
    /// The input that feeds each of the body's.
    #[param(type_info = "tuple of <long>, required")]
    func_input_locs: Vec<usize>,
    /// Which of the body's inputs are the loop variables.
    #[param(type_info = "tuple of <long>, required")]
    func_var_locs: Vec<usize>,
    #[param(flatten)]
    graphs: Graphs,
}

struct Parts<'a> {
    condition: Body<'a>,
    body: Body<'a>,
    /// The node's input for each loop variable.
    variables: Vec<usize>,
}

impl WhileLoop {
    fn parts(&self) -> Result<Parts<'_>> {
        let condition = self.graphs.body(0, "the loop's condition", &self.cond_input_locs)?;
        condition.check(self.num_args - 2, 1)?;
        let body = self.graphs.body(1, "the loop's body", &self.func_input_locs)?;
        body.check(self.num_args - 2, self.num_outputs)?;
        let variable = |&location: &usize| self.func_input_locs.get(location).copied();
        let variables = self.func_var_locs.iter().map(variable).collect::<Option<Vec<_>>>();
        let count = self.num_outputs.checked_sub(self.num_out_data);
        let variables = variables.filter(|variables| Some(variables.len()) == count);
        let variables = variables.ok_or_else(|| error!("func_var_locs does not fit the body"))?;
        Ok(Parts { condition, body, variables })
    }
}

/// Whether a step gives a loop variable a known shape that it may have had before.
fn is_kept(before: &Dims, after: &Dims) -> bool {
    let Some(after) = after.as_ref().filter(|dims| !dims.contains(&UNKNOWN)) else { return false };
    let agree = |(&before, &after): (&i64, &i64)| before == after || before == UNKNOWN;
    before
        .as_ref()
        .is_none_or(|dims| dims.len() == after.len() && dims.iter().zip(after).all(agree))
}

#[operator]
impl Operator for WhileLoop {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        name_ports(signature, self.num_outputs)
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let Parts { condition, body, variables } = self.parts()?;
        let (mut inputs, mut outputs) = (input_dims(shapes), vec![None; self.num_outputs]);
        body.shapes(shapes, &mut inputs, &mut outputs)?;
        let (steps, next) = outputs.split_at_mut(self.num_out_data);
        // The variables may change shape from step to step. Then only running tells the outputs'.
        let is_steady =
            variables.iter().zip(&*next).all(|(&input, next)| is_kept(&inputs[input], next));
        if is_steady {
            variables.iter().zip(&*next).for_each(|(&input, next)| inputs[input] = next.clone());
            steps.iter_mut().for_each(|dims| *dims = stacked(self.max_iterations as i64, dims));
            state_all(shapes, Out, outputs)?;
        }
        condition.shapes(shapes, &mut inputs, &mut [None])?;
        state_all(shapes, In, inputs)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        let Parts { condition, body, variables } = self.parts()?;
        body.types(types, true)?;
        condition.types(types, false)?;
        let mut pairs = variables.into_iter().zip(self.num_out_data..);
        pairs.try_for_each(|(input, output)| types.same([In(input), Out(output)]))
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let Parts { condition, body, variables } = self.parts()?;
        let (mut inputs, mut steps) = (forward.inputs().to_vec(), Steps::new(self.num_out_data));
        for _ in 0..self.max_iterations {
            if !condition.holds(&inputs)? {
                break;
            }
            let next = steps.push(body.call(&inputs))?;
            variables.iter().zip(next).for_each(|(&input, next)| inputs[input] = next);
        }
        let last = variables.iter().map(|&input| inputs[input]);
        Ok(steps.stack(self.max_iterations, forward).into_iter().chain(last).collect())
    }
}

register!(|offers| offers.operator::<WhileLoop>(
    Definition::new("_while_loop")
        .doc("Runs a body while a condition holds. Its outputs are stacked, and padded with zeros.")
        .inputs(["cond: The condition.", "func: The body.", "data[]: What those two read."])
        .listed_as("cond", "Symbol")
        .listed_as("func", "Symbol")
        .count("num_args")
        .graphs(2)
        .reads_data()
));
