//! Sums, products, means and extremes.

use remx_sdk::prelude::*;
use remx_tensor_spec::Literal;

use super::axes::{Over, named_axes};
use crate::listing::{OnlyListed, SUM_TYPES};
use crate::types;
use crate::values::set_output;

define! {
    /// The largest element along the given axes.
    "_np_max" = Extreme<true>, aliases(["_np_amax"]), inputs(["a"]);
    /// The smallest element along the given axes.
    "_np_min" = Extreme<false>, aliases(["_np_amin"]), inputs(["a"]);
    /// The index of the first largest element, or of the first NaN.
    "_npi_argmax" = Position<true>;
    /// The index of the first smallest element, or of the first NaN.
    "_npi_argmin" = Position<false>;
    /// Whether no element along the given axes is 0.
    "_np_all" = Truth<true>;
    /// Whether some element along the given axes is not 0.
    "_np_any" = Truth<false>, aliases(["_np_sometrue"]);
}

#[derive(Params)]
struct Total {
    /// The axes to reduce. With None, all are.
    axis: Option<Vec<i64>>,
    /// The type of the result, if it is not to follow from that of the input.
    #[param(type_info = SUM_TYPES)]
    dtype: Option<DType>,
    /// Keeps the reduced axes, with length 1.
    #[param(default = false)]
    keepdims: bool,
    /// A number that takes part in each result.
    initial: Option<Literal>,
}

impl Total {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let Some(dims) = shapes.dims(In(0)) else { return Ok(()) };
        let axes = named_axes(self.axis.as_deref(), dims.len())?;
        let length =
            |(axis, dim)| if axes.contains(&axis) { self.keepdims.then_some(1) } else { Some(dim) };
        set_output(shapes, dims.into_iter().enumerate().filter_map(length).collect())
    }

    fn types(&self, types: &mut Types, usual: fn(DType) -> DType) -> Result<()> {
        match self.dtype {
            Some(dtype) => types.set(Out(0), dtype),
            None => types::at_least_from_input(types, &usual),
        }
    }

    fn accumulate(&self, operator: &str, forward: &Forward) -> Result<Vec<Value>> {
        let (data, dtype) = (forward.input(0), forward.output_spec(0)?.dtype());
        let over = Over::new(data, self.axis.as_deref())?;
        // As in NumPy, -1 and 1 do not cancel as booleans.
        let data = if dtype == DType::BOOL { data.cast(dtype) } else { data };
        let total = over.reduce_as(operator, data, dtype);
        let with_initial = |initial: Literal| {
            let initial = initial.stored_as(dtype);
            map(
                [total],
                |[total]| if operator == "sum" { total + initial } else { total * initial },
            )
        };
        over.finish(self.initial.map_or(total, with_initial), self.keepdims, dtype)
    }
}

#[derive(Params)]
struct Sum(Total);

/// The sum along the given axes. For integers and booleans it is int64.
#[operator(name = "_np_sum", inputs = ["a"])]
impl Operator for Sum {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.0.shapes(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        self.0.types(types, types::of_sum)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        self.0.accumulate("sum", forward)
    }
}

#[derive(Params)]
struct LateInput {
    /// An input array.
    #[param(name = "a", type_info = "NDArray-or-Symbol")]
    _input: String,
}

/// MXNet lists its input after its parameters.
#[derive(Params)]
struct Product(Total, OnlyListed<LateInput>);

/// The product along the given axes. For integers and booleans it is int64.
#[operator(name = "_np_prod", aliases = ["_np_product"], inputs = [])]
impl Operator for Product {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.set_inputs(["a"]);
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.0.shapes(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        self.0.types(types, types::of_sum)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        self.0.accumulate("prod", forward)
    }
}

#[derive(Params)]
struct Mean(Total);

/// The mean along the given axes. For integers and booleans it is float32.
#[operator(name = "_npi_mean", inputs = ["a"])]
impl Operator for Mean {
    fn signature(&self, _: &mut Signature) -> Result<()> {
        ensure!(self.0.initial.is_none(), "a mean has no initial");
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.0.shapes(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        self.0.types(types, types::as_float)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (data, Self(total)) = (forward.input(0), self);
        let over = Over::new(data, total.axis.as_deref())?;
        let dtype = forward.output_spec(0)?.dtype();
        let mean = match (data.dtype().is_float(), dtype.is_float()) {
            (_, true) => over.reduce_as("mean", data, dtype),
            (true, false) => over.reduce("mean", data),
            // As in NumPy, the sum is made in that type, where it may wrap around.
            (false, false) => over.reduce_as("sum", data, dtype) / over.count() as f64,
        };
        over.finish(mean, total.keepdims, dtype)
    }
}

#[derive(Params)]
struct Axes {
    /// The axes to reduce. With None, all are.
    axis: Option<Vec<i64>>,
    /// Keeps the reduced axes, with length 1.
    #[param(default = false)]
    keepdims: bool,
}

impl Axes {
    fn extreme(&self, is_max: bool, data: Value, initial: Option<Literal>) -> Result<Vec<Value>> {
        let over = Over::new(data, self.axis.as_deref())?;
        let extreme = || over.reduce(if is_max { "max" } else { "min" }, data);
        let result = match initial.map(|initial| initial.stored_as(data.dtype())) {
            None => extreme(),
            Some(initial) if over.count() == 0 => {
                initial.filled(&over.result_shape(true), data.dtype())
            }
            Some(initial) => {
                map([extreme()], |[x]| if is_max { x.max(initial) } else { x.min(initial) })
            }
        };
        over.finish(result, self.keepdims, data.dtype())
    }
}

#[derive(Params)]
struct Extreme<const MAX: bool> {
    #[param(flatten)]
    axes: Axes,
    /// A number that takes part in each result. Empty axes need it.
    initial: Option<Literal>,
}

#[operator]
impl<const MAX: bool> Operator for Extreme<MAX> {
    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        self.axes.extreme(MAX, forward.input(0), self.initial)
    }
}

#[derive(Params)]
struct Truth<const ALL: bool>(Axes);

#[operator(zero_gradient)]
impl<const ALL: bool> Operator for Truth<ALL> {
    fn types(&self, types: &mut Types) -> Result<()> {
        types::boolean(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let data = forward.input(0);
        self.0.extreme(
            !ALL,
            data.cast(DType::BOOL),
            (data.size() == 0).then_some(Literal::Integer(ALL.into())),
        )
    }
}

#[derive(Params)]
struct Position<const MAX: bool> {
    /// The axis to search. Without one the array is flattened first.
    axis: Option<i32>,
    /// Keeps that axis, with length 1.
    #[param(default = false)]
    keepdims: bool,
}

#[operator]
impl<const MAX: bool> Operator for Position<MAX> {
    fn types(&self, types: &mut Types) -> Result<()> {
        types::int64(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (data, axis) = (forward.input(0), self.axis.map(i64::from));
        let over = Over::new(data, axis.as_ref().map(std::slice::from_ref))?;
        let search = op(if MAX { "_argmax_int64" } else { "_argmin_int64" });
        let positions = search.attr("axis", axis.and(over.axes.first())).call([data]);
        over.finish(positions, self.keepdims, DType::I64)
    }
}
