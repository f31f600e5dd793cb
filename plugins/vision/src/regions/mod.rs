//! Pooling regions of interest to one size.

mod align;
mod linear;
mod maximum;
mod position_sensitive;

use remx_sdk::prelude::*;
use remx_vision_spec::MOST_BINS;

/// States that each of the `rois`, which have `width` numbers, gives `channels` planes of `bins`.
fn pooled_shapes(shapes: &mut Shapes, width: i64, channels: i64, bins: [usize; 2]) -> Result<()> {
    shapes.set(In(1), [UNKNOWN, width])?;
    shapes.set(Out(0), [UNKNOWN, channels, bins[0] as i64, bins[1] as i64])?;
    shapes.same_dim([(In(1), 0), (Out(0), 0)]).map(drop)
}

fn require_finite<T: Float>(index: usize, region: &[T]) -> Result<()> {
    ensure!(region.iter().all(|x| x.is_finite()), "row {index} of rois is not finite");
    Ok(())
}
