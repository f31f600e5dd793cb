//! The filters that mix neighbouring pixels.

use std::f64::consts::PI;

use remx_sdk::{Result, bail};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Interpolation {
    Nearest,
    Linear,
    Cubic,
    /// The mean of the pixels that an output pixel covers.
    Area,
    Lanczos,
}

impl Interpolation {
    /// In the order of OpenCV's `INTER_` numbers.
    pub const ALL: [Self; 5] =
        [Self::Nearest, Self::Linear, Self::Cubic, Self::Area, Self::Lanczos];

    pub fn from_code(code: i32) -> Result<Self> {
        const LINEAR_EXACT: i32 = 5;
        Ok(match code {
            0..5 => Self::ALL[code as usize],
            LINEAR_EXACT => Self::Linear,
            _ => bail!(
                "{code} is not an interpolation; use 0 (nearest), 1 (linear), 2 (cubic), \
                 3 (area) or 4 (Lanczos)"
            ),
        })
    }

    /// How many pixels it mixes along one axis.
    pub(crate) fn support(self) -> usize {
        match self {
            Self::Nearest => 1,
            Self::Linear | Self::Area => 2,
            Self::Cubic => 4,
            Self::Lanczos => 8,
        }
    }

    /// Their weights, for a point that lies `phase` past the last pixel of the first half.
    pub(crate) fn weights(self, phase: f32) -> [f32; 8] {
        let mut weights = [0.0; 8];
        match self {
            Self::Nearest => weights[0] = 1.0,
            Self::Linear | Self::Area => weights[..2].copy_from_slice(&[1.0 - phase, phase]),
            Self::Cubic => {
                // Keys' cubic convolution.
                const A: f32 = -0.75;
                let near = |x: f32| ((A + 2.0) * x - (A + 3.0)) * x * x + 1.0;
                let far = |x: f32| ((A * x - 5.0 * A) * x + 8.0 * A) * x - 4.0 * A;
                let [a, b, c] = [far(phase + 1.0), near(phase), near(1.0 - phase)];
                weights[..4].copy_from_slice(&[a, b, c, 1.0 - a - b - c]);
            }
            Self::Lanczos => {
                let sinc = |x: f64| if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) };
                let window = |x: f64| (sinc(x) * sinc(x / 4.0)) as f32;
                weights = std::array::from_fn(|tap| window(f64::from(phase) + 3.0 - tap as f64));
                let scale = 1.0 / weights.iter().sum::<f32>();
                weights = weights.map(|weight| weight * scale);
            }
        }
        weights
    }
}
