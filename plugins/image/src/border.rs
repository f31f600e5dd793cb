//! `_cvcopyMakeBorder`.

use remx_pixels::{Border, Size, View};
use remx_sdk::prelude::*;

use crate::layout::geometry;

register!(|offers| offers.operator::<MakeBorder>(
    Definition::new("_cvcopyMakeBorder")
        .doc("Puts a border around an image.")
        .inputs(["src: The image."])
        .listed_as("src", "NDArray")
));

#[derive(Params)]
struct MakeBorder {
    /// The border's width above the image.
    #[param(max = i32::MAX)]
    top: usize,
    /// Its width below.
    #[param(max = i32::MAX)]
    bot: usize,
    /// Its width on the left.
    #[param(max = i32::MAX)]
    left: usize,
    /// Its width on the right.
    #[param(max = i32::MAX)]
    right: usize,
    /// 0 is a constant, 1 repeats the edge, 2 mirrors with the edge, 3 wraps, 4 mirrors without it.
    #[param(name = "type", default = 0)]
    kind: i32,
    /// The constant of every channel but an alpha, if there are no `values`.
    #[param(default = 0)]
    value: f64,
    /// The constant of each channel, or one for all.
    #[param(default = "()")]
    values: Vec<f64>,
}

impl MakeBorder {
    fn constant(&self, channel: usize, channels: usize, dtype: DType) -> f64 {
        let value = match self.values[..] {
            [] if (channel, channels) == (3, 4) => 0.0,
            [] => self.value,
            [all] => all,
            _ => self.values.get(channel).copied().unwrap_or(0.0),
        };
        match dtype {
            DType::U8 => value.round_ties_even().clamp(0.0, 255.0),
            _ if dtype.is_float() => value,
            _ => value.round_ties_even(),
        }
    }
}

#[operator]
impl Operator for MakeBorder {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        // MXNet lists the input as `src`, but its symbols call it `data`.
        signature.set_inputs(["data"]);
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let border = Border::from_code(self.kind).map_err(|error| error.within("type"))?;
        let mut dims = shapes.rank(In(0), 3)?;
        ensure!(
            border == Border::Constant || !dims[..2].contains(&0),
            "data has no pixels to repeat"
        );
        for (dim, added) in dims.iter_mut().zip([self.top + self.bot, self.left + self.right]) {
            *dim = if *dim == UNKNOWN { UNKNOWN } else { dim.saturating_add(added as i64) };
        }
        if let (Ok(height @ 1..), Ok(width @ 1..)) = (dims[0].try_into(), dims[1].try_into()) {
            Size::new(width, height).checked()?;
        }
        shapes.set(Out(0), dims)
    }

    fn compute<T: Bits>(&self, call: &Call) -> Result<()> {
        if call.size(Out(0)) == 0 {
            return Ok(());
        }
        let ((size, channels), dtype) = (geometry(call, In(0)), call.dtype(In(0)));
        let constant = |channel| T::encode(self.constant(channel, channels, dtype), dtype);
        Border::from_code(self.kind)?.surround(
            View::new(call.input_slice::<T>(0), size, channels),
            Size::new(self.left, self.top),
            &(0..channels).map(constant).collect::<Vec<_>>(),
            call.shape(Out(0))[1],
            call.output_slice(0),
        );
        Ok(())
    }
}
