use remx_sdk::prelude::*;

#[derive(Params)]
struct CountSketch {
    /// The length of a sketch.
    #[param(min = 1)]
    out_dim: usize,
    /// Has no effect.
    #[param(default = 32, name = "processing_batch_size")]
    _processing_batch_size: i32,
}

/// Shortens the last axis by hashing: each `data[..., i] * s[i]` is added to `out[..., h[i]]`.
///
/// Only the data has a gradient.
#[operator(
    name = "_contrib_count_sketch",
    inputs = [
        "data: The vectors.",
        "h: Each element's place in the sketch, as (1, length).",
        "s: Each element's sign, as (1, length).",
    ],
)]
impl Operator for CountSketch {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let Some(data) = shapes.dims(In(0)) else { return Ok(()) };
        let (&length, leading) = data.split_last().ok_or_else(|| error!("data needs an axis"))?;
        shapes.set(In(1), [1, length])?;
        shapes.set(In(2), [1, length])?;
        shapes.set(Out(0), [leading, &[self.out_dim.try_into()?]].concat())
    }

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        let check = |&place: &f64| {
            let is_valid = (0.0..self.out_dim as f64).contains(&place);
            ensure!(is_valid, "h has {place}, but out_dim is {}", self.out_dim);
            Ok(place as usize)
        };
        let places: Vec<usize> = scratch::try_collect(call.input_slice(1).iter().map(check))?;
        let (data, signs) = (call.input_slice::<T>(0), call.input_slice::<T>(2));
        parallel::rows(call.output_slice(0), self.out_dim, places.len(), |row, out| {
            out.fill(T::zero());
            for ((&place, &sign), &x) in places.iter().zip(signs).zip(&data[row * places.len()..]) {
                out[place] += x * sign;
            }
        });
        Ok(())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let [places, signs] = [1, 2].map(|i| g.input(i).reshape(&[g.input(i).size()]));
        Ok(vec![op("take").attr("axis", -1).call([g.output_grad(0), places]) * signs])
    }
}
