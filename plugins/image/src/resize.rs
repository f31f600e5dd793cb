//! `_image_resize` and `_cvimresize`.

use remx_pixels::{Interpolation, Resampling, Sample, Size, View};
use remx_sdk::prelude::*;

use crate::layout::{geometry, image_or_batch, images, input_bytes, output_bytes};

/// About how many output samples are worth a thread.
const SAMPLES_PER_TASK: usize = 64 << 10;

#[derive(Params)]
struct Method {
    /// 0 nearest, 1 linear, 2 cubic, 3 area, 4 Lanczos.
    #[param(default = 1)]
    interp: i32,
}

impl Method {
    fn mode(&self) -> Result<Interpolation> {
        Interpolation::from_code(self.interp).map_err(|error| error.within("interp"))
    }
}

/// The parameters of one of the two operators.
trait Target: Params + Send + Sync + 'static {
    fn size(&self, from: Size) -> Result<Size>;
}

#[derive(Params)]
struct Exact {
    /// The new width.
    #[param(min = 1)]
    w: usize,
    /// The new height.
    #[param(min = 1)]
    h: usize,
}

impl Target for Exact {
    fn size(&self, _: Size) -> Result<Size> {
        Ok(Size::new(self.w, self.h))
    }
}

#[derive(Params)]
struct Sides {
    /// The new (width, height), or one length.
    #[param(default = "()", min = 1)]
    size: Vec<i64>,
    /// Gives one length to the shorter side alone, and keeps the proportions.
    #[param(default = false)]
    keep_ratio: bool,
}

impl Target for Sides {
    fn size(&self, from: Size) -> Result<Size> {
        Ok(match self.size[..] {
            [length] if self.keep_ratio => from.with_short_side(length as usize),
            [length] => Size::new(length as usize, length as usize),
            [width, height] => Size::new(width as usize, height as usize),
            _ => bail!("size must have 1 or 2 items, not {}", self.size.len()),
        })
    }
}

#[derive(Params)]
struct Resize<T: Target>(T, Method);

register!(|offers: &mut remx_sdk::Offers| {
    offers.operator::<Resize<Exact>>(
        Definition::new("_cvimresize")
            .doc("Resizes an image.")
            .aliases(["_npi_cvimresize"])
            .inputs(["src: The image."])
            .listed_as("src", "NDArray"),
    );
    offers.operator::<Resize<Sides>>(
        Definition::new("_image_resize")
            .doc("Resizes an image, or each image of a batch.")
            .aliases(["_npx__image_resize"]),
    );
});

#[operator]
impl<P: Target> Operator for Resize<P> {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        // MXNet lists `_cvimresize`'s input as `src`, but its symbols call it `data`.
        signature.set_inputs(["data"]);
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.1.mode()?;
        let Some(mut dims) = image_or_batch(shapes)? else { return Ok(()) };
        let Some([height, width, _]) = dims.last_chunk_mut() else { return Ok(()) };
        if *height != UNKNOWN && *width != UNKNOWN {
            let from = Size::new(*width as usize, *height as usize).checked();
            let to = self.0.size(from.map_err(|e| e.within(shapes.name(In(0))))?)?.checked()?;
            (*height, *width) = (to.height as i64, to.width as i64);
        } else {
            (*height, *width) = (UNKNOWN, UNKNOWN);
        }
        shapes.set(Out(0), dims)
    }

    fn compute(&self, call: &Call) -> Result<()> {
        resize(call, self.1.mode()?)
    }

    fn gradient(&self, backward: &Backward) -> Result<Vec<Value>> {
        Ok(backward.kernel([backward.output_grad(0)]))
    }

    fn backward(&self, call: &Call) -> Result<()> {
        spread(call, self.1.mode()?)
    }

    fn backward_gradient(&self, backward: &Backward) -> Result<Vec<Value>> {
        Ok(vec![backward.forward().call([backward.output_grad(0)])])
    }
}

fn plan<T: Sample>(call: &Call, mode: Interpolation) -> Result<Resampling> {
    let to = geometry(call, Out(0)).0;
    Resampling::new::<T>(geometry(call, In(0)).0, to, mode, to.into())
}

fn resize(call: &Call, mode: Interpolation) -> Result<()> {
    if call.size(Out(0)) == 0 {
        return Ok(());
    }
    if let Some(bytes) = input_bytes(call) {
        let plan = plan::<u8>(call, mode)?;
        in_bands(call, bytes, output_bytes(call), &|image, y, out| plan.write_bytes(image, y, out));
        return Ok(());
    }
    let (plan, dtype) = (plan::<f32>(call, mode)?, call.dtype(In(0)));
    if dtype == DType::F64 {
        let write = |image: View<f64>, y, out: &mut [f64]| plan.write(image, y, out);
        in_bands(call, call.input_slice(0), call.output_slice(0), &write);
    } else if dtype.is_float() {
        let write = |image: View<f32>, y, out: &mut [f32]| plan.write(image, y, out);
        in_bands(call, call.input_slice(0), call.output_slice(0), &write);
    } else {
        ensure!(mode == Interpolation::Nearest, "an image of type {dtype} needs interp=0");
        let write = |image: View<i64>, y, out: &mut [i64]| plan.pick(image, y, out);
        in_bands(call, call.input_slice(0), call.output_slice(0), &write);
    }
    Ok(())
}

/// It gets an image, the first row of a band of the result, and that band.
type WriteBand<'a, T> = &'a (dyn Fn(View<T>, usize, &mut [T]) + Sync);

fn in_bands<T: Copy + Send + Sync>(call: &Call, data: &[T], out: &mut [T], write: WriteBand<T>) {
    let (images, (size, channels)) = (images(call, data), geometry(call, Out(0)));
    let (row, whole) = (size.width * channels, size.area() * channels);
    let bands = (parallel::thread_count() / images.len()).min(whole / SAMPLES_PER_TASK).max(1);
    let rows = size.height.div_ceil(bands);
    let tasks = images.into_iter().zip(out.chunks_mut(whole)).flat_map(|(image, out)| {
        out.chunks_mut(rows * row).enumerate().map(move |(band, out)| (image, band * rows, out))
    });
    parallel::each(tasks, |(image, first_row, out)| write(image, first_row, out));
}

fn spread(call: &Call, mode: Interpolation) -> Result<()> {
    if call.size(Out(0)) == 0 {
        return Ok(());
    }
    let ((from, channels), to) = (geometry(call, Out(0)), geometry(call, In(0)).0);
    let plan = Resampling::new::<f64>(from, to, mode, to.into())?;
    let gradients = call.output_slice::<f64>(0).chunks_mut(from.area() * channels);
    parallel::each(images(call, call.input_slice(0)).into_iter().zip(gradients), |(head, out)| {
        out.fill(0.0);
        plan.spread(head, from.width, out);
    });
    Ok(())
}
