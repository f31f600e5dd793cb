//! The machine's instructions. `x` is the accumulator, and `m` the instruction's slot.

pub const LOAD: u8 = 0;
pub const STORE: u8 = 1;
pub const ADD: u8 = 2;
pub const SUBTRACT: u8 = 3;
/// `m - x`
pub const SUBTRACT_FROM: u8 = 4;
pub const MULTIPLY: u8 = 5;
pub const DIVIDE: u8 = 6;
pub const EQUAL: u8 = 7;
pub const LESS: u8 = 8;
pub const LESS_OR_EQUAL: u8 = 9;
pub const NEGATE: u8 = 10;
pub const EXP: u8 = 11;
/// `x` where `m` is not 0, else 0.
pub const MASK: u8 = 12;
/// `m += x`
pub const ADD_TO: u8 = 13;
/// `m = max(m, x)`
pub const RAISE_TO: u8 = 14;
/// Adds all vectors of `x` to the first of `m`.
pub const CHECK: u8 = 15;
/// `m` where `x` is not 0, else the second slot.
pub const SELECT: u8 = 16;
pub const PREFETCH: u8 = 17;
/// Any other primitive, of the slots after `m`, by way of `m`.
pub const CALL: u8 = 18;

/// Common neighbours have one code, from this on, since going to the next costs as much as the work.
pub const FIRST_PAIR: u8 = 19;
pub const PAIRS: [(u8, u8); 10] = [
    (LOAD, MULTIPLY),
    (LOAD, SUBTRACT),
    (LOAD, ADD_TO),
    (MULTIPLY, MULTIPLY),
    (MULTIPLY, ADD),
    (MULTIPLY, ADD_TO),
    (MULTIPLY, STORE),
    (ADD, ADD),
    (STORE, CHECK),
    (STORE, ADD_TO),
];

pub fn pair(first: u8, second: u8) -> Option<u8> {
    PAIRS.iter().position(|&it| it == (first, second)).map(|index| FIRST_PAIR + index as u8)
}
