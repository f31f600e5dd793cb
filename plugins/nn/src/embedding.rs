use remx_sdk::prelude::*;

#[derive(Params)]
struct Embedding {
    /// The size of the vocabulary.
    #[param(min = 1)]
    input_dim: usize,
    /// The length of each vector.
    #[param(min = 1)]
    output_dim: usize,
    /// The weight's type, unless something else decides it.
    #[param(
        default = "float32",
        type_info = "{'bfloat16', 'float16', 'float32', 'float64', 'int32', 'int64', 'int8', 'uint8'},optional, default='float32'"
    )]
    dtype: DType,
    /// Makes the gradient of `weight` row-sparse.
    #[param(default = false, name = "sparse_grad")]
    _sparse_grad: bool,
}

impl Embedding {
    /// Where an index's vector starts in the weight.
    fn start(&self, index: i64) -> usize {
        index.clamp(0, self.input_dim as i64 - 1) as usize * self.output_dim
    }
}

/// Replaces each index by that row of `weight`. An index out of range takes the nearest row.
#[operator(
    name = "Embedding",
    aliases = ["_npx_embedding", "_sparse_Embedding"],
    inputs = ["data: The indices.", "weight: One vector for each index."],
    dispatch = Out(0),
)]
impl Operator for Embedding {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.set(In(1), [self.input_dim, self.output_dim])?;
        if let Some(out) = shapes.dims(Out(0)).filter(|out| out.len() > 1) {
            shapes.set(In(0), out[..out.len() - 1].to_vec())?;
        }
        let Some(data) = shapes.dims(In(0)) else { return Ok(()) };
        shapes.set(Out(0), data.into_iter().chain([self.output_dim as i64]))
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.same([In(1), Out(0)])?;
        types.default_to(In(1), self.dtype);
        types.same([In(1), Out(0)])
    }

    fn compute<T: Bits>(&self, call: &Call) -> Result<()> {
        let (indices, weight) = (call.input_slice::<i64>(0), call.input_slice::<T>(1));
        parallel::rows(call.output_slice(0), self.output_dim, self.output_dim, |row, out| {
            out.copy_from_slice(&weight[self.start(indices[row])..][..self.output_dim]);
        });
        Ok(())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let weight_grad = g.kernel([g.output_grad(0), g.input(0)]).pop();
        Ok([Value::ZERO].into_iter().chain(weight_grad).collect())
    }

    fn backward<T: Number>(&self, call: &Call) -> Result<()> {
        let (heads, indices) = (call.input_slice::<T>(0), call.input_slice::<i64>(1));
        // Each task owns some rows of the gradient, and adds to them in the order of the indices.
        let block = self.input_dim.div_ceil(parallel::thread_count()) * self.output_dim;
        parallel::rows(call.output_slice::<T>(1), block, block + heads.len(), |task, grad| {
            grad.fill(T::zero());
            for (&index, head) in indices.iter().zip(heads.chunks(self.output_dim)) {
                let start = self.start(index).checked_sub(task * block);
                if let Some(row) = start.and_then(|start| grad.get_mut(start..)) {
                    row.iter_mut().zip(head).for_each(|(total, &g)| *total += g);
                }
            }
        });
        Ok(())
    }

    fn backward_gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(vec![g.forward().call([g.input(1), g.output_grad(1)])])
    }
}

#[cfg(test)]
mod tests {
    use remx_sdk::testing::Case;

    #[test]
    fn indices_out_of_range_are_clipped() {
        let case = Case::new("Embedding").attr("input_dim", 3).attr("output_dim", 1);
        let case = case.input(&[3], &[-5.0f32, 1.0, 1e30]).input(&[3, 1], &[7, 8, 9]);
        assert_eq!(case.run().unwrap()[0].as_slice().unwrap(), [7.0, 8.0, 9.0]);
    }
}
