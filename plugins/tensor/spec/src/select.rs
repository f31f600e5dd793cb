use remx_sdk::prelude::*;

/// `x` where the condition is not 0, and `y` elsewhere. All three broadcast.
pub fn select(mut condition: Value, x: Value, y: Value) -> Value {
    if condition.dtype().is_float() && !x.dtype().is_float() {
        // A formula with a float operand would round large integers.
        condition = condition.cast(DType::BOOL);
    }
    map([x, y, condition], |[x, y, condition]| condition.select(x, y))
}
