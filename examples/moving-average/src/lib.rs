use remx_sdk::prelude::*;

plugin!();

#[derive(Params)]
struct MovingAverage {
    /// How many neighbours are averaged.
    #[param(default = 2, min = 1)]
    window: usize,
}

/// The mean of each run of `window` elements of a vector.
#[operator(name = "moving_average")]
impl Operator for MovingAverage {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let Ok(length) = usize::try_from(shapes.rank(In(0), 1)?[0]) else { return Ok(()) };
        ensure!(length >= self.window, "{length} elements do not fill the window");
        shapes.set(Out(0), [length - self.window + 1])
    }

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        let windows = call.input_slice::<T>(0).windows(self.window);
        for (mean, window) in call.output_slice::<T>(0).iter_mut().zip(windows) {
            *mean = window.iter().copied().sum::<T>() / T::of(self.window as f64);
        }
        Ok(())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let edge = Value::full(&[self.window - 1], g.input(0).dtype(), 0.0);
        let padded = op("Concat").attr("dim", 0).call([edge, g.output_grad(0), edge]);
        Ok(vec![op("moving_average").attr("window", self.window).call([padded])])
    }
}
