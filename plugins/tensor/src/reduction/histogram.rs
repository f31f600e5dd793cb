//! `_histogram`.

use remx_sdk::prelude::*;
use remx_tensor_spec::elements::Elements;

use crate::dims::sum;

#[derive(Params)]
struct Histogram {
    /// The number of bins of equal width, in place of `bins`.
    #[param(min = 1)]
    bin_cnt: Option<i32>,
    /// With `bin_cnt`, the lowest and the highest edge.
    #[param(type_info = ", optional, default=None")]
    range: Option<Vec<f64>>,
}

impl Histogram {
    fn even_edges(&self) -> Result<Option<Vec<f64>>> {
        let (Some(count), Some(&[low, high])) = (self.bin_cnt, self.range.as_deref()) else {
            return Ok(None);
        };
        let is_range = low <= high && (high - low).is_finite();
        ensure!(is_range, "range ({low}, {high}) must be finite and cannot decrease");
        let (low, high) = if low == high { (low - 0.5, high + 0.5) } else { (low, high) };
        let edge = |i| low + (high - low) * f64::from(i) / f64::from(count);
        Ok(Some(scratch::collect((0..count).map(edge).chain([high]))))
    }
}

/// Counts the elements in each bin, and returns the counts and the edges. A bin includes its lower
/// edge, and the last one its upper edge too.
#[operator(
    name = "_histogram",
    aliases = ["_npi_histogram"],
    inputs = ["data", "bins: The edges, in increasing order."],
    outputs = ["output0", "output1"],
)]
impl Operator for Histogram {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        let are_paired = self.range.as_ref().map(Vec::len) == self.bin_cnt.map(|_| 2);
        ensure!(are_paired, "bin_cnt and a range of two numbers must be given together");
        signature.keep_input_if("bins", self.bin_cnt.is_none());
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let count = match self.bin_cnt {
            Some(count) => count.into(),
            None => {
                let edges = shapes.rank(In(1), 1)?[0];
                ensure!(edges >= 2 || edges == UNKNOWN, "bins must have at least 2 edges");
                (edges - 1).max(UNKNOWN)
            }
        };
        shapes.set(Out(0), [count])?;
        shapes.set(Out(1), [sum(&[count, 1])])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.set(Out(0), DType::I64)?;
        match types.get(In(0)) {
            // Edges need not be whole.
            Some(dtype) if !dtype.is_float() => {
                let given = (types.input_count() > 1).then(|| types.get(In(1)).unwrap_or(dtype));
                types.set(Out(1), given.unwrap_or(DType::F32))
            }
            _ => types.same([In(0), Out(1)]),
        }
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let given = || scratch::collect(call.input_slice(1).iter().copied());
        let mut edges = self.even_edges()?.unwrap_or_else(given);
        ensure!(edges.is_sorted(), "the edges in bins cannot decrease");
        if call.dtype(In(0)) == DType::F32 {
            // An element that equals an edge as it is returned belongs to the bin above that.
            edges.iter_mut().for_each(|edge| *edge = f64::from(*edge as f32));
        }
        let (counts, last) = (call.output_slice::<i64>(0), edges.len() - 1);
        counts.fill(0);
        Elements::<f64>::of(call, 0).for_each(|x| {
            if edges[0] <= x && x <= edges[last] {
                counts[edges[1..last].partition_point(|&edge| edge <= x)] += 1;
            }
        });
        call.output_slice(1).copy_from_slice(&edges);
        Ok(())
    }
}
