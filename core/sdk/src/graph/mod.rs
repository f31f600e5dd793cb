//! Compositions and gradients: calls of operators, emitted into the host's graph.

mod arithmetic;

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

pub use arithmetic::Operand;
use remx_abi::{Attr, Builder, DType, Mode, Result, Spec, ValueId, error};

use crate::arrays::Array;
use crate::expr::{Formula, broadcast_shape, rows};
use crate::params::ToAttr;
use crate::{Expr, Number};

thread_local! {
    /// The graph that a recipe on this thread is adding to.
    static BUILDER: Cell<Option<Builder>> = const { Cell::new(None) };
    /// The number of that recipe, or 0.
    static RECIPE: Cell<u64> = const { Cell::new(0) };
}

/// Runs a recipe. The host may enter another one of this plugin from inside it.
pub(crate) fn build(
    builder: Builder,
    recipe: impl FnOnce() -> Result<Vec<Value>>,
) -> Result<Vec<ValueId>> {
    static COUNT: AtomicU64 = AtomicU64::new(1);
    let number = COUNT.fetch_add(1, Ordering::Relaxed);
    let outer = (BUILDER.replace(Some(builder)), RECIPE.replace(number));
    let ids = remx_abi::guard(|| Ok(recipe()?.into_iter().map(Value::id).collect()));
    BUILDER.set(outer.0);
    RECIPE.set(outer.1);
    ids.into_result()
}

/// A failure ends the recipe at once, so a recipe needs no `?` at each step and never sees a value
/// that is missing.
#[track_caller]
pub(crate) fn with_builder<T>(action: impl FnOnce(Builder) -> Result<T>) -> T {
    let builder = BUILDER.get().expect("a Value is used only in a composition or a gradient");
    action(builder).unwrap_or_else(|error| error.unwind())
}

/// A tensor in a composition or a gradient. Its shape and type are known, its elements are not.
///
/// It has the arithmetic and most functions of [`Expr`]. They broadcast, and give the type of the first
/// operand. A value is valid only until the method that got or made it returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value {
    id: ValueId,
    recipe: u64,
}

/// Starts a call of the operator with this name.
pub fn op(name: &str) -> OpCall {
    OpCall { name: name.into(), attrs: Vec::new(), outputs: Vec::new() }
}

/// A call that is being put together: `op("sum").attr("axis", 1).call([x])`.
///
/// If it fails, the composition or gradient ends there, with its error.
#[must_use]
pub struct OpCall {
    name: String,
    attrs: Vec<Attr>,
    outputs: Vec<Spec>,
}

impl OpCall {
    /// Sets a parameter. Slices become tuples, and `None` is `None`.
    pub fn attr(mut self, key: &str, value: impl ToAttr) -> Self {
        self.attrs.retain(|attr| attr.key != key);
        self.attrs.push(Attr::new(key, value.to_attr()));
        self
    }

    /// States the next output's shape and type, for an operator that cannot infer them.
    pub fn output(mut self, shape: &[usize], dtype: DType) -> Self {
        self.outputs.push(Spec::new(shape, dtype));
        self
    }

    /// States that the next output has the shape and type of `value`.
    pub fn output_like(mut self, value: Value) -> Self {
        self.outputs.push(value.spec());
        self
    }

    /// The first output.
    #[track_caller]
    pub fn call(self, inputs: impl IntoIterator<Item = Value>) -> Value {
        self.call_all(inputs).first().copied().unwrap_or(Value::ZERO)
    }

    /// Every output, the hidden ones too.
    #[track_caller]
    pub fn call_all(self, values: impl IntoIterator<Item = Value>) -> Vec<Value> {
        let mut inputs = Vec::new();
        for value in values {
            inputs.push(value.id());
        }
        let (name, attrs, outputs) = (self.name.as_str(), &self.attrs[..], &self.outputs[..]);
        let added = with_builder(|Builder { graph, table, .. }| {
            // SAFETY: the builder is valid while its recipe runs.
            unsafe {
                table.call()(graph, name.into(), attrs.into(), inputs[..].into(), outputs.into())
            }
            .into()
        });
        added.into_iter().map(Value::of).collect()
    }
}

/// Applies a formula to each element, or [to each row](Expr::sum). The operands broadcast, and the first
/// gives the type.
#[track_caller]
pub fn map<const N: usize>(operands: [Value; N], formula: impl FnOnce([Expr; N]) -> Expr) -> Value {
    map_all(operands, |inputs| [formula(inputs)])[0]
}

/// As [`map`], with several results.
#[track_caller]
pub fn map_all<const N: usize, const M: usize>(
    operands: [Value; N],
    formula: impl FnOnce([Expr; N]) -> [Expr; M],
) -> [Value; M] {
    let mut specs = Vec::with_capacity(N);
    for operand in operands {
        specs.push(operand.spec());
    }
    let dtypes: Vec<DType> = specs.iter().map(Spec::dtype).collect();
    let formula = Formula::trace_with_derivatives(&dtypes, |inputs| {
        formula(std::array::from_fn(|index| inputs[index])).into()
    });
    let results = with_builder(|_| {
        if M > 1 || formula.has_axes() {
            return rows::emit(&formula, &operands, &[dtypes[0]; M]);
        }
        let shape = broadcast_shape(specs.iter().map(Spec::shape))?;
        Ok(vec![emit(formula, &operands, Spec::new(&shape, dtypes[0]))])
    });
    std::array::from_fn(|index| results[index])
}

fn apply(operands: &[Value], output: Spec, formula: impl FnOnce(&[Expr]) -> Expr) -> Value {
    let dtypes: Vec<DType> = operands.iter().map(|operand| operand.dtype()).collect();
    emit(Formula::trace_with_derivatives(&dtypes, |inputs| vec![formula(inputs)]), operands, output)
}

/// Adds a node for a formula of one result. It gets only the operands that it reads.
pub(crate) fn emit(mut formula: Formula, operands: &[Value], output: Spec) -> Value {
    let operands: Vec<Value> =
        formula.drop_unused_inputs().into_iter().map(|i| operands[i]).collect();
    if formula.is_identity() && operands[0].spec() == output {
        return operands[0];
    }
    let call = op("_expression").attr("formula", formula.to_string());
    OpCall { outputs: vec![output], ..call }.call(operands)
}

impl Value {
    /// As a gradient: zero. It cannot be an operand.
    pub const ZERO: Self = Self { id: ValueId::NONE, recipe: 0 };

    /// A value of the running recipe.
    pub(crate) fn of(id: ValueId) -> Self {
        if id == ValueId::NONE { Self::ZERO } else { Self { id, recipe: RECIPE.get() } }
    }

    #[track_caller]
    pub(crate) fn id(self) -> ValueId {
        assert!(
            self == Self::ZERO || self.recipe == RECIPE.get(),
            "this Value belongs to another composition or gradient; make it again in each"
        );
        self.id
    }

    /// A tensor filled with one number.
    pub fn full(shape: &[usize], dtype: DType, value: f64) -> Self {
        apply(&[], Spec::new(shape, dtype), |_| value.into())
    }

    /// The numbers from 0 up to `length`, along one of `rank` axes, in a type that holds them exactly.
    pub fn positions(length: usize, axis: usize, rank: usize) -> Self {
        let dtype = if length <= 1 << 24 { DType::F32 } else { DType::F64 };
        let shape: Vec<usize> = (0..rank).map(|i| if i == axis { length } else { 1 }).collect();
        if length == 0 {
            return Self::full(&shape, dtype, 0.0);
        }
        op("_arange").attr("start", length).attr("dtype", dtype).call([]).reshape(&shape)
    }

    /// A tensor with these elements, in an operator that [reads data](crate::Signature::reads_data).
    pub fn from_slice<T: Number>(shape: &[usize], values: &[T]) -> Self {
        Self::from_array(&with_builder(|_| Array::from_slice(shape, values)))
    }

    /// As [`Value::from_slice`], without a copy.
    pub fn from_array(array: &Array) -> Self {
        // SAFETY: the builder is valid while its recipe runs, and so is the handle.
        let constant =
            |builder: Builder| unsafe { builder.table.constant()(builder.graph, array.0) }.into();
        Self::of(with_builder(constant))
    }

    /// Its elements, converted, in an operator that [reads data](crate::Signature::reads_data).
    pub fn to_vec<T: Number>(self) -> Result<Vec<T>> {
        self.array()?.to_vec()
    }

    /// As [`Value::to_vec`], without a copy.
    pub fn array(self) -> Result<Array> {
        // SAFETY: the builder is valid while its recipe runs.
        let read =
            |builder: Builder| unsafe { builder.table.read()(builder.graph, self.id()) }.into();
        Ok(Array::own(with_builder(read)))
    }

    #[track_caller]
    pub fn spec(self) -> Spec {
        let id = self.id();
        // SAFETY: the builder is valid while its recipe runs.
        with_builder(|builder| unsafe { builder.table.spec()(builder.graph, id) }.into())
    }

    pub fn shape(self) -> Vec<usize> {
        self.spec().shape().to_vec()
    }

    pub fn dtype(self) -> DType {
        self.spec().dtype()
    }

    /// The number of elements.
    pub fn size(self) -> usize {
        self.spec().size()
    }

    /// The same elements in exactly this shape. In a graph it costs nothing.
    pub fn reshape(self, shape: &[usize]) -> Self {
        if self.shape() == shape {
            return self;
        }
        op("_reinterpret").output(shape, self.dtype()).call([self])
    }

    /// The same values in another type.
    pub fn cast(self, dtype: DType) -> Self {
        apply(&[self], Spec::new(&self.shape(), dtype), |inputs| inputs[0])
    }

    /// The same values, through which no gradient flows.
    pub fn detach(self) -> Self {
        map([self], |[x]| x.detach())
    }

    /// Repeats it along axes of length 1, as NumPy does.
    pub fn broadcast_to(self, shape: &[usize]) -> Self {
        apply(&[self], Spec::new(shape, self.dtype()), |inputs| inputs[0])
    }

    /// Undoes a broadcast from `shape` by summing.
    pub fn sum_to(self, shape: &[usize]) -> Self {
        let own = self.shape();
        let target =
            |axis: usize| (axis + shape.len()).checked_sub(own.len()).map_or(1, |i| shape[i]);
        let axes: Vec<usize> = (0..own.len()).filter(|&axis| own[axis] != target(axis)).collect();
        if axes.is_empty() {
            return self.reshape(shape);
        }
        op("sum").attr("axis", axes).attr("keepdims", true).call([self]).reshape(shape)
    }
}

/// What a composition starts from.
pub struct Forward<'a> {
    pub(crate) inputs: Vec<Value>,
    pub(crate) outputs: &'a [Spec],
    pub(crate) mode: Mode,
}

impl Forward<'_> {
    pub fn input(&self, index: usize) -> Value {
        self.inputs[index]
    }

    pub fn inputs(&self) -> &[Value] {
        &self.inputs
    }

    /// What the operator's own shape and type rules gave.
    pub fn output_spec(&self, index: usize) -> Result<&Spec> {
        self.outputs
            .get(index)
            .ok_or_else(|| error!("a body that asks for its output needs a shape rule"))
    }

    pub fn is_training(&self) -> bool {
        self.mode.has(Mode::TRAINING)
    }

    /// See [`Facts::is_numpy`](crate::Facts::is_numpy).
    pub fn is_numpy(&self) -> bool {
        self.mode.has(Mode::NUMPY)
    }
}
