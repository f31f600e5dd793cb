use ndarray::{ArrayView2, ArrayViewMut2};
use remx_sdk::gemm::gemm;
use remx_sdk::prelude::*;

#[derive(Params)]
struct FullyConnected(remx_nn_spec::FullyConnected);

impl FullyConnected {
    /// The axes of the data that stay, and those that are transformed.
    fn split<'a, D>(&self, dims: &'a [D]) -> (&'a [D], &'a [D]) {
        dims.split_at(if self.0.flatten { 1 } else { dims.len() - 1 })
    }
}

/// A linear layer: `data * transpose(weight) + bias`.
#[operator(
    name = "FullyConnected",
    aliases = ["_npx_fully_connected", "_sparse_FullyConnected"],
    inputs = ["data: The examples.", "weight: One row for each output.", "bias: One number for each output."],
)]
impl Operator for FullyConnected {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.keep_input_if("bias", !self.0.no_bias);
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        // As in MXNet, nothing is said of the weights before the rank of the data is known.
        let Some(data) = shapes.dims(In(0)) else { return Ok(()) };
        let hidden = self.0.num_hidden as i64;
        shapes.set(In(1), [hidden, UNKNOWN])?;
        if !self.0.no_bias {
            // A row-sparse bias is a column.
            let is_column = shapes.dims(In(2)).is_some_and(|dims| dims.len() == 2);
            shapes.set(In(2), if is_column { vec![hidden, 1] } else { vec![hidden] })?;
        }

        ensure!(!data.is_empty(), "data must have at least one dimension");
        let (batch, features) = self.split(&data);
        if !features.contains(&UNKNOWN) {
            shapes.set(In(1), [hidden, features.iter().product()])?;
        }
        shapes.set(Out(0), [batch, &[hidden]].concat())?;
        (0..batch.len())
            .try_for_each(|axis| shapes.same_dim([(In(0), axis), (Out(0), axis)]).map(drop))
    }

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        let weight: ArrayView2<T> = call.input(1).into_dimensionality()?;
        let rows = call.size(Out(0)) / weight.nrows();
        let data = ArrayView2::from_shape((rows, weight.ncols()), call.input_slice(0))?;
        let mut out = ArrayViewMut2::from_shape((rows, weight.nrows()), call.output_slice(0))?;
        if self.0.no_bias {
            return gemm(T::one(), data, weight.t(), T::zero(), out);
        }
        out.assign(&ndarray::aview1(call.input_slice::<T>(2)));
        gemm(T::one(), data, weight.t(), T::one(), out)
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let (data, weight, hidden) = (g.input(0), g.input(1), self.0.num_hidden);
        let rows = g.output_grad(0).size() / hidden;
        let head = g.output_grad(0).reshape(&[rows, hidden]);
        let examples = data.reshape(&[rows, weight.size() / hidden]);
        let mut gradients = vec![
            op("dot").call([head, weight]).reshape(&data.shape()),
            op("dot").attr("transpose_a", true).call([head, examples]),
        ];
        gradients
            .extend((!self.0.no_bias).then(|| head.sum_to(&[hidden]).reshape(&g.input(2).shape())));
        Ok(gradients)
    }
}

#[cfg(test)]
mod tests {
    use remx_sdk::testing::Case;

    #[test]
    fn multiplies_by_the_transposed_weight_and_adds_the_bias() {
        let case =
            Case::new("FullyConnected").attr("num_hidden", 2).input(&[1, 3], &[1.0f32, 2.0, 3.0]);
        let case =
            case.input(&[2, 3], &[1.0f32, 0.0, 0.0, 1.0, 1.0, 1.0]).input(&[2], &[10.0f32, 20.0]);
        assert_eq!(case.run().unwrap()[0], remx_sdk::ndarray::array![[11.0, 26.0]].into_dyn());
    }
}
