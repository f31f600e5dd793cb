//! The shapes of images, and access to their bytes.

use remx_pixels::{Size, View};
use remx_sdk::Port;
use remx_sdk::prelude::*;

/// The input's dimensions, once it is known to be an image or a batch of them.
pub fn image_or_batch(shapes: &Shapes) -> Result<Option<Vec<i64>>> {
    let dims = shapes.dims(In(0));
    let (name, rank) = (shapes.name(In(0)), dims.as_ref().map_or(3, Vec::len));
    ensure!(matches!(rank, 3 | 4), "{name} must have 3 dimensions, or 4 for a batch, not {rank}");
    Ok(dims)
}

/// The size and the channels of each image of a port.
pub fn geometry(call: &Call, port: Port) -> (Size, usize) {
    let [height, width, channels] = *call.shape(port).last_chunk().expect("the shape rule's rank");
    (Size::new(width, height), channels)
}

/// Each image among the `samples` of input 0, which is not empty.
pub fn images<'a, T: Copy>(call: &Call, samples: &'a [T]) -> Vec<View<'a, T>> {
    let (size, channels) = geometry(call, In(0));
    samples.chunks(size.area() * channels).map(|image| View::new(image, size, channels)).collect()
}

/// The input, if it is of type uint8.
pub fn input_bytes<'a>(call: &'a Call) -> Option<&'a [u8]> {
    (call.dtype(In(0)) == DType::U8).then(|| {
        let samples = call.input_slice::<remx_sdk::private::B8>(0);
        // SAFETY: a `B8` is a transparent wrapper of a byte.
        unsafe { std::slice::from_raw_parts(samples.as_ptr().cast(), samples.len()) }
    })
}

/// The output, which must be of type uint8. It can be taken once.
#[allow(clippy::mut_from_ref)]
pub fn output_bytes<'a>(call: &'a Call) -> &'a mut [u8] {
    let samples = call.output_slice::<remx_sdk::private::B8>(0);
    // SAFETY: a `B8` is a transparent wrapper of a byte.
    unsafe { std::slice::from_raw_parts_mut(samples.as_mut_ptr().cast(), samples.len()) }
}
