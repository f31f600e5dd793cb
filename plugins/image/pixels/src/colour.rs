//! Colour arithmetic on RGB pixels whose channels run from 0 to 255.

use crate::vectorized;

type Rgb = [f32; 3];

/// How many pixels are changed at once.
const BLOCK: usize = 256;

/// What happens to each pixel.
#[derive(Clone, Copy)]
pub enum Change {
    /// `gain * pixel + grey * luma + shift`.
    Mix { gain: f32, grey: f32, shift: Rgb },
    /// In turns.
    Hue(f32),
    /// Added to hue, lightness and saturation on OpenCV's byte scales, without wrapping around.
    HlsSteps([f32; 3]),
}

impl Change {
    pub fn brightness(gain: f32) -> Self {
        Self::Mix { gain, grey: 0.0, shift: [0.0; 3] }
    }

    /// `mean` is the image's [`mean_luma`].
    pub fn contrast(gain: f32, mean: f32) -> Self {
        Self::Mix { gain, grey: 0.0, shift: [(1.0 - gain) * mean; 3] }
    }

    pub fn saturation(gain: f32) -> Self {
        Self::Mix { gain, grey: 1.0 - gain, shift: [0.0; 3] }
    }

    /// Steps along the principal components of ImageNet's colours, as in AlexNet.
    pub fn lighting(steps: [f32; 3]) -> Self {
        const EIGENVALUES: [f32; 3] = [55.46, 4.794, 1.148];
        const EIGENVECTORS: [[f32; 3]; 3] =
            [[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]];
        let along = |row: Rgb| (0..3).map(|i| EIGENVALUES[i] * row[i] * steps[i]).sum();
        Self::Mix { gain: 1.0, grey: 0.0, shift: EIGENVECTORS.map(along) }
    }

    /// A single channel counts as all three. A fourth is left alone.
    pub fn apply<T: Copy + Into<f32>>(
        self,
        samples: &mut [T],
        channels: usize,
        store: impl Fn(f32) -> T,
    ) {
        let mut planes = [[0.0; BLOCK]; 3];
        for block in samples.chunks_mut(BLOCK * channels) {
            match channels {
                1 => self.apply_to_block::<T, 1>(block, &mut planes, &store),
                3 => self.apply_to_block::<T, 3>(block, &mut planes, &store),
                _ => self.apply_to_block::<T, 4>(block, &mut planes, &store),
            }
        }
    }

    fn apply_to_block<T: Copy + Into<f32>, const N: usize>(
        self,
        block: &mut [T],
        planes: &mut [[f32; BLOCK]; 3],
        store: impl Fn(f32) -> T,
    ) {
        let pixels = block.as_chunks_mut::<N>().0;
        vectorized(
            #[inline(always)]
            || {
                for (at, pixel) in (0..BLOCK).zip(&*pixels) {
                    (0..3).for_each(|channel| planes[channel][at] = pixel[channel % N].into());
                }
                self.apply_to_planes(planes);
                for (at, pixel) in (0..BLOCK).zip(pixels) {
                    (0..N.min(3)).for_each(|channel| pixel[channel] = store(planes[channel][at]));
                }
            },
        );
    }

    #[inline(never)]
    fn apply_to_planes(self, planes: &mut [[f32; BLOCK]; 3]) {
        const SCALES: [f32; 3] = [180.0, 255.0, 255.0];
        match self {
            Self::Mix { gain, grey, shift } => map_planes(
                planes,
                #[inline(always)]
                move |rgb| {
                    let common = if grey == 0.0 { 0.0 } else { grey * luma(rgb) };
                    let mixed = |channel: usize| gain * rgb[channel] + common + shift[channel];
                    [mixed(0), mixed(1), mixed(2)]
                },
            ),
            Self::Hue(turns) => map_planes(
                planes,
                #[inline(always)]
                move |rgb| {
                    let [hue, lightness, saturation] = to_hls(rgb);
                    from_hls([hue + turns, lightness, saturation])
                },
            ),
            Self::HlsSteps(steps) => map_planes(
                planes,
                #[inline(always)]
                move |rgb| {
                    let hls = to_hls(rgb);
                    let stepped = |i: usize| (hls[i] + steps[i] / SCALES[i]).clamp(0.0, 1.0);
                    from_hls([stepped(0), stepped(1), stepped(2)])
                },
            ),
        }
    }
}

#[inline(always)]
fn map_planes([red, green, blue]: &mut [[f32; BLOCK]; 3], change: impl Fn(Rgb) -> Rgb) {
    vectorized(
        #[inline(always)]
        move || {
            for at in 0..BLOCK {
                [red[at], green[at], blue[at]] = change([red[at], green[at], blue[at]]);
            }
        },
    );
}

pub fn mean_luma<T: Copy + Into<f32>>(samples: &[T], channels: usize) -> f32 {
    /// A multiple of each count of channels, so that a lane sees only one channel.
    const LANES: usize = 48;
    let mut totals = [0.0; 4];
    for block in samples.chunks(LANES * BLOCK) {
        let mut sums = [0.0; LANES];
        for lanes in block.chunks(LANES) {
            sums.iter_mut().zip(lanes).for_each(|(sum, &sample)| *sum += sample.into());
        }
        (0..LANES).for_each(|lane| totals[lane % channels] += f64::from(sums[lane]));
    }
    let count = (samples.len() / channels) as f64;
    luma([0, 1, 2].map(|channel| (totals[channel % channels] / count) as f32))
}

/// How bright the pixel looks, by the weights of ITU-R BT.601.
#[inline(always)]
fn luma([red, green, blue]: Rgb) -> f32 {
    0.299 * red + 0.587 * green + 0.114 * blue
}

/// Hue, lightness and saturation, each from 0 to 1.
#[inline(always)]
fn to_hls([red, green, blue]: Rgb) -> [f32; 3] {
    let (high, low) = (red.max(green).max(blue), red.min(green).min(blue));
    let (chroma, sum) = (high - low, high + low);
    let (sextant, lean) = match high {
        _ if high == red => (if green < blue { 6.0 } else { 0.0 }, green - blue),
        _ if high == green => (2.0, blue - red),
        _ => (4.0, red - green),
    };
    let is_grey = chroma <= 255.0 * f32::EPSILON;
    [
        if is_grey { 0.0 } else { (sextant + lean / chroma) * (1.0 / 6.0) },
        sum * (0.5 / 255.0),
        if is_grey { 0.0 } else { chroma / sum.min(510.0 - sum) },
    ]
}

/// The hue may lie outside one turn.
#[inline(always)]
fn from_hls([hue, lightness, saturation]: [f32; 3]) -> Rgb {
    let reach = saturation * lightness.min(1.0 - lightness);
    let channel = |own_hue: f32| {
        let distance = (hue - own_hue - (hue - own_hue).round_ties_even()).abs();
        255.0 * (lightness + reach * (3.0 - 12.0 * distance).clamp(-1.0, 1.0))
    };
    [channel(0.0), channel(1.0 / 3.0), channel(2.0 / 3.0)]
}
