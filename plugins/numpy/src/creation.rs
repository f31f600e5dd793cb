//! Operators that make an array from their parameters.

use std::f64::consts::TAU;

use remx_sdk::prelude::*;
use remx_tensor_spec::Literal;
use remx_tensor_spec::creation::{Constant, Placement, Range};

use crate::listing::{NUMERIC_OR_FLOAT32, OPTIONAL_LONG, Unlisted};
use crate::types;
use crate::values::arange;

define! {
    /// An array of zeros.
    "_npi_zeros" = Constant<0>, inputs([]);
    /// An array of ones.
    "_npi_ones" = Constant<1>, inputs([]);
    /// Evenly spaced numbers, by their distance.
    "_npi_arange" = Created<Arange>, inputs([]);
    /// Numbers that are evenly spaced on a logarithmic scale.
    "_npi_logspace" = Created<Logspace>, inputs([]);
    /// A matrix of zeros with ones on a diagonal.
    "_npi_eye" = Created<Eye>, inputs([]);
    /// A square matrix of zeros with ones on the main diagonal.
    "_npi_identity" = Created<Identity>, inputs([]);
    /// For each axis of a grid, the position of each point along that axis.
    "_npi_indices" = Created<Indices>, inputs([]);
    /// The Hann window, a raised cosine that falls to 0.
    "_npi_hanning" = Created<Window<HANNING>>, inputs([]);
    /// The Hamming window, a raised cosine that falls to 0.08.
    "_npi_hamming" = Created<Window<HAMMING>>, inputs([]);
    /// The Blackman window, a sum of a constant and two cosines.
    "_npi_blackman" = Created<Window<BLACKMAN>>, inputs([]);
}

trait Creation: Params + Send + Sync + 'static {
    fn dtype(&self) -> DType;

    fn create(&self) -> Result<Value>;
}

#[derive(Params)]
struct Created<C: Creation>(C);

#[operator]
impl<C: Creation> Operator for Created<C> {
    fn types(&self, types: &mut Types) -> Result<()> {
        types.set(Out(0), self.0.dtype())
    }

    fn compose(&self, _: &Forward) -> Result<Vec<Value>> {
        Ok(vec![self.0.create()?.cast(self.0.dtype())])
    }
}

#[derive(Params)]
struct Numbers {
    #[param(flatten)]
    _placement: Placement,
    /// The type of the result.
    #[param(default = "float32", type_info = NUMERIC_OR_FLOAT32)]
    dtype: DType,
}

#[derive(Params)]
struct ExactBounds {
    start: Literal,
    stop: Option<Literal>,
    #[param(default = 1)]
    step: Literal,
}

#[derive(Params)]
struct Arange(Range, Unlisted<ExactBounds>);

impl Creation for Arange {
    fn dtype(&self) -> DType {
        self.0.dtype
    }

    fn create(&self) -> Result<Value> {
        use Literal::Integer;
        let Self(given, Unlisted(exact)) = self;
        if let ExactBounds { start: Integer(start), stop: Some(Integer(stop)), step: Integer(step) } =
            *exact
            && given.dtype == DType::I64
            && given.repeat == 1
            && step != 0
        {
            let count = if (stop > start) == (step > 0) { stop.abs_diff(start) } else { 0 };
            let steps = arange(count.div_ceil(step.unsigned_abs()) as usize, DType::I64);
            return Ok(map([steps], |[steps]| steps * exact.step + exact.start));
        }
        let range = op("_arange").attr("start", given.start).attr("stop", given.stop);
        let range = range.attr("step", given.step).attr("repeat", given.repeat);
        Ok(range.attr("infer_range", given.infer_range).attr("dtype", given.dtype).call([]))
    }
}

#[derive(Params)]
struct Logspace {
    /// The first exponent.
    start: f64,
    /// The end of the interval of exponents.
    stop: f64,
    /// How many numbers there are.
    num: usize,
    /// Makes `stop` the last exponent.
    #[param(default = true)]
    endpoint: bool,
    /// The number that is raised to each exponent.
    #[param(default = 10)]
    base: f64,
    #[param(flatten)]
    result: Numbers,
}

impl Creation for Logspace {
    fn dtype(&self) -> DType {
        self.result.dtype
    }

    fn create(&self) -> Result<Value> {
        let exponents = op("_linspace").attr("start", self.start).attr("stop", self.stop);
        let exponents = exponents.attr("num", self.num).attr("endpoint", self.endpoint);
        let exponents = exponents.attr("dtype", DType::F64).call([]);
        Ok(map([exponents], |[exponent]| Expr::from(self.base).pow(exponent)))
    }
}

fn eye([rows, columns]: [i64; 2], k: i64, dtype: DType) -> Value {
    match columns {
        // To `_eye` that would mean a square.
        0 => Value::full(&[rows as usize, 0], dtype, 0.0),
        _ => {
            op("_eye").attr("N", rows).attr("M", columns).attr("k", k).attr("dtype", dtype).call([])
        }
    }
}

#[derive(Params)]
struct Eye {
    /// The number of rows.
    #[param(name = "N", min = 0)]
    rows: i64,
    /// The number of columns, or None for as many as rows.
    #[param(name = "M", min = 0, type_info = OPTIONAL_LONG)]
    columns: Option<i64>,
    /// Which diagonal: 0 is the main one, and positive ones are above it.
    #[param(default = 0)]
    k: i64,
    #[param(flatten)]
    result: Numbers,
}

impl Creation for Eye {
    fn dtype(&self) -> DType {
        self.result.dtype
    }

    fn create(&self) -> Result<Value> {
        Ok(eye([self.rows, self.columns.unwrap_or(self.rows)], self.k, self.dtype()))
    }
}

#[derive(Params)]
struct Identity(Constant<1>);

impl Creation for Identity {
    fn dtype(&self) -> DType {
        self.0.dtype
    }

    fn create(&self) -> Result<Value> {
        match self.0.shape[..] {
            [rows, columns] if rows == columns && rows >= 0 => Ok(eye([rows; 2], 0, self.dtype())),
            ref shape => bail!("shape must be that of a square matrix, not {}", Tuple(shape)),
        }
    }
}

#[derive(Params)]
struct Indices {
    /// The shape of the grid.
    dimensions: Vec<usize>,
    /// The type of the result.
    #[param(default = "int32", type_info = NUMERIC_OR_FLOAT32.replace("='float32'", "='int32'"))]
    dtype: DType,
    #[param(flatten)]
    _placement: Placement,
}

impl Creation for Indices {
    fn dtype(&self) -> DType {
        self.dtype
    }

    fn create(&self) -> Result<Value> {
        let (grid, rank) = (&self.dimensions, self.dimensions.len());
        if rank == 0 {
            return Ok(Value::full(&[0], self.dtype, 0.0));
        }
        let positions = |axis: usize| {
            let upright = [&[grid[axis]], &vec![1; rank - 1 - axis][..]].concat();
            arange(grid[axis], self.dtype).reshape(&upright).broadcast_to(grid)
        };
        Ok(op("stack").call((0..rank).map(positions)))
    }
}

const HANNING: usize = 0;
const HAMMING: usize = 1;
const BLACKMAN: usize = 2;
/// For each window, the weights of 1, `-cos(x)` and `cos(2 x)`.
const COSINE_WEIGHTS: [[f64; 3]; 3] = [[0.5, 0.5, 0.0], [0.54, 0.46, 0.0], [0.42, 0.5, 0.08]];

#[derive(Params)]
struct Window<const KIND: usize> {
    /// The number of points. Below 1 the result is empty.
    #[param(name = "M", type_info = OPTIONAL_LONG)]
    points: i64,
    #[param(flatten)]
    result: Numbers,
}

impl<const KIND: usize> Creation for Window<KIND> {
    fn dtype(&self) -> DType {
        self.result.dtype
    }

    fn create(&self) -> Result<Value> {
        let (points, [a, b, c]) = (self.points.max(0) as usize, COSINE_WEIGHTS[KIND]);
        if points <= 1 {
            return Ok(Value::full(&[points], self.dtype(), 1.0));
        }
        Ok(map([arange(points, DType::F64)], |[point]| {
            let angle = point * (TAU / (points - 1) as f64);
            a - b * angle.cos() + c * (angle * 2).cos()
        }))
    }
}

#[derive(Params)]
struct FullLike {
    /// The value of each element.
    fill_value: Literal,
    #[param(flatten)]
    _placement: Placement,
    /// The type of the result, if not that of the input.
    dtype: Option<DType>,
}

/// An array of the input's shape in which all elements are equal.
#[operator(name = "_npi_full_like", inputs = ["a: Only its shape and type are used."])]
impl Operator for FullLike {
    fn types(&self, types: &mut Types) -> Result<()> {
        match self.dtype {
            Some(dtype) => types.set(Out(0), dtype),
            None => types.all_same(),
        }
    }

    fn expression(&self, _: &[Expr]) -> Vec<Expr> {
        vec![self.fill_value.into()]
    }
}

/// For each axis, the positions of the main diagonal of an array whose axes have one length.
#[operator(name = "_npi_diag_indices_from", types = types::int64)]
fn diag_indices_from(data: Value) -> Result<Value> {
    let shape = data.shape();
    if shape.len() < 2 || shape.iter().any(|&dim| dim != shape[0]) {
        let error = error!("data needs 2 or more axes of one length, not shape {}", Tuple(&shape));
        return Err(error.with_kind(remx_sdk::ErrorKind::VALUE));
    }
    Ok(arange(shape[0], DType::I64).broadcast_to(&[shape.len(), shape[0]]))
}
