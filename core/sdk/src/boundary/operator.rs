use std::sync::LazyLock;

use remx_abi::abi_stable::prefix_type::PrefixTypeTrait;
use remx_abi::{
    Attr, Builder, ComposeCall, DType, Error, Expression, GradientCall, Instance, Item, KernelCall,
    Mode, Object, OperatorTable, Outcome, PartialShape, RSlice, RSliceMut, RVec, Result, Schema,
    StorageKind, Table, Traits, ValueId, ensure, guard,
};

use crate::expr::rows::{self, Outline};
use crate::expr::{Formula, interpret};
use crate::gradient::{BACKWARD_PREFIX, GRADIENT_COUNT, HAS_STATE, OPERAND_COUNT};
use crate::graph;
use crate::infer::Facts;
use crate::operator::{Body, Provides};
use crate::params::{Attrs, ParamInfo};
use crate::{Backward, Call, Definition, Forward, Operator, Port, Shapes, Signature, Types, Value};

type Parse = Box<dyn Fn(&mut Attrs) -> Result<Box<dyn Operator>> + Sync>;

pub(crate) struct OfferedOperator {
    pub definition: Definition,
    params: fn() -> Vec<ParamInfo>,
    upgrade: fn(u32, &mut Vec<(String, String)>),
    parse: Parse,
}

/// Makes an operator from its attributes.
pub(crate) type Make<T> = &'static (dyn Fn(&mut Attrs) -> Result<T> + Sync);

impl OfferedOperator {
    pub fn new<T: Operator>(
        definition: Definition,
        params: fn() -> Vec<ParamInfo>,
        make: Make<T>,
    ) -> Self {
        Self {
            definition,
            params,
            upgrade: T::upgrade,
            parse: Box::new(|attrs| Ok(Box::new(make(attrs)?))),
        }
    }

    pub fn backward<T: Operator>(forward: Definition, make: Make<T>) -> Self {
        let definition =
            Definition::new(format!("{BACKWARD_PREFIX}{}", forward.name).leak()).internal();
        let parse = move |attrs: &mut Attrs| -> Result<Box<dyn Operator>> {
            let counts = [attrs.parse(OPERAND_COUNT, None)?, attrs.parse(GRADIENT_COUNT, None)?];
            let has_state = attrs.parse(HAS_STATE, None)?;
            let forward_signature = forward.signature(attrs)?;
            Ok(Box::new(BackwardKernel {
                forward: Box::new(make(attrs)?),
                counts,
                has_state,
                forward_signature,
            }))
        };
        Self::bare(definition, Box::new(parse))
    }

    pub fn unavailable(definition: Definition, reason: Error) -> Self {
        Self::bare(definition, Box::new(move |_| Err(reason.clone())))
    }

    fn bare(definition: Definition, parse: Parse) -> Self {
        Self { definition, params: Vec::new, upgrade: |_, _| {}, parse }
    }
}

/// [`Operator::backward`] as an operator. The gradient that calls it states its outputs.
struct BackwardKernel {
    forward: Box<dyn Operator>,
    counts: [usize; 2],
    has_state: bool,
    /// As the forward operator's definition has it.
    forward_signature: Signature,
}

impl Operator for BackwardKernel {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.set_inputs((0..self.counts[0]).map(|index| format!("operand{index}")));
        signature.set_outputs((0..self.counts[1]).map(|index| format!("gradient{index}")));
        signature.state_input = self.has_state;
        // If the forward kernel calls a frontend, so may this one.
        let mut forward = self.forward_signature.clone();
        self.forward.signature(&mut forward)?;
        if forward.traits.has(Traits::REENTRANT) {
            signature.reentrant();
        }
        if forward.traits.has(Traits::ANY_DEVICE) {
            signature.any_device();
        }
        Ok(())
    }

    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn types(&self, _: &mut Types) -> Result<()> {
        Ok(())
    }

    fn storage(&self, inputs: &[StorageKind], outputs: &mut [StorageKind]) -> Result<bool> {
        self.forward.backward_storage(inputs, outputs)
    }

    fn compute(&self, call: &Call) -> Result<()> {
        self.forward.backward(call)
    }

    fn gradient(&self, backward: &Backward) -> Result<Vec<Value>> {
        self.forward.backward_gradient(backward)
    }

    fn provides(&self) -> Provides {
        let gradient = self.forward.provides().backward_gradient;
        Provides {
            body: Body::Kernel,
            shapes: true,
            gradient,
            backward_gradient: false,
            float: None,
        }
    }

    fn has_backward() -> bool {
        false
    }
}

struct State {
    name: &'static str,
    attrs: Vec<Attr>,
    operator: Box<dyn Operator>,
    signature: Signature,
    /// For an expression with axes, which to the host is a composition.
    rows: Option<Outline>,
}

/// # Safety
/// `object` must come from `configure`.
unsafe fn with_state<R>(object: &Object, body: impl FnOnce(&State) -> Result<R>) -> Outcome<R> {
    // SAFETY: the caller's promise.
    guard(|| body(unsafe { object.get() }))
}

unsafe extern "C" fn describe_operator(item: Item) -> Outcome<Schema> {
    // SAFETY: the host's promise.
    let offered: &OfferedOperator = unsafe { item.get() };
    guard(|| Ok(offered.definition.schema((offered.params)())))
}

unsafe extern "C" fn upgrade(item: Item, version: u32, attrs: RVec<Attr>) -> Outcome<RVec<Attr>> {
    // SAFETY: the host's promise.
    let offered: &OfferedOperator = unsafe { item.get() };
    guard(|| {
        let mut pairs =
            attrs.into_iter().map(|attr| (attr.key.into(), attr.value.into())).collect();
        (offered.upgrade)(version, &mut pairs);
        Ok(pairs.into_iter().map(|(key, value)| Attr::new(key, value)).collect())
    })
}

unsafe extern "C" fn configure(item: Item, attrs: RSlice<'_, Attr>) -> Outcome<Instance> {
    // SAFETY: the host's promise.
    let offered: &OfferedOperator = unsafe { item.get() };
    guard(|| {
        let operator = (offered.parse)(&mut Attrs::new(&attrs).allowing(offered.definition.count))?;
        let mut signature = offered.definition.signature(&mut Attrs::new(&attrs))?;
        operator.signature(&mut signature)?;
        let Provides { mut body, mut shapes, gradient, .. } = operator.provides();
        // The types are not known yet, so a formula that fails for float32 may still be good.
        let outline = || {
            let trace = || Ok(Outline::of(signature.inputs.len(), |it| operator.expression(it)));
            guard(trace).into_result().ok()?
        };
        let rows =
            (body == Body::Expression && signature.mutated().is_empty()).then(outline).flatten();
        if rows.is_some() {
            (body, shapes) = (Body::Composition, true);
        }
        // A derived gradient would read a mutated input after it has changed.
        let gradient = gradient || body == Body::Expression && signature.mutated().is_empty();
        let reads_data = signature.traits.has(Traits::READS_DATA);
        ensure!(
            !reads_data || body == Body::Composition && !gradient,
            "only a composition without a gradient of its own can read data"
        );
        let traits = (signature.traits)
            .with(Traits::EXPRESSION, body == Body::Expression)
            .with(Traits::COMPOSITION, body == Body::Composition)
            .with(Traits::TRACED_SHAPES, body == Body::Composition && !shapes && !reads_data)
            .with(Traits::GRADIENT, gradient);
        let can_save = body == Body::Kernel || !signature.state_output;
        ensure!(can_save, "only a kernel can be stateful");
        let [inputs, outputs] = signature.all_ports();
        let state = State {
            name: offered.definition.name,
            attrs: attrs.to_vec(),
            operator,
            signature,
            rows,
        };
        Ok(Instance { state: Object::new(state), inputs, outputs, traits })
    })
}

unsafe extern "C" fn infer_shapes(
    state: &Object,
    mode: Mode,
    mut inputs: RSliceMut<'_, PartialShape>,
    mut outputs: RSliceMut<'_, PartialShape>,
) -> Outcome<()> {
    let infer = |State { operator, signature, rows, .. }: &State| {
        let saved = PartialShape::RSome([1][..].into());
        let mut shapes = Facts::new(signature, mode, &mut inputs, &mut outputs, saved);
        match rows {
            Some(outline) if !operator.provides().shapes => outline.infer(&mut shapes),
            _ => operator.shapes(&mut shapes),
        }
    };
    // SAFETY: the host's promise.
    unsafe { with_state(state, infer) }
}

unsafe extern "C" fn infer_types(
    state: &Object,
    mode: Mode,
    mut inputs: RSliceMut<'_, DType>,
    mut outputs: RSliceMut<'_, DType>,
) -> Outcome<()> {
    let infer = |State { operator, signature, .. }: &State| {
        let mut types = Facts::new(signature, mode, &mut inputs, &mut outputs, DType::U8);
        operator.types(&mut types)?;
        operator.provides().float.map_or(Ok(()), |port| types.require_float(port))
    };
    // SAFETY: the host's promise.
    unsafe { with_state(state, infer) }
}

unsafe extern "C" fn infer_storage(
    state: &Object,
    inputs: RSlice<'_, StorageKind>,
    mut outputs: RSliceMut<'_, StorageKind>,
) -> Outcome<bool> {
    let infer = |State { operator, signature, .. }: &State| {
        let (inputs, outputs) =
            (&inputs[..signature.inputs.len()], &mut outputs[..signature.outputs.len()]);
        Ok(operator.storage(inputs, outputs)? && operator.provides().body != Body::Expression)
    };
    // SAFETY: the host's promise.
    unsafe { with_state(state, infer) }
}

impl State {
    fn formula(&self, input_types: &[DType]) -> Result<Formula> {
        let formula = Formula::trace(input_types, |inputs| self.operator.expression(inputs));
        ensure!(
            !formula.has_axes(),
            "a formula with an axis can neither mutate an input nor have that axis only for some types"
        );
        Ok(formula)
    }

    /// An own shape rule may leave out the axes of length 1.
    fn compose_rows(&self, forward: &Forward) -> Result<Vec<Value>> {
        let types: Vec<DType> = forward.inputs().iter().map(|input| input.dtype()).collect();
        let formula = Formula::trace_with_derivatives(&types, |it| self.operator.expression(it));
        let outputs: Vec<DType> = forward.outputs.iter().map(|output| output.dtype()).collect();
        let results =
            rows::emit(&formula, forward.inputs(), &outputs)?.into_iter().zip(forward.outputs);
        Ok(results.map(|(result, output)| result.reshape(output.shape())).collect())
    }
}

unsafe extern "C" fn expression(state: &Object, inputs: RSlice<'_, DType>) -> Outcome<Expression> {
    // SAFETY: the host's promise.
    unsafe { with_state(state, |state| Ok(state.formula(&inputs)?.expression)) }
}

fn values(ids: &[ValueId]) -> Vec<Value> {
    ids.iter().copied().map(Value::of).collect()
}

unsafe extern "C" fn compose<const LOWER: bool>(
    state: &Object,
    call: &ComposeCall<'_>,
) -> Outcome<RVec<ValueId>> {
    let emit = |state: &State| {
        let body = || {
            let (inputs, mode) = (values(&call.inputs), call.builder.mode);
            let forward = Forward { inputs, outputs: &call.outputs, mode };
            match state.rows {
                Some(_) => state.compose_rows(&forward),
                None if LOWER => state.operator.lower(&forward),
                None => state.operator.compose(&forward),
            }
        };
        Ok(graph::build(call.builder, body)?.into())
    };
    // SAFETY: the host's promise.
    unsafe { with_state(state, emit) }
}

unsafe extern "C" fn gradient(state: &Object, call: &GradientCall<'_>) -> Outcome<RVec<ValueId>> {
    let emit = |state: &State| {
        let (outputs, saved) = call.outputs.split_at(state.signature.outputs.len());
        let (inputs, received) = call.inputs.split_at(state.signature.inputs.len());
        let backward = || Backward {
            name: state.name,
            attrs: &state.attrs,
            inputs: values(inputs),
            outputs: values(outputs),
            state: values(saved).pop().or(values(received).pop()),
            output_grads: values(&call.output_gradients),
            wanted: &call.wanted,
            mode: call.builder.mode,
        };
        let mut gradients = graph::build(call.builder, || state.operator.gradient(&backward()))?;
        gradients.resize(gradients.len().max(call.inputs.len()), ValueId::NONE);
        Ok(gradients.into())
    };
    // SAFETY: the host's promise.
    unsafe { with_state(state, emit) }
}

unsafe extern "C" fn update_statistics(
    state: &Object,
    builder: Builder,
    operands: RSlice<'_, ValueId>,
) -> Outcome<()> {
    let emit = |state: &State| {
        let (inputs, outputs) = operands.split_at(state.signature.inputs.len());
        let update = || state.operator.update_statistics(&values(inputs), &values(outputs));
        graph::build(builder, || update().map(|()| Vec::new())).map(drop)
    };
    // SAFETY: the host's promise.
    unsafe { with_state(state, emit) }
}

unsafe extern "C" fn run(state: &Object, call: &KernelCall<'_>) -> Outcome<()> {
    // SAFETY: the host lends valid tensors.
    let call = unsafe { Call::new(call) };
    let compute = |state: &State| {
        let call = call.counting([state.signature.inputs.len(), state.signature.outputs.len()]);
        if state.operator.provides().body == Body::Expression {
            let dtypes: Vec<DType> =
                (0..call.input_count()).map(|i| call.dtype(Port::In(i))).collect();
            interpret(&state.formula(&dtypes)?, &call, &state.signature.mutated())?;
        } else {
            state.operator.compute(&call)?;
        }
        call.complete()
    };
    // SAFETY: the host's promise.
    unsafe { with_state(state, compute) }
}

pub(crate) fn table() -> Table {
    static TABLE: LazyLock<Table> = LazyLock::new(|| {
        let describe = describe_operator;
        let table = OperatorTable {
            describe,
            upgrade,
            configure,
            infer_shapes,
            infer_types,
            expression,
            compose: compose::<false>,
            lower: compose::<true>,
            gradient,
            infer_storage,
            run,
            update_statistics,
        };
        Table::new(table.leak_into_prefix())
    });
    *TABLE
}
