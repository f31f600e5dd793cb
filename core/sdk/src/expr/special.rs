//! The special functions that `libm` lacks.

use std::f64::consts::{FRAC_2_SQRT_PI, PI};

pub(super) fn digamma(x: f64) -> f64 {
    if x <= 0.0 {
        return if x.fract() == 0.0 {
            f64::INFINITY
        } else {
            digamma(1.0 - x) - PI / (PI * x).tan()
        };
    }
    let steps = (12.0 - x).ceil().max(0.0) as u32;
    let near: f64 = (0..steps).map(|step| 1.0 / (x + f64::from(step))).sum();
    let far = x + f64::from(steps);
    let series =
        [-691.0 / 32760.0, 1.0 / 132.0, -1.0 / 240.0, 1.0 / 252.0, -1.0 / 120.0, 1.0 / 12.0];
    let tail = series.into_iter().fold(0.0, |sum, coefficient| (sum + coefficient) / (far * far));
    far.ln() - 0.5 / far - tail - near
}

pub(super) fn erfinv(y: f64) -> f64 {
    let size = y.abs();
    if size == 1.0 {
        return y * f64::INFINITY;
    }
    // Winitzki's estimate, then Halley's method. Outside (-1, 1) the logarithm gives NaN.
    let log = (-size).ln_1p() + size.ln_1p();
    let half = 2.0 / (PI * 0.147) + log / 2.0;
    let mut x = ((half * half - log / 0.147).sqrt() - half).sqrt();
    for _ in 0..3 {
        let miss = if size < 0.5 { libm::erf(x) - size } else { (1.0 - size) - libm::erfc(x) };
        x -= miss / (FRAC_2_SQRT_PI * (-x * x).exp() + x * miss);
    }
    x.copysign(y)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digamma_has_its_known_values() {
        let euler = 0.577_215_664_901_532_9;
        assert!((digamma(1.0) + euler).abs() < 1e-14);
        assert!((digamma(-0.5) - (2.0 - euler - 2.0 * 2f64.ln())).abs() < 1e-13);
    }

    #[test]
    fn erfinv_inverts_erf() {
        for y in [0.0, 1e-20, -1e-5, 0.3, -0.7, 0.999, 1.0 - 1e-12] {
            assert!((libm::erf(erfinv(y)) - y).abs() <= 1e-15 * y.abs(), "{y}");
        }
        assert_eq!(erfinv(-1.0), f64::NEG_INFINITY);
        assert!(erfinv(1.5).is_nan());
    }
}
