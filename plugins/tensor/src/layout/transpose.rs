//! Changes to the order of axes.

use remx_sdk::prelude::*;
use remx_tensor_spec::permutation::{Permutation, Swap, Transpose};
use remx_tensor_spec::{Strided, rules};

use super::view::{View, Viewed};
use crate::dims::product;

define! {
    /// Puts the axes in another order.
    "transpose" = Viewed<Permuted<Transpose>>;
    /// Exchanges two axes.
    "SwapAxis" = Viewed<Permuted<Swap>>, aliases(["swapaxes", "_npi_swapaxes"]);
    /// Turns groups of channels of NCHW images into square blocks of pixels.
    "depth_to_space" = Viewed<Blocks<true>>;
    /// Turns square blocks of pixels of NCHW images into groups of channels.
    "space_to_depth" = Viewed<Blocks<false>>;
}

#[derive(Params)]
pub struct Permuted<P: Permutation>(P);

impl<P: Permutation> View for Permuted<P> {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        rules::permuted(shapes, &|rank| self.0.order(rank))
    }

    fn view(&self, data: &[usize], _: &[usize]) -> Result<Strided> {
        Ok(Strided::whole(data).permuted(&self.0.order(data.len())?))
    }
}

#[derive(Params)]
struct Blocks<const TO_SPACE: bool> {
    /// The height and width of a block.
    #[param(min = 1)]
    block_size: i32,
}

impl<const TO_SPACE: bool> View for Blocks<TO_SPACE> {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let (mut dims, side) = (shapes.rank(In(0), 4)?, i64::from(self.block_size));
        ensure!(!dims.contains(&0), "data cannot be empty");
        for (axis, factor) in [(1, side * side), (2, side), (3, side)] {
            let length = dims[axis];
            if (axis == 1) != TO_SPACE {
                dims[axis] = product(&[length, factor]);
            } else if length != UNKNOWN {
                let divides = length % factor == 0;
                ensure!(
                    divides,
                    "for block_size {side}, axis {axis} must be a multiple of {factor}, not {length}"
                );
                dims[axis] = length / factor;
            }
        }
        shapes.set(Out(0), dims)
    }

    fn view(&self, data: &[usize], out: &[usize]) -> Result<Strided> {
        let side = self.block_size as usize;
        Ok(if TO_SPACE {
            let split = [data[0], side, side, out[1], data[2], data[3]];
            Strided::whole(&split).permuted(&[0, 3, 4, 1, 5, 2])
        } else {
            let split = [data[0], data[1], out[2], side, out[3], side];
            Strided::whole(&split).permuted(&[0, 3, 5, 1, 2, 4])
        })
    }
}
