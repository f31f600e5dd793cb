//! Runs a routine on each matrix of a batch, in `f64`.

use std::sync::Mutex;

use remx_sdk::prelude::*;

/// What a call of a routine costs even on the smallest matrix, in simple operations.
const OVERHEAD: usize = 500;

/// The part of each operand that belongs to one matrix.
pub struct Item<'a, 'b> {
    /// The number of rows of the first input.
    pub rows: usize,
    pub inputs: &'a [&'b [f64]],
    pub outputs: &'a mut [&'b mut [f64]],
}

/// The first input's leading axes are the batch. A call whose outputs are all empty does nothing.
pub fn each_matrix(call: &Call, routine: &(dyn Fn(Item) -> Result<()> + Sync)) -> Result<()> {
    if (0..call.output_count()).all(|index| call.size(Out(index)) == 0) {
        return Ok(());
    }
    let [ref batch @ .., rows, _] = *call.shape(In(0)) else { bail!("A is not a matrix") };
    let count: usize = batch.iter().product();
    let inputs: Vec<&[f64]> = (0..call.input_count()).map(|i| call.input_slice(i)).collect();
    let mut outputs: Vec<&mut [f64]> =
        (0..call.output_count()).map(|i| call.output_slice(i)).collect();
    let widths: Vec<usize> = outputs.iter().map(|output| output.len() / count).collect();

    let elements: usize = inputs.iter().map(|input| input.len() / count).sum();
    let per_task = parallel::GRAIN.div_ceil(OVERHEAD + rows * elements);
    let per_task = per_task.max(count.div_ceil(8 * parallel::thread_count()));
    let tasks: Vec<_> = (0..count.div_ceil(per_task))
        .map(|_| Mutex::new(take(&mut outputs, &widths, per_task).collect::<Vec<_>>()))
        .collect();
    parallel::try_for_each(tasks.len(), |task| {
        let mut block = tasks[task].lock().expect("each task runs once");
        let (mut own_inputs, mut own_outputs) = (inputs.clone(), Vec::new());
        for index in task * per_task..count.min((task + 1) * per_task) {
            for (own, all) in own_inputs.iter_mut().zip(&inputs) {
                let width = all.len() / count;
                *own = &all[index * width..][..width];
            }
            own_outputs.clear();
            own_outputs.extend(take(&mut block, &widths, 1));
            routine(Item { rows, inputs: &own_inputs, outputs: &mut own_outputs }).map_err(
                |error| if count > 1 { error.within(format!("matrix {index}")) } else { error },
            )?;
        }
        Ok(())
    })
}

/// Splits the parts of up to `count` matrices off the front of each output.
fn take<'a>(
    outputs: &mut [&'a mut [f64]],
    widths: &[usize],
    count: usize,
) -> impl Iterator<Item = &'a mut [f64]> {
    outputs.iter_mut().zip(widths).map(move |(rest, width)| {
        let length = rest.len().min(width * count);
        rest.split_off_mut(..length).unwrap_or_default()
    })
}
