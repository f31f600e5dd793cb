//! Runs a crate's own kernels and expressions in its unit tests, without a host.
//!
//! Compositions and gradients call other plugins' operators, so they are tested with the crate
//! `remx`: see its `load_this_plugin`.

use std::sync::LazyLock;

use ndarray::ArrayD;
use remx_abi::{
    Attr, DType, Device, Frame, KernelCall, Mode, NamedTable, Offer, OperatorRef, PartialShape,
    PortFlags, ROption, Result, Spec, Tensor, TensorFlags, Traits, ensure, error,
};

use crate::params::ToAttr;
use crate::{Element, Number};

/// Words, so that any element type is aligned.
struct Buffer {
    spec: Spec,
    words: Vec<u64>,
}

impl Buffer {
    /// Starts with a pattern that shows where a kernel wrote nothing.
    fn new(spec: Spec) -> Self {
        Self { words: vec![0x7b7b_7b7b_7b7b_7b7b; spec.bytes() / 8 + 1], spec }
    }

    fn lend(&mut self, writable: bool) -> Tensor<'_> {
        let flags = TensorFlags::NONE.with(TensorFlags::WRITABLE, writable);
        let (data, dtype) = (self.words.as_mut_ptr().cast(), self.spec.dtype());
        Tensor { data, shape: self.spec.shape().into(), dtype, device: Device::CPU, flags }
    }

    fn to_array(&self) -> ArrayD<f64> {
        let mut values = vec![0.0; self.spec.size()];
        // SAFETY: the words hold that many elements of the type.
        unsafe { f64::load(self.spec.dtype(), self.words.as_ptr().cast(), &mut values) };
        ArrayD::from_shape_vec(self.spec.shape(), values).expect("a buffer fits its shape")
    }
}

/// One call of an operator.
pub struct Case {
    name: String,
    attrs: Vec<Attr>,
    inputs: Vec<Buffer>,
    mode: Mode,
}

impl Case {
    /// By its name, not by an alias.
    pub fn new(operator: &str) -> Self {
        Self { name: operator.into(), attrs: Vec::new(), inputs: Vec::new(), mode: Mode::NONE }
    }

    pub fn attr(mut self, key: &str, value: impl ToAttr) -> Self {
        self.attrs.push(Attr::new(key, value.to_attr()));
        self
    }

    /// The next input, stored as `T`.
    pub fn input<T: Number>(self, shape: &[usize], values: &[T]) -> Self {
        self.input_as(T::DTYPE, shape, values)
    }

    /// An input that is stored as `dtype`.
    pub fn input_as<T: Number>(mut self, dtype: DType, shape: &[usize], values: &[T]) -> Self {
        let mut buffer = Buffer::new(Spec::new(shape, dtype));
        assert_eq!(buffer.spec.size(), values.len(), "the values do not fill the shape");
        // SAFETY: the words have room for that many elements of the type.
        unsafe { T::store(values, dtype, buffer.words.as_mut_ptr().cast()) };
        self.inputs.push(buffer);
        self
    }

    /// Runs it in training mode.
    pub fn training(self) -> Self {
        Self { mode: self.mode.with(Mode::TRAINING, true), ..self }
    }

    /// Infers and computes the outputs, and returns them followed by the mutated inputs.
    pub fn run(mut self) -> Result<Vec<ArrayD<f64>>> {
        static OFFERS: LazyLock<Result<Vec<Offer>>> =
            LazyLock::new(|| crate::boundary::root::collect(0));
        let is_it =
            |offer: &&Offer| offer.name == *self.name && offer.table.name() == OperatorRef::NAME;
        let offer = OFFERS.as_ref().map_err(Clone::clone)?.iter().find(is_it);
        let offer = offer.ok_or_else(|| error!("this crate has no operator {}", self.name))?;
        let table: OperatorRef = offer.table.open()?;
        // SAFETY: the item belongs to the table.
        let instance =
            unsafe { table.configure()(offer.item, self.attrs[..].into()) }.into_result()?;
        ensure!(!instance.traits.has(Traits::COMPOSITION), "a composition needs a host");
        ensure!(
            instance.inputs.len() == self.inputs.len(),
            "it takes {} inputs",
            instance.inputs.len()
        );

        let partial =
            |input: &Buffer| ROption::RSome(input.spec.shape().iter().map(|&d| d as i64).collect());
        let mut shapes: Vec<PartialShape> = self.inputs.iter().map(partial).collect();
        let mut types: Vec<DType> = self.inputs.iter().map(|input| input.spec.dtype()).collect();
        let mut out_shapes = vec![ROption::RNone; instance.outputs.len()];
        let mut out_types = vec![DType::UNKNOWN; instance.outputs.len()];
        // SAFETY: the state belongs to the table.
        unsafe {
            let (state, mode) = (&instance.state, self.mode);
            table.infer_shapes()(
                state,
                mode,
                (&mut shapes[..]).into(),
                (&mut out_shapes[..]).into(),
            )
            .into_result()?;
            table.infer_types()(state, mode, (&mut types[..]).into(), (&mut out_types[..]).into())
                .into_result()?;
        }
        let allocate = |(shape, dtype): (PartialShape, DType)| {
            let shape: Vec<usize> =
                shape.into_option()?.iter().map(|&d| d.try_into().ok()).collect::<Option<_>>()?;
            dtype.is_known().then(|| Buffer::new(Spec::new(&shape, dtype)))
        };
        let outputs: Option<Vec<Buffer>> =
            out_shapes.into_iter().zip(out_types).map(allocate).collect();
        let mut outputs = outputs.ok_or_else(|| error!("the outputs were not inferred"))?;

        let mutated = |index: usize| instance.inputs[index].flags.has(PortFlags::MUTATED);
        let lent_inputs: Vec<_> =
            self.inputs.iter_mut().enumerate().map(|(i, b)| b.lend(mutated(i))).collect();
        let lent_outputs: Vec<_> = outputs.iter_mut().map(|buffer| buffer.lend(true)).collect();
        let call = KernelCall {
            inputs: lent_inputs[..].into(),
            outputs: lent_outputs[..].into(),
            mode: self.mode,
            random_key: [0, instance.traits.has(Traits::RANDOM).into()],
            frame: Frame(std::ptr::null()),
        };
        // SAFETY: the state belongs to the table, and each tensor is a separate buffer.
        unsafe { table.run()(&instance.state, &call) }.into_result()?;
        let changed =
            self.inputs.iter().enumerate().filter(|(i, _)| mutated(*i)).map(|(_, buffer)| buffer);
        Ok(outputs.iter().chain(changed).map(Buffer::to_array).collect())
    }
}
