//! Samplers of integers and of orders.

use std::cmp::Ordering;
use std::collections::HashSet;

use remx_random_spec::{OutputShape, output_type};
use remx_sdk::Twister;
use remx_sdk::prelude::*;
use remx_sdk::rand::Rng;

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
        ensure!(low < high, "low, {low}, must be below high, {high}");
        let fits = [low, high - 1].iter().all(|&end| T::of_i64(end).as_i64() == end);
        ensure!(fits, "low, {low}, and high, {high}, do not fit in {}", T::DTYPE);
        call.draw_in_parts(call.output_slice(0), 40, |twister, _, out| {
            out.fill_with(|| {
                T::of_i64(low.wrapping_add_unsigned(below(twister, high.abs_diff(low))))
            });
        })
    }
}

/// MXNet takes the remainder of 63 random bits. The last, incomplete round of remainders would
/// favour the small ones, so that is drawn again.
fn below(twister: &mut Twister, bound: u64) -> u64 {
    const VALUES: u64 = 1 << 63;
    if bound > VALUES {
        return twister.random_range(0..bound);
    }
    loop {
        let bits = ((u64::from(twister.word()) << 31) + u64::from(twister.word())) % VALUES;
        let remainder = bits % bound;
        if bits - remainder <= VALUES - bound {
            return remainder;
        }
    }
}

#[derive(Params)]
struct Shuffle;

/// The data in a random order along its first axis.
#[operator(name = "_shuffle", aliases = ["_npi_shuffle", "shuffle"], random)]
impl Operator for Shuffle {
    fn compute<T: Bits>(&self, call: &Call) -> Result<()> {
        let (data, out) = (call.input_slice::<T>(0), call.output_slice::<T>(0));
        // MXNet goes through a vector from the front, and through rows from the back.
        if call.shape(In(0)).len() == 1 {
            out.copy_from_slice(data);
            return call.draw_serially(|twister| twister.shuffle(out));
        }
        let width: usize = call.shape(In(0)).iter().skip(1).product();
        let mut order: Vec<usize> = scratch::collect(0..data.len() / width.max(1));
        call.draw_serially(|twister| {
            (1..order.len()).rev().for_each(|row| order.swap(row, twister.below(row + 1)));
        })?;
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

/// Fills `sums` with the running sums of a row of probabilities.
pub fn accumulate<T: Float>(name: &str, row: &[T], sums: &mut [f64]) -> Result<()> {
    let mut total = 0.0;
    for (sum, probability) in sums.iter_mut().zip(row.iter().map(|&x| x.as_f64())) {
        if probability.partial_cmp(&0.0).is_none_or(Ordering::is_lt) {
            return Err(not_a_probability(name, probability));
        }
        total += probability;
        *sum = total;
    }
    let total = sums.last().copied().unwrap_or(0.0);
    ensure!(total > 0.0 && total.is_finite(), "a row of {name} adds up to {total}");
    Ok(())
}

/// Apart, so that the loop keeps its numbers in registers.
#[cold]
fn not_a_probability(name: &str, value: f64) -> Error {
    error!("{name} has the probability {value}")
}

/// The class that a uniform number selects, by the sums of [`accumulate`].
pub fn class_at(unit: f32, sums: &[f64]) -> i64 {
    let total = sums[sums.len() - 1];
    // MXNet takes the total to be 1. Where it nearly is, so do we, and round the sums as it does.
    let scale = if (total - 1.0).abs() < 1e-4 { 1.0 } else { total };
    let share = |sum: f64| (sum / scale) as f32;
    let point = unit.clamp(f32::MIN_POSITIVE, share(total));
    sums.partition_point(|&sum| share(sum) < point) as i64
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
        let count = self.repeats.count();
        // Each holds a word of the twister, and then its class.
        let mut samples = scratch::filled(0, call.size(Out(0)));
        call.draw_serially(|twister| twister.map_words(&mut samples, i64::from))?;
        let cost = classes + 20 * count;
        let rows = parallel::GRAIN.div_ceil(cost);
        parallel::try_rows(&mut samples, rows * count, rows * cost, |task, samples| {
            let mut sums = scratch::filled(0.0, classes);
            let data = data[task * rows * classes..].chunks(classes);
            for (samples, row) in samples.chunks_mut(count).zip(data) {
                accumulate("data", row, &mut sums)?;
                samples
                    .iter_mut()
                    .for_each(|it| *it = class_at(Twister::unit_of(*it as u32), &sums));
            }
            Ok(())
        })?;
        call.output_slice(0).copy_from_slice(&samples);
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
        let (count, classes) = (call.shape(Out(0))[1], self.range_max);
        ensure!(
            count <= classes,
            "range_max, {classes}, is less than the {count} samples of a row"
        );
        let (samples, tries) = (call.output_slice::<i64>(0), call.output_slice::<i64>(1));
        tries.fill(0);
        let mut rows: Vec<_> = scratch::collect(samples.chunks_mut(count.max(1)).zip(tries));
        let ln_classes = (classes as f64).ln();
        call.draw_in_at_most(rows.len(), &mut rows, 100 * count, |twister, _, rows| {
            let mut seen = HashSet::new();
            seen.try_reserve(count).unwrap_or_else(|error| Error::from(error).unwind());
            for (samples, tries) in rows {
                seen.clear();
                while seen.len() < count {
                    let class = (twister.unit::<f64>() * ln_classes).exp().round() as i64 - 1;
                    samples[seen.len()] = class;
                    seen.insert(class);
                    **tries += 1;
                }
            }
        })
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
