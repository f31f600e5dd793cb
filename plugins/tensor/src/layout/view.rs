//! The kernel and the gradient of every operator whose result is a [`Strided`] of its input.

use remx_sdk::prelude::*;
use remx_tensor_spec::Strided;

use super::copy::{fill, gather, scatter};
use crate::dtypes::like_first_input;

pub trait View: Send + Sync + 'static {
    /// Whether it is the operator that the others lower to.
    const IS_GENERAL: bool = false;

    fn shapes(&self, shapes: &mut Shapes) -> Result<()>;

    /// The elements of the first input that make up the output, for shapes that passed the rule.
    fn view(&self, data: &[usize], out: &[usize]) -> Result<Strided>;
}

#[derive(Params)]
pub struct Viewed<V: Params>(V);

#[operator]
impl<V: View + Params> Operator for Viewed<V> {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.0.shapes(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        like_first_input(types)
    }

    fn compute<T: Bits>(&self, call: &Call) -> Result<()> {
        let view = self.0.view(call.shape(In(0)), call.shape(Out(0)))?;
        gather::<T>(call.input_slice(0), &view, call.output_slice(0));
        Ok(())
    }

    fn lower(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (data, shape) = (forward.input(0), forward.output_spec(0)?.shape());
        let view = (!V::IS_GENERAL).then(|| self.0.view(&data.shape(), shape)).transpose()?;
        Ok(view.iter().map(|view| view.select(data, shape)).collect())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let (head, shape) = (g.output_grad(0), g.input(0).shape());
        Ok(vec![self.0.view(&shape, &head.shape())?.spread(head, &shape)])
    }
}

impl View for Strided {
    const IS_GENERAL: bool = true;

    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn view(&self, _: &[usize], _: &[usize]) -> Result<Strided> {
        Ok(self.clone())
    }
}

define! {
    /// The selected elements, in the shape that the caller states.
    "_strided" = Viewed<Strided>, internal();
}

#[derive(Params)]
struct Spread(Strided);

/// Zeros, with the input in the selected places, which are distinct.
#[operator(name = "_spread", internal)]
impl Operator for Spread {
    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn compute<T: Bits>(&self, call: &Call) -> Result<()> {
        let out = call.output_slice::<T>(0);
        if self.0.size() < out.len() {
            fill(out, T::default());
        }
        scatter(call.input_slice(0), out, &self.0);
        Ok(())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(vec![self.0.select(g.output_grad(0), &g.input(0).shape())])
    }
}
