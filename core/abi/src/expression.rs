use abi_stable::StableAbi;

use crate::RVec;

/// A scalar operation. A backend declines a formula with one that it does not know.
#[repr(transparent)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Primitive(pub u32);

macro_rules! primitives {
    ($($(#[$list_doc:meta])* $list:ident {
        $($(#[$doc:meta])* $name:ident = $code:literal / $arity:literal,)*
    })*) => {
        impl Primitive {
            $($($(#[$doc])* pub const $name: Self = Self($code);)*)*

            $($(#[$list_doc])* pub const $list: &[Self] = &[$(Self::$name),*];)*

            /// How many earlier terms it reads.
            pub const fn arity(self) -> usize {
                match self.0 {
                    $($($code => $arity,)*)*
                    _ => 0,
                }
            }

            pub const fn name(self) -> &'static str {
                match self.0 {
                    $($($code => stringify!($name),)*)*
                    _ => "UNKNOWN",
                }
            }
        }
    };
}

// Comparisons give 1 or 0.
primitives! {
    /// Those that work on one element. An [`Expression`] in a table has no others.
    ALL {
        /// The input whose index is the first operand.
        INPUT = 0 / 0,
        /// The term's constant.
        CONSTANT = 1 / 0,
        ADD = 2 / 2,
        SUB = 3 / 2,
        MUL = 4 / 2,
        /// On integers it truncates, and gives 0 for a divisor of 0.
        DIV = 5 / 2,
        /// The remainder with the sign of the divisor; 0 for a divisor of 0.
        MOD = 6 / 2,
        POW = 7 / 2,
        /// NaN if either operand is.
        MAX = 8 / 2,
        /// NaN if either operand is.
        MIN = 9 / 2,
        EQ = 10 / 2,
        NE = 11 / 2,
        LT = 12 / 2,
        LE = 13 / 2,
        ATAN2 = 14 / 2,
        HYPOT = 15 / 2,
        /// The second operand where the first is not 0, else the third.
        SELECT = 16 / 3,
        NEG = 17 / 1,
        ABS = 18 / 1,
        FLOOR = 19 / 1,
        CEIL = 20 / 1,
        TRUNC = 21 / 1,
        /// Halves go away from zero.
        ROUND = 22 / 1,
        /// Halves go to the even neighbour.
        ROUND_EVEN = 23 / 1,
        SQRT = 24 / 1,
        CBRT = 25 / 1,
        EXP = 26 / 1,
        EXPM1 = 27 / 1,
        LN = 28 / 1,
        LN1P = 29 / 1,
        LOG2 = 30 / 1,
        LOG10 = 31 / 1,
        SIN = 32 / 1,
        COS = 33 / 1,
        TAN = 34 / 1,
        ASIN = 35 / 1,
        ACOS = 36 / 1,
        ATAN = 37 / 1,
        SINH = 38 / 1,
        COSH = 39 / 1,
        TANH = 40 / 1,
        ASINH = 41 / 1,
        ACOSH = 42 / 1,
        ATANH = 43 / 1,
        SIGMOID = 44 / 1,
        ERF = 45 / 1,
        ERFINV = 46 / 1,
        GAMMA = 47 / 1,
        LN_GAMMA = 48 / 1,
        DIGAMMA = 49 / 1,
        /// The value that float16 would store. Since 1.1.
        ROUND_TO_F16 = 50 / 1,
        /// The value that bfloat16 would store. Since 1.1.
        ROUND_TO_BF16 = 51 / 1,
    }
    /// Those of `_row_expression`. The term's constant is an axis of the broadcast inputs. Since 1.1.
    ALONG_AXES {
        ROW_SUM = 52 / 1,
        /// NaN if any element is.
        ROW_MAX = 53 / 1,
        /// The element's index along the axis.
        POSITION = 54 / 0,
    }
}

/// One step of a formula. Its operands are indices of earlier terms.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq)]
pub struct Term {
    pub primitive: Primitive,
    pub operands: [u32; 3],
    pub constant: f64,
}

impl Term {
    /// The operands that its primitive has.
    pub fn arguments(&self) -> &[u32] {
        &self.operands[..self.primitive.arity()]
    }

    /// Whether it makes one value of a whole line.
    pub fn is_reduction(&self) -> bool {
        matches!(self.primitive, Primitive::ROW_SUM | Primitive::ROW_MAX)
    }
}

/// A formula that is applied to each element, with the inputs broadcast as in NumPy.
#[repr(C)]
#[derive(StableAbi, Clone, Debug, Default, PartialEq)]
pub struct Expression {
    pub terms: RVec<Term>,
    /// The term for each output, and then for each mutated input.
    pub results: RVec<u32>,
}
