//! Functions of one element.

use remx_sdk::prelude::*;

/// The logistic function, `1 / (1 + exp(-x))`.
#[operator(aliases = ["_sparse_sigmoid"])]
fn sigmoid(data: Expr) -> Expr {
    data.sigmoid()
}

/// The rectifier, `max(x, 0)`.
#[operator(aliases = ["_sparse_relu"])]
fn relu(data: Expr) -> Expr {
    let rectified = data.max(0);
    rectified.with_slopes([(data, rectified.gt(0))])
}

#[derive(Params)]
struct Clip {
    /// The lowest value.
    a_min: f32,
    /// The highest value.
    a_max: f32,
}

/// Limits each element to the range from `a_min` to `a_max`.
#[operator(aliases = ["_npi_clip", "_sparse_clip"])]
fn clip(range: &Clip, data: Expr) -> Expr {
    data.clamp(range.a_min, range.a_max)
}

#[cfg(test)]
mod tests {
    use remx_sdk::testing::Case;

    #[test]
    fn relu_passes_nan_on() {
        let out = &Case::new("relu").input(&[3], &[f32::NAN, -1.0, 2.0]).run().unwrap()[0];
        assert!(out[0].is_nan());
        assert_eq!([out[1], out[2]], [0.0, 2.0]);
    }
}
