//! Runs a pass block by block. A block stays in the vector registers from one instruction to the next,
//! so a chain of steps costs about what it would as compiled code.

use std::marker::PhantomData;
use std::ops::Range;

use remx_sdk::expr::Primitive as P;
use remx_sdk::simd::{Level, Simd, Vector, hint};

use super::code;
use super::passes::Instruction;
use crate::expression::primitives::{self, Computed, Operand, Row};

/// The values of a block: eight registers of AVX2.
pub const BLOCK: usize = 64;
const MOST_VECTORS: usize = BLOCK / 4;

/// Where a slot's first block is, and the bytes from there to the next.
#[derive(Clone, Copy)]
pub struct Place {
    pub start: *mut u8,
    pub step: usize,
}

/// The vectors that a block of `T` is made of.
pub trait Lanes<T>: Copy {
    type Vector: Copy;
    const WIDTH: usize;

    fn splat(self, value: T) -> Self::Vector;

    /// # Safety
    /// A whole vector must be readable at `from`.
    unsafe fn read(self, from: *const T) -> Self::Vector;

    /// # Safety
    /// A whole vector must be writable at `to`.
    unsafe fn write(self, vector: Self::Vector, to: *mut T);

    fn apply<const CODE: u32>(
        self,
        a: Self::Vector,
        b: Self::Vector,
        c: Self::Vector,
    ) -> Self::Vector;
}

#[derive(Clone, Copy)]
pub struct Vectors<S>(pub S);

impl<S: Simd> Lanes<f32> for Vectors<S> {
    type Vector = S::Vector;
    const WIDTH: usize = S::LANES;

    #[inline(always)]
    fn splat(self, value: f32) -> S::Vector {
        self.0.splat(value)
    }

    #[inline(always)]
    unsafe fn read(self, from: *const f32) -> S::Vector {
        // SAFETY: the caller's promise.
        unsafe { self.0.read(from) }
    }

    #[inline(always)]
    unsafe fn write(self, vector: S::Vector, to: *mut f32) {
        // SAFETY: the caller's promise.
        unsafe { vector.write(to) }
    }

    #[inline(always)]
    fn apply<const CODE: u32>(self, a: S::Vector, b: S::Vector, c: S::Vector) -> S::Vector {
        primitives::apply::<S, CODE>(self.0, a, b, c)
    }
}

/// For the wide types, which the compiler vectorises as far as it can.
#[derive(Clone, Copy, Default)]
pub struct Plain<T>(PhantomData<T>);

impl<T: Computed> Lanes<T> for Plain<T> {
    type Vector = [T; 4];
    const WIDTH: usize = 4;

    #[inline(always)]
    fn splat(self, value: T) -> [T; 4] {
        [value; 4]
    }

    #[inline(always)]
    unsafe fn read(self, from: *const T) -> [T; 4] {
        // SAFETY: the caller's promise.
        unsafe { from.cast::<[T; 4]>().read() }
    }

    #[inline(always)]
    unsafe fn write(self, vector: [T; 4], to: *mut T) {
        // SAFETY: the caller's promise.
        unsafe { to.cast::<[T; 4]>().write(vector) }
    }

    #[inline(always)]
    fn apply<const CODE: u32>(self, a: [T; 4], b: [T; 4], c: [T; 4]) -> [T; 4] {
        std::array::from_fn(|lane| T::apply(P(CODE), a[lane], b[lane], c[lane]))
    }
}

/// # Safety
/// A block must be writable at `to`.
#[inline(always)]
pub unsafe fn fill<T, L: Lanes<T>>(l: L, to: *mut T, value: T) {
    let vector = l.splat(value);
    for at in (0..BLOCK).step_by(L::WIDTH) {
        // SAFETY: the caller's promise.
        unsafe { l.write(vector, to.add(at)) };
    }
}

/// Combines all values of a block, as a tree. The block is left with arbitrary values.
///
/// # Safety
/// It must be writable.
#[inline(always)]
pub unsafe fn fold<T: Computed, L: Lanes<T>, const CODE: u32>(l: L, block: *mut T) -> T {
    let mut half = BLOCK / 2;
    // SAFETY: both halves are inside the block.
    unsafe {
        while half >= L::WIDTH {
            for at in (0..half).step_by(L::WIDTH) {
                let (a, b) = (l.read(block.add(at)), l.read(block.add(at + half)));
                l.write(l.apply::<CODE>(a, b, b), block.add(at));
            }
            half /= 2;
        }
        while half >= 1 {
            for at in 0..half {
                *block.add(at) =
                    T::apply(P(CODE), *block.add(at), *block.add(at + half), T::zero());
            }
            half /= 2;
        }
        *block
    }
}

/// One of the instructions that have a single slot.
///
/// # Safety
/// A block must be at `memory`, and be writable if the instruction writes it.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
unsafe fn step<T: Computed, L: Lanes<T>, const CODE: u8>(
    l: L,
    x: &mut [L::Vector; MOST_VECTORS],
    memory: *mut T,
) {
    macro_rules! apply {
        ($primitive:ident($a:expr, $b:expr, $c:expr)) => {
            l.apply::<{ P::$primitive.0 }>($a, $b, $c)
        };
        ($primitive:ident($a:expr, $b:expr)) => {
            apply!($primitive($a, $b, $a))
        };
    }
    let zero = l.splat(T::zero());
    let mut sums = [zero; 2];
    for i in 0..BLOCK / L::WIDTH {
        let (a, at) = (x[i], memory.wrapping_add(i * L::WIDTH));
        // SAFETY: the caller's promise.
        unsafe {
            match CODE {
                code::LOAD => x[i] = l.read(at),
                code::STORE => l.write(a, at),
                code::ADD => x[i] = apply!(ADD(a, l.read(at))),
                code::SUBTRACT => x[i] = apply!(SUB(a, l.read(at))),
                code::SUBTRACT_FROM => x[i] = apply!(SUB(l.read(at), a, a)),
                code::MULTIPLY => x[i] = apply!(MUL(a, l.read(at))),
                code::DIVIDE => x[i] = apply!(DIV(a, l.read(at))),
                code::EQUAL => x[i] = apply!(EQ(a, l.read(at))),
                code::LESS => x[i] = apply!(LT(a, l.read(at))),
                code::LESS_OR_EQUAL => x[i] = apply!(LE(a, l.read(at))),
                code::NEGATE => x[i] = apply!(NEG(a, a)),
                code::EXP => x[i] = apply!(EXP(a, a)),
                code::MASK => x[i] = apply!(SELECT(l.read(at), a, zero)),
                code::ADD_TO => l.write(apply!(ADD(a, l.read(at))), at),
                code::RAISE_TO => l.write(apply!(MAX(a, l.read(at))), at),
                code::CHECK => sums[i % 2] = if i < 2 { a } else { apply!(ADD(sums[i % 2], a)) },
                _ => unreachable!("the instruction has several slots"),
            }
        }
    }
    if CODE == code::CHECK {
        let sum = apply!(ADD(sums[0], sums[1]));
        // SAFETY: the caller's promise.
        unsafe { l.write(apply!(ADD(sum, l.read(memory))), memory) };
    }
}

/// # Safety
/// Each slot must have a place, with whole blocks for these indices. Those that are written must overlap
/// no other.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
pub unsafe fn run<T: Computed, L: Lanes<T>>(
    (l, level): (L, Level),
    instructions: &[Instruction<T>],
    places: &[Place],
    blocks: Range<usize>,
) {
    let mut x = [l.splat(T::zero()); MOST_VECTORS];
    for block in blocks {
        for Instruction { code, slots, function } in instructions {
            // SAFETY: the caller's promise, and `passes` writes no other code.
            unsafe {
                let place = |slot: usize| places.get_unchecked(slots[slot] as usize);
                let address = |slot: usize| {
                    place(slot).start.wrapping_add(block * place(slot).step).cast::<T>()
                };
                let memory = address(0);
                macro_rules! dispatch {
                    ($($single:ident)*; $($pair:literal)*; $($others:tt)*) => {
                        match *code {
                            $(code::$single => step::<T, L, { code::$single }>(l, &mut x, memory),)*
                            $($pair => {
                                const PAIR: (u8, u8) = code::PAIRS[$pair - code::FIRST_PAIR as usize];
                                step::<T, L, { PAIR.0 }>(l, &mut x, memory);
                                step::<T, L, { PAIR.1 }>(l, &mut x, address(1));
                            })*
                            $($others)*
                        }
                    };
                }
                dispatch! {
                    LOAD STORE ADD SUBTRACT SUBTRACT_FROM MULTIPLY DIVIDE EQUAL LESS LESS_OR_EQUAL NEGATE EXP
                    MASK ADD_TO RAISE_TO CHECK;
                    19 20 21 22 23 24 25 26 27 28;
                    code::SELECT => for i in 0..BLOCK / L::WIDTH {
                        let (then, otherwise) = (memory.add(i * L::WIDTH), address(1).add(i * L::WIDTH));
                        x[i] = l.apply::<{ P::SELECT.0 }>(x[i], l.read(then), l.read(otherwise));
                    },
                    code::PREFETCH => for line in 0..BLOCK * size_of::<T>() / 64 {
                        hint(memory.wrapping_byte_add(64 * line).cast());
                    },
                    code::CALL => {
                        let (primitive, function, is_constant) = function.expect("a call has a function");
                        let operand = |i: usize| Operand { values: address(i + 1), is_uniform: is_constant[i] };
                        let (operands, out) = ([operand(0), operand(1), operand(2)], memory);
                        function(&Row { level, primitive, operands, out, len: BLOCK, ahead: out, streams: false });
                        step::<T, L, { code::LOAD }>(l, &mut x, memory);
                    }
                    _ => unreachable!("there is no such instruction"),
                }
            }
        }
    }
}
