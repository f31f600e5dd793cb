//! Images to and from the matrix of their windows.

use remx_nn_spec::{Axis, Window};
use remx_sdk::OpCall;
use remx_sdk::prelude::*;

use crate::columns::Columns;
use crate::rules::product;

fn columns(window: &Window, images: &[usize]) -> Result<Columns> {
    Ok(Columns { channels: 1, axes: window.over(&images[2..])? })
}

/// The numbers of elements in a window, and of windows over these spatial sizes.
fn counts(window: &Window, sizes: &[usize]) -> Result<[i64; 2]> {
    let axes = window.over(sizes)?;
    let count = |size: fn(Axis) -> usize| product(&axes.map(|axis| size(axis) as i64));
    Ok([count(|axis| axis.kernel)?, count(|axis| axis.output)?])
}

pub fn with_window(name: &str, window: &Window) -> OpCall {
    let call = op(name).attr("kernel", &window.kernel).attr("stride", &window.stride);
    call.attr("dilate", &window.dilate).attr("pad", &window.pad)
}

#[derive(Params)]
struct Im2Col(Window);

/// Lays the windows of each image out as columns: (batch, channels * kernel size, windows).
#[operator(name = "im2col", inputs = ["data: The images, as (batch, channels, ...)."])]
impl Operator for Im2Col {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.rank(In(0), self.0.axes()?.len() + 2)?;
        let Some(data) = shapes.known(In(0)) else { return Ok(()) };
        let [taps, windows] = counts(&self.0, &data[2..])?;
        shapes.set(Out(0), [data[0] as i64, product(&[data[1] as i64, taps])?, windows])
    }

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        let (columns, data) = (columns(&self.0, call.shape(In(0)))?, call.input_slice::<T>(0));
        let (plane, size) = (columns.image_size(), columns.rows() * columns.windows());
        parallel::rows(call.output_slice(0), size, size, |index, matrix| {
            columns.gather(&data[index * plane..][..plane], 0..columns.windows(), matrix);
        });
        Ok(())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let call = with_window("col2im", &self.0).attr("output_size", &g.input(0).shape()[2..]);
        Ok(vec![call.call([g.output_grad(0)])])
    }
}

#[derive(Params)]
struct Col2Im {
    /// The spatial sizes of the images.
    #[param(max = i32::MAX)]
    output_size: Vec<usize>,
    #[param(flatten)]
    window: Window,
}

/// Puts the columns of `im2col` back in their places, and adds them where windows overlap.
#[operator(name = "col2im", inputs = ["data: The columns."])]
impl Operator for Col2Im {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let [taps, windows] = counts(&self.window, &self.output_size)?;
        shapes.set(In(0), [UNKNOWN, UNKNOWN, windows])?;
        let Some(data) = shapes.known(In(0)) else { return Ok(()) };
        let (rows, taps) = (data[1], taps as usize);
        ensure!(rows % taps == 0, "data has {rows} rows, no multiple of the kernel's {taps}");
        shapes.set(Out(0), [&[data[0], rows / taps], &self.output_size[..]].concat())
    }

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        let (columns, data) = (columns(&self.window, call.shape(Out(0)))?, call.input_slice(0));
        let size = columns.rows() * columns.windows();
        parallel::rows(call.output_slice(0), columns.image_size(), size, |index, plane| {
            plane.fill(T::zero());
            columns.scatter(&data[index * size..][..size], 0..columns.windows(), plane);
        });
        Ok(())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(vec![with_window("im2col", &self.window).call([g.output_grad(0)])])
    }
}
