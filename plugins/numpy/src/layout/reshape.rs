//! Operators that change the shape and keep the order of the elements.

use remx_sdk::ErrorKind;
use remx_sdk::prelude::*;
use remx_tensor_spec::dims::{product, solve};
use remx_tensor_spec::rules;

use crate::reduction::named_axes;
use crate::values::{broadcast, set_output};

define! {
    /// The same elements in another shape, in which -1 stands for whatever is left.
    "_np_reshape" = Reshaped<Plain>, inputs(["a"]);
    /// The same elements in another shape. In `newshape`, -1 stands for whatever is left, -2 keeps
    /// a dimension, -3 drops one of length 1, -4 keeps all that remain, -5 merges two, and -6
    /// splits one into the next two items.
    "_npx_reshape" = Reshaped<Coded>, aliases(["_npi_reshape"]), inputs(["a"]);
    /// Each array with at least one axis.
    "_np_atleast_1d" = AtLeast<1>, inputs(["arys[]: The arrays."]), count("num_args");
    /// Each array with at least two axes. A vector becomes a row.
    "_np_atleast_2d" = AtLeast<2>, inputs(["arys[]: The arrays."]), count("num_args");
    /// Each array with at least three axes. A vector becomes a row, and a matrix gains a last axis.
    "_np_atleast_3d" = AtLeast<3>, inputs(["arys[]: The arrays."]), count("num_args");
}

trait NewShape: Params + Send + Sync + 'static {
    /// The dimensions that those of the input become. The one for -1 stays unknown.
    fn dims(&self, input: Option<Vec<i64>>) -> Result<Option<Vec<i64>>>;
}

#[derive(Params)]
struct Reshaped<N: NewShape> {
    #[param(flatten)]
    shape: N,
    /// The order in which the elements are read and written. Only `C`, by rows, is implemented.
    #[param(default = "C")]
    order: String,
}

#[operator]
impl<N: NewShape> Operator for Reshaped<N> {
    fn signature(&self, _: &mut Signature) -> Result<()> {
        ensure!(self.order == "C", "order '{}' is not implemented, only 'C'", self.order);
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let Some(dims) = self.shape.dims(shapes.dims(In(0)))? else { return Ok(()) };
        if let Some(known) = shapes.known(In(0)) {
            let is_open = dims.contains(&0) && dims.contains(&UNKNOWN);
            ensure!(!is_open, "next to a 0 in newshape, -1 could stand for any length");
            if dims.is_empty() && known.iter().all(|&dim| dim == 1) {
                return set_output(shapes, dims);
            }
        }
        shapes.set(Out(0), dims)?;
        rules::same_size(shapes).map_err(|error| error.with_kind(ErrorKind::GENERAL))
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        Ok(vec![forward.input(0).reshape(forward.output_spec(0)?.shape())])
    }
}

#[derive(Params)]
struct Plain {
    /// The new shape.
    #[param(min = -1)]
    newshape: Vec<i64>,
}

impl NewShape for Plain {
    fn dims(&self, _: Option<Vec<i64>>) -> Result<Option<Vec<i64>>> {
        decode(&self.newshape, &[]).map(Some)
    }
}

#[derive(Params)]
struct Coded {
    /// The new shape, with the codes -1 to -6.
    #[param(min = -6)]
    newshape: Vec<i64>,
    /// Reads the codes and the dimensions from the right.
    #[param(default = false)]
    reverse: bool,
}

impl NewShape for Coded {
    fn dims(&self, input: Option<Vec<i64>>) -> Result<Option<Vec<i64>>> {
        let oriented = |mut items: Vec<i64>| {
            if self.reverse {
                items.reverse();
            }
            items
        };
        let codes = oriented(self.newshape.clone());
        input.map(|dims| decode(&codes, &oriented(dims)).map(oriented)).transpose()
    }
}

fn decode(codes: &[i64], dims: &[i64]) -> Result<Vec<i64>> {
    let (mut codes, mut dims) = (codes.iter().copied(), dims.iter().copied());
    let (mut result, mut has_rest) = (Vec::new(), false);
    while let Some(code) = codes.next() {
        let mut next = || dims.next().ok_or_else(|| error!("newshape has no dimension for {code}"));
        match code {
            -2 => result.push(next()?),
            -3 => {
                let dim = next()?;
                ensure!(
                    [1, UNKNOWN].contains(&dim),
                    "-3 in newshape cannot drop a length of {dim}"
                );
            }
            -4 => result.extend(&mut dims),
            -5 => result.push(product(&[next()?, next()?])),
            -6 => {
                let (whole, mut pair) = (next()?, [(); 2].map(|()| codes.next().unwrap_or(code)));
                let are_lengths = pair != [-1, -1] && pair.iter().all(|&item| item >= -1);
                ensure!(are_lengths, "-6 in newshape needs two lengths, of which one may be -1");
                solve(&mut pair, whole);
                let fits = whole == UNKNOWN || product(&pair) == whole;
                ensure!(fits, "newshape cannot split {whole} into {}", Tuple(&pair));
                result.extend(pair);
            }
            _ => {
                ensure!(code != -1 || !has_rest, "only one item of newshape can be -1");
                has_rest |= code == -1;
                result.push(code);
                dims.next();
            }
        }
    }
    Ok(result)
}

#[derive(Params)]
struct Squeeze {
    /// The axes to remove. Without it, all of length 1 are.
    axis: Option<Vec<i64>>,
}

/// Removes axes of length 1.
#[operator(name = "_np_squeeze")]
fn squeeze(Squeeze { axis }: &Squeeze, a: Value) -> Result<Value> {
    let (shape, mut kept) = (a.shape(), Vec::new());
    let named = named_axes(axis.as_deref(), shape.len())?;
    for (index, &length) in shape.iter().enumerate() {
        let is_named = named.contains(&index);
        ensure!(
            length == 1 || !is_named || axis.is_none(),
            "axis {index} has length {length}, not 1"
        );
        kept.extend((length != 1 || !is_named).then_some(length));
    }
    Ok(a.reshape(&kept))
}

/// The dimensions with which `atleast_1d`, `atleast_2d` or `atleast_3d` leaves an array.
pub fn at_least<N: Copy + From<u8>>(rank: usize, dims: &[N]) -> Vec<N> {
    let one = N::from(1);
    match (rank, dims) {
        (_, []) => vec![one; rank],
        (2, &[length]) => vec![one, length],
        (3, &[length]) => vec![one, length, one],
        (3, &[rows, columns]) => vec![rows, columns, one],
        _ => dims.to_vec(),
    }
}

#[derive(Params)]
struct AtLeast<const RANK: usize> {
    /// The number of arrays.
    #[param(min = 1)]
    num_args: usize,
}

#[operator]
impl<const RANK: usize> Operator for AtLeast<RANK> {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.set_inputs((0..self.num_args).map(|i| format!("ary{i}")));
        if self.num_args > 1 {
            signature.set_outputs((0..self.num_args).map(|i| format!("output{i}")));
        }
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        (0..self.num_args).try_for_each(|i| {
            shapes.dims(In(i)).map_or(Ok(()), |dims| shapes.set(Out(i), at_least(RANK, &dims)))
        })
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        (0..self.num_args).try_for_each(|i| types.same([In(i), Out(i)]))
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let lifted = |array: &Value| array.reshape(&at_least(RANK, &array.shape()));
        Ok(forward.inputs().iter().map(lifted).collect())
    }
}

#[derive(Params)]
pub struct Target {
    /// The shape of the result. -2 keeps the length of an axis.
    #[param(default = "()", min = -2)]
    shape: Vec<i64>,
}

/// Stretches axes of length 1, and adds axes in front, to give `shape`.
#[operator(name = "_npi_broadcast_to")]
fn broadcast_to(target: &Target, array: Value) -> Result<Value> {
    stretch(target, array)
}

pub fn stretch(Target { shape }: &Target, array: Value) -> Result<Value> {
    let mut own = array.shape();
    let length = |&item: &i64| match (item, own.pop()) {
        (0.., _) => Ok(item as usize),
        (-2, Some(length)) => Ok(length),
        _ => bail!("{item} in shape {} stands for no length", Tuple(shape)),
    };
    let mut target = shape.iter().rev().map(length).collect::<Result<Vec<_>>>()?;
    target.reverse();
    broadcast("array", array, &target)
}
