//! Samplers of integers and of orders.

use std::collections::HashSet;

use remx_random_spec::{OutputShape, output_type};
use remx_sdk::Stream;
use remx_sdk::prelude::*;
use remx_sdk::rand::Rng;
use remx_sdk::rand::seq::SliceRandom;

use crate::rules::Repeats;

#[derive(Params)]
struct RandInt(remx_random_spec::RandInt);

/// Integers from `low` up to, but without, `high`, all equally likely.
#[operator(
    name = "_random_randint",
    aliases = ["_npi_random_randint", "random_randint"],
    inputs = [],
    random,
)]
impl Operator for RandInt {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.0.placement.shape.apply(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        output_type(types, self.0.dtype, DType::I32)?;
        let is_allowed = matches!(types.get(Out(0)), Some(DType::I32 | DType::I64));
        ensure!(is_allowed, "dtype must be int32 or int64");
        Ok(())
    }

    fn compute<T: Number>(&self, call: &Call) -> Result<()> {
        let (low, high) = (self.0.low, self.0.high);
        let Ok(law) = rand_distr::Uniform::new(low, high) else {
            bail!("low, {low}, must be below high, {high}");
        };
        let fits = [low, high - 1].iter().all(|&end| T::of_i64(end).as_i64() == end);
        ensure!(fits, "low, {low}, and high, {high}, do not fit in {}", T::DTYPE);
        call.random().fill(call.output_slice(0), |stream, _| T::of_i64(stream.sample(law)));
        Ok(())
    }
}

#[derive(Params)]
struct Shuffle;

/// The data in a random order along its first axis.
#[operator(name = "_shuffle", aliases = ["_npi_shuffle", "shuffle"], random)]
impl Operator for Shuffle {
    fn compute<T: Bits>(&self, call: &Call) -> Result<()> {
        let (data, out) = (call.input_slice::<T>(0), call.output_slice::<T>(0));
        let width: usize = call.shape(In(0)).iter().skip(1).product();
        let mut order: Vec<usize> = scratch::collect(0..data.len() / width.max(1));
        order.shuffle(&mut call.random().stream(0));
        parallel::rows(out, width, width, |row, out| {
            out.copy_from_slice(&data[order[row] * width..][..width]);
        });
        Ok(())
    }
}

#[derive(Params)]
struct Multinomial {
    #[param(flatten)]
    repeats: Repeats,
    /// Also returns the logarithm of each sample's probability, which has a gradient.
    #[param(default = false)]
    get_prob: bool,
    /// The type of the samples.
    #[param(
        default = "int32",
        type_info = "{'float16', 'float32', 'float64', 'int32', 'uint8'},optional, default='int32'"
    )]
    dtype: DType,
}

/// The running sums along each row of probabilities.
pub fn cumulative<T: Float>(name: &str, data: &[T], classes: usize) -> Result<Vec<f64>> {
    let mut sums = scratch::reserve(data.len());
    for row in data.chunks(classes) {
        let mut total = 0.0;
        for probability in row.iter().map(|&x| x.as_f64()) {
            ensure!(probability >= 0.0, "{name} has the probability {probability}");
            total += probability;
            sums.push(total);
        }
        ensure!(total > 0.0 && total.is_finite(), "a row of {name} adds up to {total}");
    }
    Ok(sums)
}

/// A class, by one row of [`cumulative`].
pub fn draw_class(stream: &mut Stream, sums: &[f64]) -> i64 {
    let last = sums.len() - 1;
    let point = stream.random::<f64>() * sums[last];
    sums[..last].partition_point(|&sum| sum <= point) as i64
}

/// Class numbers drawn from each row of probabilities along the last axis, which should add up to 1.
#[operator(name = "_sample_multinomial", aliases = ["sample_multinomial"], random)]
impl Operator for Multinomial {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        if self.get_prob {
            signature.set_outputs(["output0", "output1"]);
        }
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let Some(mut dims) = shapes.dims(In(0)) else { return Ok(()) };
        let classes = dims.pop().filter(|&classes| classes != 0);
        let classes = classes.ok_or_else(|| error!("data must have at least one class"))?;
        let exact_bits = match self.dtype {
            DType::I8 => 7,
            DType::U8 | DType::BF16 => 8,
            DType::F16 => 11,
            DType::F32 => 24,
            DType::I32 => 31,
            DType::BOOL => 1,
            _ => 53,
        };
        ensure!(classes <= 1 << exact_bits, "dtype {} cannot number {classes} classes", self.dtype);
        let out = self.repeats.after(&dims)?;
        shapes.set(Out(0), if out.is_empty() { vec![1] } else { out })?;
        shapes.same((0..shapes.output_count()).map(Out))
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.set(Out(0), self.dtype)?;
        types.same((1..types.output_count()).map(Out).chain([In(0)]))
    }

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        let (data, classes) = (call.input_slice::<T>(0), class_count(call, 0));
        let (sums, count) = (cumulative("data", data, classes)?, self.repeats.count());
        let samples = call.output_slice::<i64>(0);
        call.random().fill(samples, |stream, index| {
            draw_class(stream, &sums[index / count * classes..][..classes])
        });
        if self.get_prob {
            for (index, out) in call.output_slice::<T>(1).iter_mut().enumerate() {
                *out = data[index / count * classes + samples[index] as usize].ln();
            }
        }
        Ok(())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        if !self.get_prob {
            return Ok(Vec::new());
        }
        Ok(g.kernel([g.output_grad(1), g.input(0), g.output(0)]))
    }

    fn backward<T: Float>(&self, call: &Call) -> Result<()> {
        let (heads, data) = (call.input_slice::<T>(0), call.input_slice::<T>(1));
        let (grad, classes) = (call.output_slice::<T>(0), class_count(call, 1));
        grad.fill(T::zero());
        for (index, (&class, &head)) in call.input_slice::<i64>(2).iter().zip(heads).enumerate() {
            let place = index / self.repeats.count() * classes + class as usize;
            grad[place] += head / data[place];
        }
        Ok(())
    }
}

fn class_count(call: &Call, input: usize) -> usize {
    call.shape(In(input)).last().copied().unwrap_or(1)
}

#[derive(Params)]
struct UniqueZipfian {
    /// The number of classes.
    #[param(min = 1, max = i32::MAX)]
    range_max: usize,
    #[param(flatten)]
    shape: OutputShape,
}

/// For each row, different classes drawn with a probability that falls about as `1 / (class + 1)`;
/// and how many draws each row took.
#[operator(name = "_sample_unique_zipfian", inputs = [], outputs = ["output0", "output1"], random)]
impl Operator for UniqueZipfian {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.shape.apply(shapes)?;
        let rows = shapes.rank(Out(0), 2)?[0];
        shapes.set(Out(1), [rows])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.set(Out(0), DType::I64)?;
        types.set(Out(1), DType::I64)
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let (count, classes, random) = (call.shape(Out(0))[1], self.range_max, call.random());
        ensure!(
            count <= classes,
            "range_max, {classes}, is less than the {count} samples of a row"
        );
        let (samples, tries) = (call.output_slice::<i64>(0), call.output_slice::<i64>(1));
        tries.fill(0);
        let rows = samples.chunks_mut(count.max(1)).zip(tries).enumerate();
        parallel::each(rows, |(row, (samples, tries))| {
            let (mut stream, mut seen) = (random.stream(row), HashSet::new());
            seen.try_reserve(count).unwrap_or_else(|error| Error::from(error).unwind());
            while seen.len() < count {
                let class = (classes as f64).powf(stream.random()).round() as i64 - 1;
                samples[seen.len()] = class;
                seen.insert(class);
                *tries += 1;
            }
        });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use remx_sdk::testing::Case;

    #[test]
    fn a_class_of_probability_zero_is_never_drawn() {
        let case = Case::new("_sample_multinomial").attr("shape", [500]);
        let out = case.input(&[5], &[0.0f32, 0.5, 0.0, 0.5, 0.0]).run().unwrap().remove(0);
        let count = |class| out.iter().filter(|&&x| x == class).count();
        assert_eq!(count(1.0) + count(3.0), 500);
        assert!((200..300).contains(&count(1.0)));
    }
}
