//! Which values occur, and how often.

use remx_sdk::prelude::*;
use remx_tensor_spec::elements::Elements;
use remx_tensor_spec::{Kind, Lookup, Mode, sort_key};

use crate::types;
use crate::values::{along, permuted, take};

#[derive(Params)]
struct Unique {
    /// Adds a result with the position where each first occurs.
    #[param(default = false)]
    return_index: bool,
    /// Adds a result that says, for each position of the input, which of them is there.
    #[param(default = false)]
    return_inverse: bool,
    /// Adds a result that says how often each occurs.
    #[param(default = false)]
    return_counts: bool,
    /// The axis whose slices are compared. Without one the array is flattened first.
    axis: Option<i32>,
}

/// The positions of `count` rows of keys in rising order, and where each run of equal ones starts.
fn runs(keys: &[i64], count: usize) -> (Vec<usize>, Vec<usize>) {
    let width = keys.len() / count.max(1);
    let row = |position: usize| &keys[position * width..][..width];
    // The first key stands beside the position, so that most comparisons look no further.
    let mut rows = scratch::collect((0..count).map(|i| (row(i).first().copied().unwrap_or(0), i)));
    if width > 1 {
        rows.sort_unstable_by(|a, b| {
            a.0.cmp(&b.0).then_with(|| (row(a.1), a.1).cmp(&(row(b.1), b.1)))
        });
    } else {
        rows.sort_unstable();
    }
    let differ =
        |a: (i64, usize), b: (i64, usize)| a.0 != b.0 || (width > 1 && row(a.1) != row(b.1));
    let mut starts = scratch::reserve(count);
    starts.extend((0..count).filter(|&i| i == 0 || differ(rows[i - 1], rows[i])));
    (scratch::collect(rows.iter().map(|&(_, position)| position)), starts)
}

impl Unique {
    fn extras(&self) -> [bool; 3] {
        [self.return_index, self.return_inverse, self.return_counts]
    }
}

/// The distinct elements or slices, in rising order. All NaNs count as one, which comes last.
#[operator(name = "_npi_unique", reads_data)]
impl Operator for Unique {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        if let extras @ 1.. = self.extras().iter().filter(|&&wanted| wanted).count() {
            signature.set_outputs((0..=extras).map(|i| format!("output{i}")));
        }
        Ok(())
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.same([In(0), Out(0)])?;
        (1..types.output_count()).try_for_each(|i| types.set(Out(i), DType::I64))
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (data, axis) = along(forward.input(0), self.axis)?;
        let shape = data.shape();
        let rows = [axis].into_iter().chain(0..axis).chain(axis + 1..shape.len());
        let rows = permuted(data, &rows.collect::<Vec<_>>());
        let keys = match data.dtype().is_float() {
            true => scratch::collect(rows.to_vec::<f64>()?.into_iter().map(sort_key)),
            false => rows.to_vec::<i64>()?,
        };
        let (order, starts) = runs(&keys, shape[axis]);
        let ends = starts.iter().copied().skip(1).chain([order.len()]);
        let runs = starts.iter().zip(ends).map(|(&start, end)| &order[start..end]);
        let vector = |numbers: Vec<i64>| Value::from_slice(&[numbers.len()], &numbers);

        let firsts = vector(scratch::collect(runs.clone().map(|run| run[0] as i64)));
        let mut results = vec![take(data, firsts, axis)];
        results.extend(self.return_index.then_some(firsts));
        if self.return_inverse {
            let mut inverse = scratch::filled(0, order.len());
            for (number, run) in (0..).zip(runs.clone()) {
                run.iter().for_each(|&position| inverse[position] = number);
            }
            results.push(vector(inverse));
        }
        results.extend(
            self.return_counts.then(|| vector(scratch::collect(runs.map(|run| run.len() as i64)))),
        );
        Ok(results)
    }
}

#[derive(Params)]
struct Bincount {
    /// The least number of bins.
    #[param(default = 0)]
    minlength: usize,
    /// Whether `weights` is given. If not, each weight is 1.
    #[param(default = false)]
    has_weights: bool,
}

/// MXNet counts in the type of the data, even in one that cannot count past 127.
fn count_type(dtype: DType) -> DType {
    if dtype.size() < 4 { DType::I64 } else { dtype }
}

/// The type in which weights are summed.
fn weight_type(dtype: DType) -> DType {
    if dtype.is_float() { types::promoted(dtype, DType::F32) } else { DType::I64 }
}

/// For each whole number from 0 on, how often it occurs, or the sum of its weights.
#[operator(name = "_npi_bincount", inputs = ["data", "weights: One for each element."], reads_data)]
impl Operator for Bincount {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.keep_input_if("weights", self.has_weights);
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.same((0..shapes.input_count()).map(In))?;
        shapes.rank(In(0), 1)?;
        shapes.rank(Out(0), 1).map(drop)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        match types.get(In(0)) {
            Some(dtype) if dtype.is_float() => bail!("data must have an integer type, not {dtype}"),
            _ if self.has_weights => match types.get(In(1)) {
                Some(dtype) => types.set(Out(0), weight_type(dtype)),
                None => types.same([In(1), Out(0)]),
            },
            dtype => dtype.map_or(Ok(()), |dtype| types.set(Out(0), count_type(dtype))),
        }
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (data, mut bins) = (forward.input(0), self.minlength);
        if data.size() > 0 {
            let [lowest, highest] =
                ["min", "max"].map(|name| op(name).call([data]).to_vec::<i64>());
            let (lowest, highest) = (lowest?[0], highest?[0]);
            ensure!(lowest >= 0, "data cannot hold {lowest}, only numbers from 0 on");
            bins = bins.max(highest as usize + 1);
        }
        let lookup = Lookup { kind: Kind::Slices, axis: Some(0), mode: Mode::Raise };
        Ok(vec![if self.has_weights {
            let weights = forward.input(1);
            lookup.spread(weights.cast(weight_type(weights.dtype())), data, &[bins])
        } else {
            op("_count_positions").output(&[bins], count_type(data.dtype())).call([data])
        }])
    }
}

#[derive(Params)]
struct Counts;

/// How often the input holds each position of the output.
#[operator(name = "_count_positions", internal, dispatch = Out(0), zero_gradient)]
impl Operator for Counts {
    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn types(&self, _: &mut Types) -> Result<()> {
        Ok(())
    }

    fn compute<T: Number>(&self, call: &Call) -> Result<()> {
        let counts = call.output_slice::<T>(0);
        counts.fill(T::zero());
        Elements::<i64>::of(call, 0).for_each(|position| counts[position as usize] += T::one());
        Ok(())
    }
}
