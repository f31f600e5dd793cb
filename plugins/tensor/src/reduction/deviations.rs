//! The sum of squared deviations from the mean, in one pass and without a copy.

use remx_sdk::prelude::*;

use super::axes::Axes;
use super::fold::fold;

/// The sums of the distances from one of the elements, which keep a large mean from cancelling.
#[derive(Clone, Copy, Default)]
struct Moments {
    count: f64,
    origin: f64,
    sum: f64,
    squares: f64,
}

impl Moments {
    #[inline]
    fn merge(self, other: Self) -> Self {
        let origin = if self.count == 0.0 { other.origin } else { self.origin };
        let shift = other.origin - origin;
        let moved = other.sum + other.count * shift;
        Self {
            count: self.count + other.count,
            origin,
            sum: self.sum + moved,
            squares: self.squares + other.squares + shift * (other.sum + moved),
        }
    }
}

#[derive(Params)]
struct Deviations(Axes);

impl Deviations {
    fn mean(&self, data: Value, dtype: DType) -> Result<Value> {
        let mean = op("_mean_as").attr("axis", &self.0.axis).attr("keepdims", true);
        Ok(mean.output(&self.0.kept_shape(&data.shape())?, dtype).call([data]))
    }
}

/// The sum of `(x - mean)^2` along the axes, which are kept, in the type that the caller states.
#[operator(name = "_squared_deviations", internal)]
impl Operator for Deviations {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.0.shapes(shapes)
    }

    fn types(&self, _: &mut Types) -> Result<()> {
        Ok(())
    }

    fn compute(&self, call: &Call) -> Result<()> {
        fold(
            (call, &self.0.reduced(call.shape(In(0)).len())?),
            Moments::default(),
            |origin: f64| Moments { count: 1.0, origin, sum: 0.0, squares: 0.0 },
            Moments::merge,
            |total| total.squares - total.sum * total.sum / total.count.max(1.0),
        );
        Ok(())
    }

    fn lower(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (data, out) = (forward.input(0), forward.output_spec(0)?);
        let squares = map([self.mean(data, out.dtype())?, data], |[mean, x]| (x - mean).square());
        Ok(vec![squares.sum_to(out.shape())])
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let (data, head) = (g.input(0), g.output_grad(0));
        let operands = [data, self.mean(data, head.dtype())?, head];
        Ok(vec![map(operands, |[x, mean, head]| head.mul_no_nan((x - mean) * 2))])
    }
}
