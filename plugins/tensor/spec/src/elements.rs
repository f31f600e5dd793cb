//! Operands that are converted a piece at a time.
//!
//! `Call::input_slice` and `Call::output_slice` convert a whole tensor, which for bytes takes four or
//! eight times its memory.

use std::ops::Range;

use remx_sdk::Element;
use remx_sdk::prelude::*;

/// The most elements that are converted at once.
pub const PIECE: usize = 2048;

/// An input's elements as `T`.
#[derive(Clone, Copy)]
pub enum Elements<'a, T> {
    Native(&'a [T]),
    Converted(Stored<'a, T>),
}

#[derive(Clone, Copy)]
pub struct Stored<'a, T> {
    bytes: &'a [u8],
    dtype: DType,
    load: unsafe fn(DType, *const u8, &mut [T]),
}

impl<'a, T: Element> Elements<'a, T> {
    pub fn of(call: &'a Call, input: usize) -> Self {
        let (dtype, size) = (call.dtype(In(input)), call.size(In(input)));
        if T::is_native(dtype) || size == 0 {
            return Self::Native(call.input_slice(input));
        }
        // SAFETY: the tensor has that many bytes, and nothing writes an input during the call.
        let bytes =
            unsafe { std::slice::from_raw_parts(call.raw(In(input)).data, size * dtype.size()) };
        Self::Converted(Stored { bytes, dtype, load: T::load })
    }
}

impl<'a, T: Copy + Default> Elements<'a, T> {
    pub fn size(&self) -> usize {
        match self {
            Self::Native(all) => all.len(),
            Self::Converted(stored) => stored.bytes.len() / stored.dtype.size(),
        }
    }

    /// Fills `out` with the elements from `start` on.
    #[inline]
    pub fn copy_to(&self, start: usize, out: &mut [T]) {
        match self {
            Self::Native(all) => out.copy_from_slice(&all[start..][..out.len()]),
            Self::Converted(Stored { bytes, dtype, load }) => {
                let source = &bytes[start * dtype.size()..][..out.len() * dtype.size()];
                // SAFETY: `source` holds as many elements of the tensor as `out` has room for.
                unsafe { load(*dtype, source.as_ptr(), out) }
            }
        }
    }

    #[inline]
    pub fn get(&self, index: usize) -> T {
        let mut element = [T::default()];
        self.copy_to(index, &mut element);
        element[0]
    }

    pub fn reader(self) -> Reader<'a, T> {
        Reader { elements: self, first: 0, window: Vec::new() }
    }

    /// Calls `body` with each element, in order.
    pub fn for_each(self, mut body: impl FnMut(T)) {
        let mut reader = self.reader();
        pieces(0..self.size()).for_each(|piece| reader.read(piece).iter().for_each(|&x| body(x)));
    }
}

impl Elements<'_, i64> {
    /// The lowest element, if it is below zero.
    pub fn lowest_negative(self) -> Option<i64> {
        let mut lowest = 0;
        self.for_each(|element| lowest = element.min(lowest));
        (lowest < 0).then_some(lowest)
    }
}

/// A range, cut into those that a [`Reader`] can read.
#[inline]
pub fn pieces(range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(PIECE).map(move |start| start..range.end.min(start + PIECE))
}

/// One thread's access to [`Elements`]. It converts ahead, so that short reads are cheap.
pub struct Reader<'a, T> {
    elements: Elements<'a, T>,
    first: usize,
    window: Vec<T>,
}

impl<T: Copy + Default> Reader<'_, T> {
    /// At most [`PIECE`] elements.
    #[inline]
    pub fn read(&mut self, range: Range<usize>) -> &[T] {
        if let Elements::Native(all) = self.elements {
            return &all[range];
        }
        if range.start < self.first || range.end > self.first + self.window.len() {
            self.advance_to(range.start);
        }
        &self.window[range.start - self.first..range.end - self.first]
    }

    #[inline(never)]
    fn advance_to(&mut self, first: usize) {
        self.first = first;
        self.window.resize(PIECE.min(self.elements.size() - first), T::default());
        self.elements.copy_to(first, &mut self.window);
    }
}

/// An output, which takes numbers of any type.
struct Results<'a> {
    bytes: &'a mut [u8],
    dtype: DType,
}

impl<'a> Results<'a> {
    /// # Safety
    /// Nothing else may use the output while the result lives.
    unsafe fn of(call: &'a Call, output: usize) -> Self {
        let (dtype, size) = (call.dtype(Out(output)), call.size(Out(output)));
        let data = call.raw(Out(output)).data;
        if size == 0 {
            return Self { bytes: &mut [], dtype };
        }
        // SAFETY: the caller's promise, and the tensor is writable and has that many bytes.
        Self { bytes: unsafe { std::slice::from_raw_parts_mut(data, size * dtype.size()) }, dtype }
    }

    fn write<T: Number>(&mut self, start: usize, values: &[T]) {
        let size = self.dtype.size();
        let target = &mut self.bytes[start * size..][..values.len() * size];
        // SAFETY: `target` is room for as many elements of the tensor as there are values.
        unsafe { T::store(values, self.dtype, target.as_mut_ptr()) }
    }
}

/// Fills an output, of which the kernel takes no slice, in parallel runs of `length` elements. `body`
/// gets the position of a run's first element, and takes about `cost` operations.
pub fn fill_output<T: Number>(
    call: &Call,
    output: usize,
    (length, cost): (usize, usize),
    body: &(dyn Fn(usize, &mut [T]) + Sync),
) {
    // SAFETY: no slice of it is taken, and `body` cannot reach the call, which is not `Sync`.
    let Results { bytes, dtype } = unsafe { Results::of(call, output) };
    parallel::rows(bytes, length * dtype.size(), cost, |run, bytes| {
        let mut values = vec![T::zero(); bytes.len() / dtype.size()];
        body(run * length, &mut values);
        Results { bytes, dtype }.write(0, &values);
    });
}

/// Fills an output, of which the kernel takes no slice, with 1 at these places and 0 elsewhere.
pub fn mark_output(call: &Call, output: usize, places: impl Iterator<Item = usize> + Send) {
    // SAFETY: no slice of it is taken, and `places` cannot reach the call, which is not `Sync`.
    let mut results = unsafe { Results::of(call, output) };
    results.bytes.fill(0);
    places.for_each(|place| results.write(place, &[1i32]));
}
