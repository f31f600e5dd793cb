//! Ranges along axes.

use remx_sdk::prelude::*;
use remx_sdk::role;
use remx_tensor_spec::{Slice, SliceAxis, Strided};

use super::view::{View, Viewed};
use crate::dims::{distinct_axes, tie};

define! {
    /// `data[begin[0]:end[0]:step[0], begin[1]:end[1]:step[1], ...]`, as in NumPy.
    "slice" = Viewed<Slice>, aliases(["crop", "_npi_slice", "_npx_slice", "_sparse_slice"]);
    /// The positions from `begin` up to `end` along one axis.
    "slice_axis" = Viewed<SliceAxis>, role(role::SLICE);
    /// The start of `data`, as long as `shape_like` along the given axes.
    "slice_like" = Viewed<SliceLike>, inputs(["data", "shape_like: Only its shape is used."]);
    /// Reverses the order along the given axes.
    "reverse" = Viewed<Reverse>, aliases(["flip"]);
    /// Cuts a window out of NCHW images. A second input, if any, gives its height and width.
    "Crop" = Viewed<Crop>, inputs([]), count("num_args");
}

impl View for Slice {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let Some(dims) = shapes.dims(In(0)) else { return Ok(()) };
        let untouched = self.begin.len()..dims.len();
        shapes.set(Out(0), self.dims_of_part(dims)?)?;
        tie(shapes, [In(0), Out(0)], untouched.map(|axis| (axis, axis)))
    }

    fn view(&self, data: &[usize], _: &[usize]) -> Result<Strided> {
        Ok(self.part(data))
    }
}

impl View for SliceAxis {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let Some(mut dims) = shapes.dims(In(0)) else { return Ok(()) };
        let (axis, rank) = (axis_index(self.axis, dims.len())?, dims.len());
        if dims[axis] != UNKNOWN {
            dims[axis] = self.range(dims[axis])?.1 as i64;
        }
        shapes.set(Out(0), dims)?;
        tie(shapes, [In(0), Out(0)], (0..rank).filter(|&i| i != axis).map(|i| (i, i)))
    }

    fn view(&self, data: &[usize], _: &[usize]) -> Result<Strided> {
        self.part(data)
    }
}

#[derive(Params)]
struct SliceLike {
    /// The axes to cut. Without any, all are cut.
    #[param(default = "()")]
    axes: Vec<i64>,
}

impl View for SliceLike {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let (Some(mut dims), Some(like)) = (shapes.dims(In(0)), shapes.dims(In(1))) else {
            return Ok(());
        };
        let rank = dims.len();
        let axes = if self.axes.is_empty() {
            shapes.rank(In(1), rank)?;
            (0..rank).collect()
        } else {
            self.axes.iter().map(|&axis| axis_index(axis, rank)).collect::<Result<Vec<_>>>()?
        };
        for axis in axes {
            let length = *like.get(axis).ok_or_else(|| error!("shape_like has no axis {axis}"))?;
            let fits = dims[axis] == UNKNOWN || length <= dims[axis];
            ensure!(fits, "on axis {axis} shape_like has length {length}, data {}", dims[axis]);
            dims[axis] = length;
        }
        shapes.set(Out(0), dims)
    }

    fn view(&self, data: &[usize], out: &[usize]) -> Result<Strided> {
        Ok(Strided { dims: out.to_vec(), ..Strided::whole(data) })
    }
}

#[derive(Params)]
struct Reverse {
    /// The axes to reverse.
    axis: Vec<i64>,
}

impl View for Reverse {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.all_same()?;
        shapes.dims(In(0)).map_or(Ok(()), |dims| distinct_axes(&self.axis, dims.len()).map(drop))
    }

    fn view(&self, data: &[usize], _: &[usize]) -> Result<Strided> {
        let axes = distinct_axes(&self.axis, data.len())?;
        Ok(axes.into_iter().fold(Strided::whole(data), Strided::reversed))
    }
}

#[derive(Params)]
struct Crop {
    /// The images, and optionally an array with the height and width to cut to.
    #[param(name = "data", type_info = "Symbol or Symbol[]")]
    _listed_input: Option<String>,
    /// The number of inputs.
    #[param(min = 1, max = 2)]
    num_args: usize,
    /// The window's top row and left column.
    #[param(default = "(0, 0)", min = 0)]
    offset: Vec<i64>,
    /// The window's height and width, if there is one input.
    #[param(default = "(0, 0)", min = 0)]
    h_w: Vec<i64>,
    /// Centres the window, in place of `offset`.
    #[param(default = false)]
    center_crop: bool,
}

impl View for Crop {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        ensure!(self.offset.len() == 2 && self.h_w.len() == 2, "offset and h_w must have 2 items");
        let dims = shapes.rank(In(0), 4)?;
        let window = match self.num_args {
            1 => self.h_w.clone(),
            _ => shapes.rank(In(1), 4)?.split_off(2),
        };
        ensure!(
            !window.contains(&0),
            "h_w, or a second input, must give a window that is not empty"
        );
        for i in (0..2).filter(|&i| dims[2 + i] != UNKNOWN && window[i] != UNKNOWN) {
            let (offset, length) = (if self.center_crop { 0 } else { self.offset[i] }, dims[2 + i]);
            let fits = offset <= length - window[i];
            ensure!(fits, "a window of {} at offset {offset} does not fit in {length}", window[i]);
        }
        shapes.set(Out(0), [&dims[..2], &window].concat())
    }

    fn view(&self, data: &[usize], out: &[usize]) -> Result<Strided> {
        Ok([2, 3].into_iter().fold(Strided::whole(data), |view, axis| {
            let centred = (data[axis] - out[axis]) / 2;
            let start = if self.center_crop { centred } else { self.offset[axis - 2] as usize };
            view.narrowed(axis, start, out[axis])
        }))
    }
}

#[cfg(test)]
mod tests {
    use remx_sdk::testing::Case;

    #[test]
    fn slices_follow_python() {
        let slice = |begin: &str, end: &str, step: i64| {
            let case = Case::new("slice").attr("begin", begin).attr("end", end).attr("step", step);
            case.input(&[5], &[0, 1, 2, 3, 4]).run().unwrap()[0].iter().copied().collect::<Vec<_>>()
        };
        assert_eq!(slice("None", "None", -2), [4.0, 2.0, 0.0]);
        assert_eq!(slice("-9", "9", 3), [0.0, 3.0]);
        assert_eq!(slice("9", "-3", -1), [4.0, 3.0]);
        assert_eq!(slice("1", "None", i64::MAX), [1.0]);
        assert_eq!(slice("3", "1", 1), [0.0; 0]);
    }
}
