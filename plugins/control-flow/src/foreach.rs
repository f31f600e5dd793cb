//! A loop over the first axis of some arrays.

use remx_sdk::prelude::*;

use crate::body::{Body, Dims, Graphs, input_dims, name_ports, state_all};
use crate::steps::{Steps, stacked};

/// The node's inputs are the data, then the states, then the rest.
#[derive(Params)]
struct Foreach {
    /// The number of inputs, counting the body.
    #[param(min = 1)]
    num_args: usize,
    /// The number of the body's outputs, counting the new states.
    num_outputs: usize,
    /// How many of those outputs are stacked.
    num_out_data: usize,
    /// Which of the body's inputs are the states.
    #[param(type_info = "tuple of <long>, required")]
    in_state_locs: Vec<usize>,
    /// Which of them are the rows of the data.
    #[param(type_info = "tuple of <long>, required")]
    in_data_locs: Vec<usize>,
    /// Which of them are the same at each step.
    #[param(type_info = "tuple of <long>, required")]
    remain_locs: Vec<usize>,
    #[param(flatten)]
    graphs: Graphs,
}

/// The shape of a row. As in MXNet, that of a vector is `(1,)` even in NumPy mode.
fn row_of<T: Copy + From<u8>>(dims: &[T]) -> Vec<T> {
    if dims.len() > 1 { dims[1..].to_vec() } else { vec![1.into()] }
}

impl Foreach {
    fn body(&self) -> Result<Body<'_>> {
        let locations = [&self.in_data_locs[..], &self.in_state_locs, &self.remain_locs].concat();
        let mut sources: Vec<usize> = (0..locations.len()).collect();
        sources.sort_by_key(|&source| locations[source]);
        let is_whole = sources.iter().map(|&source| locations[source]).eq(0..self.num_args - 1);
        ensure!(is_whole, "the locations must name each of the {} inputs once", self.num_args - 1);
        ensure!(
            !self.in_data_locs.is_empty(),
            "in_data_locs is empty, so there is nothing to loop over"
        );
        let states = self.num_outputs.checked_sub(self.num_out_data);
        ensure!(
            states == Some(self.in_state_locs.len()),
            "num_outputs must count one output for each state"
        );
        let body = self.graphs.body(0, "the loop's body", &sources)?;
        body.check(sources.len(), self.num_outputs).map(|()| body)
    }

    /// The input and the output of each state.
    fn states(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        (self.in_data_locs.len()..).zip(self.num_out_data..self.num_outputs)
    }
}

#[operator]
impl Operator for Foreach {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        name_ports(signature, self.num_outputs)
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let (body, data) = (self.body()?, 0..self.in_data_locs.len());
        let lengths = data.clone().map(In).chain((0..self.num_out_data).map(Out));
        let length = shapes.same_dim(lengths.map(|port| (port, 0)))?;
        self.states().try_for_each(|(input, output)| shapes.same([In(input), Out(output)]))?;
        let whole = input_dims(shapes);
        let mut inputs = whole.clone();
        inputs[data.clone()].iter_mut().flatten().for_each(|dims| *dims = row_of(dims));
        let step = |index: usize| {
            Some(shapes.dims(Out(index))?[usize::from(index < self.num_out_data)..].to_vec())
        };
        let mut outputs: Vec<Dims> = (0..self.num_outputs).map(step).collect();
        body.shapes(shapes, &mut inputs, &mut outputs)?;
        for index in data {
            // Rows of shape (1,) may come from a vector or from a matrix.
            let is_open = whole[index]
                .as_ref()
                .map_or(inputs[index] == Some(vec![1]), |dims| dims.len() == 1);
            inputs[index] = stacked(length, &inputs[index]).filter(|_| !is_open);
        }
        outputs[..self.num_out_data].iter_mut().for_each(|dims| *dims = stacked(length, dims));
        state_all(shapes, In, inputs)?;
        state_all(shapes, Out, outputs)?;
        self.states().try_for_each(|(input, output)| shapes.same([In(input), Out(output)]))
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        self.body()?.types(types, true)?;
        self.states().try_for_each(|(input, output)| types.same([In(input), Out(output)]))
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (body, mut inputs) = (self.body()?, forward.inputs().to_vec());
        let length = inputs[0].shape()[0];
        // One split has one gradient, where a slice for each row would make the whole array each time.
        let split = |&data: &Value| match length {
            0 => Vec::new(),
            _ => {
                let rows = op("SliceChannel").attr("axis", 0).attr("num_outputs", length);
                rows.attr("squeeze_axis", data.shape().len() > 1).call_all([data])
            }
        };
        let rows: Vec<Vec<Value>> = inputs[..self.in_data_locs.len()].iter().map(split).collect();
        let mut steps = Steps::new(self.num_out_data);
        for step in 0..length {
            inputs.iter_mut().zip(&rows).for_each(|(input, rows)| *input = rows[step]);
            for ((input, _), state) in self.states().zip(steps.push(body.call(&inputs))?) {
                let (was, now) = (inputs[input].spec(), state.spec());
                ensure!(was == now, "step {step} changes a state from {was} to {now}");
                inputs[input] = state;
            }
        }
        let states = self.states().map(|(input, _)| inputs[input]);
        Ok(steps.stack(length, forward).into_iter().chain(states).collect())
    }
}

register!(|offers| offers.operator::<Foreach>(
    Definition::new("_foreach")
        .doc(
            "Runs a body on each row of the data, carries its states along, and stacks its outputs."
        )
        .inputs([
            "fn: The body.",
            "data[]: The data, the first states, and what else the body reads."
        ])
        .listed_as("fn", "Symbol")
        .count("num_args")
        .graphs(1)
        .reads_data()
));
