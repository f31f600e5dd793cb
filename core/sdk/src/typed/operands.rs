//! From a call's operands to a function's arguments, and from its results back.

use std::cell::RefCell;
use std::ops::Range;

use ndarray::{Array, ArrayView, ArrayViewMut, Dimension};
use remx_abi::{DType, Result, Spec, Tuple};

use super::{Function, Stored, rules};
use crate::arrays;
use crate::{Call, Element, Port, Random, parallel, scratch};

/// The ports of one argument.
#[derive(Clone)]
pub struct Place {
    is_output: bool,
    indices: Range<usize>,
}

impl Place {
    pub(super) fn inputs(indices: Range<usize>) -> Self {
        Self { is_output: false, indices }
    }

    pub(super) fn outputs(indices: Range<usize>) -> Self {
        Self { is_output: true, indices }
    }

    fn port(&self) -> Port {
        let count = self.indices.len();
        assert!(count == 1, "an argument for {count} arrays must be an `Option` or a `Vec`");
        if self.is_output { Port::Out(self.indices.start) } else { Port::In(self.indices.start) }
    }
}

/// Stores a result in a type.
type Delivery = Box<dyn FnOnce(DType) -> Result<arrays::Array>>;

pub struct Operands<'a> {
    call: &'a Call<'a>,
    places: Vec<Place>,
    /// The stored type that chooses `T`.
    pub dtype: DType,
    pub(super) results: RefCell<Vec<Delivery>>,
}

impl<'a> Operands<'a> {
    /// From each argument's place, and whether its elements are `T`.
    pub(super) fn new(call: &'a Call<'a>, arguments: impl Iterator<Item = (Place, bool)>) -> Self {
        let (places, is_generic): (Vec<Place>, Vec<bool>) = arguments.unzip();
        let generic =
            places.iter().zip(is_generic).filter(|(place, it)| *it && !place.indices.is_empty());
        let first = |place: &Place| Place {
            indices: place.indices.start..place.indices.start + 1,
            ..*place
        };
        let dtype = generic.map(|(place, _)| call.dtype(first(place).port())).next();
        Self { call, places, dtype: dtype.unwrap_or(DType::F32), results: RefCell::default() }
    }

    /// The inputs, and then the outputs that the call has.
    pub(super) fn of_forward<F: Function>(function: &F, call: &'a Call<'a>) -> Self {
        let inputs = rules::ports(function, call.input_count()).into_iter().map(Place::inputs);
        let outputs = (0..call.output_count()).map(|index| Place::outputs(index..index + 1));
        let is_generic = |stored| matches!(stored, Stored::AnyFloat | Stored::Any);
        let generic =
            F::INPUTS.iter().chain(F::OUTPUTS).map(|argument| is_generic(argument.stored));
        Self::new(call, inputs.chain(outputs).zip(generic))
    }

    pub fn take<A: Take<'a>>(&self, argument: usize) -> A {
        A::take(self.call, &self.places[argument])
    }

    pub fn call(&self) -> &'a Call<'a> {
        self.call
    }

    pub fn random(&self) -> Random {
        self.call.random()
    }
}

/// What an argument can be.
pub trait Take<'a> {
    fn take(call: &'a Call<'a>, place: &Place) -> Self;
}

impl<'a, T: Element> Take<'a> for &'a [T] {
    fn take(call: &'a Call<'a>, place: &Place) -> Self {
        call.input_slice(call.position(place.port()))
    }
}

impl<'a, T: Element> Take<'a> for &'a mut [T] {
    fn take(call: &'a Call<'a>, place: &Place) -> Self {
        const BLOCK: usize = 1 << 15;
        match place.port() {
            Port::In(index) => call.mutated_slice(index),
            Port::Out(index) if call.is_zeroed(Port::Out(index)) => call.output_slice(index),
            Port::Out(index) => {
                let out = call.output_slice(index);
                parallel::rows(out, BLOCK, BLOCK, |_, block| block.fill(T::default()));
                out
            }
        }
    }
}

/// The first axis of a fixed rank stands for all the leading ones.
fn dimensions<D: Dimension>(shape: &[usize]) -> D {
    let rank = D::NDIM.unwrap_or(shape.len());
    let fits = if rank == 0 { shape.iter().all(|&dim| dim == 1) } else { rank <= shape.len() + 1 };
    assert!(fits, "shape {} has no view of rank {rank}", Tuple(shape));
    let mut dimensions = D::zeros(rank);
    if let Some((first, rest)) = dimensions.slice_mut().split_first_mut() {
        let (leading, last) = shape.split_at(shape.len() - rest.len());
        *first = leading.iter().product();
        rest.copy_from_slice(last);
    }
    dimensions
}

impl<'a, T: Element, D: Dimension> Take<'a> for ArrayView<'a, T, D> {
    fn take(call: &'a Call<'a>, place: &Place) -> Self {
        let shape: D = dimensions(call.shape(place.port()));
        Self::from_shape(shape, Take::take(call, place)).expect("a tensor fits its shape")
    }
}

impl<'a, T: Element, D: Dimension> Take<'a> for ArrayViewMut<'a, T, D> {
    fn take(call: &'a Call<'a>, place: &Place) -> Self {
        let shape: D = dimensions(call.shape(place.port()));
        Self::from_shape(shape, Take::take(call, place)).expect("a tensor fits its shape")
    }
}

impl<'a, A: Take<'a>> Take<'a> for Option<A> {
    fn take(call: &'a Call<'a>, place: &Place) -> Self {
        (!place.indices.is_empty()).then(|| A::take(call, place))
    }
}

impl<'a, A: Take<'a>> Take<'a> for Vec<A> {
    fn take(call: &'a Call<'a>, place: &Place) -> Self {
        let one = |index| A::take(call, &Place { indices: index..index + 1, ..*place });
        place.indices.clone().map(one).collect()
    }
}

/// What a function can return.
pub trait Returned {
    fn deliver(self, operands: &Operands) -> Result<()>;
}

impl Returned for () {
    fn deliver(self, _: &Operands) -> Result<()> {
        Ok(())
    }
}

impl<R: Returned> Returned for Result<R> {
    fn deliver(self, operands: &Operands) -> Result<()> {
        self?.deliver(operands)
    }
}

impl<T: Element, D: Dimension + 'static> Returned for Array<T, D> {
    fn deliver(self, operands: &Operands) -> Result<()> {
        operands.results.borrow_mut().push(Box::new(move |dtype| {
            let values = scratch::collect(self.iter().copied());
            let array =
                arrays::Array::allocate(&Spec::new(self.shape(), dtype), remx_abi::Device::CPU)?;
            let target = array.address_mut()?;
            // SAFETY: the array is new, and has as many elements of its type.
            unsafe {
                match T::is_native(dtype) {
                    true => {
                        target.cast::<T>().copy_from_nonoverlapping(values.as_ptr(), values.len())
                    }
                    false => T::store(&values, dtype, target),
                }
            }
            Ok(array)
        }));
        Ok(())
    }
}

impl<T: Element> Returned for Vec<T> {
    fn deliver(self, operands: &Operands) -> Result<()> {
        Array::from_vec(self).deliver(operands)
    }
}

macro_rules! tuples {
    ($(($($part:ident $index:tt),*))*) => {$(
        impl<$($part: Returned),*> Returned for ($($part,)*) {
            fn deliver(self, operands: &Operands) -> Result<()> {
                $(self.$index.deliver(operands)?;)*
                Ok(())
            }
        }
    )*};
}
tuples! {
    (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}
