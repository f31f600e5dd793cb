//! Diagonals and triangles, taken out of square matrices and put into them.

use std::ops::Range;

use remx_sdk::prelude::*;
use remx_sdk::{OpCall, Port};

use crate::rules::{floats, relate, square_to_numbers};

#[derive(Params)]
struct Diagonal {
    /// Which diagonal: 0 is the main one, and those above it are positive.
    #[param(default = 0)]
    offset: i32,
}

#[derive(Params)]
struct Triangle {
    /// The diagonal that bounds it. If positive the triangle is an upper one, if negative a lower.
    #[param(default = 0)]
    offset: i32,
    /// Chooses the lower triangle, if `offset` is 0.
    #[param(default = true)]
    lower: bool,
}

/// Some elements of a square matrix, described as if they were on or below the main diagonal.
#[derive(Clone, Copy)]
struct Part {
    offset: i32,
    /// None for a diagonal alone.
    lower: Option<bool>,
}

impl From<&Diagonal> for Part {
    fn from(&Diagonal { offset }: &Diagonal) -> Self {
        Self { offset, lower: None }
    }
}

impl From<&Triangle> for Part {
    fn from(&Triangle { offset, lower }: &Triangle) -> Self {
        Self { offset, lower: Some(lower) }
    }
}

impl Part {
    fn distance(self) -> usize {
        self.offset.unsigned_abs() as usize
    }

    /// How many elements it has in a matrix of `n` rows.
    fn length(self, n: usize) -> Result<u128> {
        ensure!(
            self.offset == 0 || self.distance() < n,
            "offset {} is outside a matrix of {n} rows",
            self.offset
        );
        let side = (n - self.distance()) as u128;
        Ok(if self.lower.is_some() { side * (side + 1) / 2 } else { side })
    }

    /// The inverse of [`Self::length`].
    fn rows(self, length: usize) -> Result<usize> {
        let side = if self.lower.is_some() { (2 * length).isqrt() } else { length };
        let fits = self.lower.is_none() || side * (side + 1) == 2 * length;
        ensure!(fits, "the last axis of A has {length} elements, which make no triangle");
        Ok(side + self.distance())
    }

    /// Where its elements are in a matrix. An upper triangle is listed by columns.
    fn places(self, n: usize) -> Vec<usize> {
        let is_upper = self.offset > 0 || (self.offset == 0 && self.lower == Some(false));
        let [across, along] = if is_upper { [1, n] } else { [n, 1] };
        let columns = |line: usize| -> Range<usize> {
            (if self.lower.is_some() { 0 } else { line })..line + 1
        };
        let line = |line| columns(line).map(move |i| (line + self.distance()) * across + i * along);
        scratch::collect((0..n - self.distance()).flat_map(line))
    }

    /// States the shape that follows from the other.
    fn shapes(self, shapes: &mut Shapes, matrix: Port, packed: Port) -> Result<()> {
        relate(shapes, &[(matrix, "nn"), (packed, "k")])?;
        let (Some(mut square), Some(mut flat)) = (shapes.dims(matrix), shapes.dims(packed)) else {
            return Ok(());
        };
        let (n, length) = (square.split_off(flat.len() - 1)[0], flat.pop().unwrap_or(UNKNOWN));
        match (usize::try_from(n), usize::try_from(length)) {
            (Ok(n), _) => {
                let length = i64::try_from(self.length(n)?)?;
                shapes.set(packed, flat.into_iter().chain([length]))
            }
            (_, Ok(length)) => {
                let n = i64::try_from(self.rows(length)?)?;
                shapes.set(matrix, square.into_iter().chain([n, n]))
            }
            _ => Ok(()),
        }
    }

    /// The start of a call of `_linalg_{verb}diag` or `_linalg_{verb}trian` for this part.
    fn op(self, verb: &str) -> OpCall {
        let call = match self.lower {
            None => op(&format!("_linalg_{verb}diag")),
            Some(lower) => op(&format!("_linalg_{verb}trian")).attr("lower", lower),
        };
        call.attr("offset", self.offset)
    }
}

fn extract<T: Bits>(part: Part, call: &Call) {
    let (data, n) = (call.input_slice::<T>(0), call.shape(In(0)).last().copied().unwrap_or(0));
    let places = if data.is_empty() { return } else { part.places(n) };
    parallel::rows(call.output_slice::<T>(0), places.len(), places.len(), |index, out| {
        let matrix = &data[index * n * n..];
        out.iter_mut().zip(&places).for_each(|(out, &place)| *out = matrix[place]);
    });
}

fn make<T: Bits>(part: Part, call: &Call) {
    let (data, n) = (call.input_slice::<T>(0), call.shape(Out(0)).last().copied().unwrap_or(0));
    // An output that is not taken becomes zeros.
    let places = if data.is_empty() { return } else { part.places(n) };
    parallel::rows(call.output_slice::<T>(0), n * n, n * n, |index, out| {
        out.fill(T::default());
        let values = &data[index * places.len()..];
        places.iter().zip(values).for_each(|(&place, &value)| out[place] = value);
    });
}

#[derive(Params)]
struct Packing<P: Params, const EXTRACTS: bool>(P);

#[operator]
impl<P: Params + Send + Sync + 'static, const EXTRACTS: bool> Operator for Packing<P, EXTRACTS>
where
    for<'a> &'a P: Into<Part>,
{
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let (matrix, packed) = if EXTRACTS { (In(0), Out(0)) } else { (Out(0), In(0)) };
        (&self.0).into().shapes(shapes, matrix, packed)
    }

    fn compute<T: Bits>(&self, call: &Call) -> Result<()> {
        let copy = if EXTRACTS { extract::<T> } else { make::<T> };
        copy((&self.0).into(), call);
        Ok(())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let opposite = (&self.0).into().op(if EXTRACTS { "make" } else { "extract" });
        Ok(vec![opposite.call([g.output_grad(0)])])
    }
}

register!(|offers| {
    let define = |name: &'static str, doc| {
        Definition::new(name).aliases([&name[1..]]).inputs(["A"]).doc(doc)
    };
    let doc = "A diagonal of each square matrix.";
    offers.operator::<Packing<Diagonal, true>>(define("_linalg_extractdiag", doc));
    let doc = "Square matrices that have the vectors of `A` on a diagonal, and else zeros.";
    offers.operator::<Packing<Diagonal, false>>(define("_linalg_makediag", doc));
    let doc = "A triangle of each square matrix as a vector: by rows if lower, else by columns.";
    offers.operator::<Packing<Triangle, true>>(define("_linalg_extracttrian", doc));
    let doc = "Triangular matrices from vectors: filled by rows if lower, else by columns.";
    offers.operator::<Packing<Triangle, false>>(define("_linalg_maketrian", doc));
});

/// The sum of the logarithms on the diagonal of each square matrix.
#[operator(
    name = "_linalg_sumlogdiag",
    aliases = ["linalg_sumlogdiag"],
    inputs = ["A"],
    types = floats,
    shapes = |shapes| match shapes.dims(In(0)).filter(|dims| dims.len() == 2) {
        // One matrix gives a vector, even where scalars exist.
        Some(_) => relate(shapes, &[(In(0), "nn")]).and(shapes.set(Out(0), [1])),
        None => square_to_numbers(shapes),
    },
)]
fn sumlogdiag(a: Value) -> Value {
    let logarithms = map([op("_linalg_extractdiag").call([a])], |[x]| x.ln());
    op("sum").attr("axis", -1).attr("keepdims", a.shape().len() == 2).call([logarithms])
}
