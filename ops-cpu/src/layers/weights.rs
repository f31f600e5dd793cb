//! A layer's weights, packed for a method that their values allow.

use super::{Finish, Layer, Method};
use crate::conv::Convolution;
use crate::conv::winograd::Screen;
use crate::scratch::Scratch;
use crate::simd::Level;

pub struct Weights {
    pub method: Method,
    packed: Scratch,
    screen: Option<Screen>,
}

impl Weights {
    /// It depends on the weights' shape, the groups and the `preferred` method alone.
    pub fn new(level: Level, preferred: Method, conv: &Convolution, weight: &[f32]) -> Self {
        let is_winograd = matches!(preferred, Method::SmallTiles | Method::LargeTiles);
        let screen = is_winograd.then(|| Screen::new(level, conv, weight, false)).flatten();
        let method = match screen {
            Some(_) => preferred,
            None if !weight.iter().fold(true, |all, x| all & x.is_finite()) => Method::Padded,
            None if is_winograd => Method::Direct,
            None => preferred,
        };
        Self { method, packed: method.pack(level, conv, weight), screen }
    }

    /// `weight` is what they were made from.
    pub fn layer<'a>(
        &'a self,
        conv: Convolution,
        [data, weight]: [&'a [f32]; 2],
        finish: Finish<'a>,
    ) -> Layer<'a> {
        let screened = self.screen.as_ref().map(|screen| (screen, weight));
        Layer { conv, data, weights: &self.packed, screened, finish }
    }
}
