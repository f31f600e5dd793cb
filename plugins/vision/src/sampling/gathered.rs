//! Bilinear sampling as calls of ordinary operators, from which higher derivatives follow.

use remx_sdk::prelude::*;

/// The two planes of each sampling, each as `[images, samplings, points]`.
pub fn coordinates(planes: Value, samplings: usize) -> [Value; 2] {
    let [images, _, height, width] = [0, 1, 2, 3].map(|axis| planes.shape()[axis]);
    let pairs = planes.reshape(&[images, samplings, 2, height * width]);
    let parts = op("SliceChannel").attr("num_outputs", 2).attr("axis", 2).call_all([pairs]);
    [0, 1].map(|index| parts[index].reshape(&[images, samplings, height * width]))
}

/// The images at rows `y` and columns `x`, as `[images, channels, samplings, points]`. Outside there are zeros.
pub fn interpolate(data: Value, [y, x]: [Value; 2]) -> Value {
    let [images, channels, height, width] = [0, 1, 2, 3].map(|axis| data.shape()[axis]);
    let swapped = |values: Value| op("SwapAxis").attr("dim1", 0).attr("dim2", 1).call([values]);
    let pixels = swapped(data).reshape(&[channels, images * height * width]);
    let image = Value::positions(images, 0, 3).cast(DType::F64);
    let corner = |[down, across]: [i32; 2]| {
        let indices = map([image, y, x], |[image, y, x]| {
            (image * height as f64 + y.floor() + down) * width as f64 + x.floor() + across
        });
        let taken = op("take").attr("axis", 1).call([pixels, indices]);
        map([taken, y, x], |[pixel, y, x]| {
            let weigh = |value: Expr, place: Expr, step: i32, length: usize| {
                let (index, fraction) = (place.floor() + step, place - place.floor());
                let weight = if step == 0 { 1.0 - fraction } else { fraction };
                (index.ge(0) * index.lt(length as f64)).select(value * weight, 0)
            };
            weigh(weigh(pixel, y, down, height), x, across, width)
        })
    };
    swapped(corner([0, 0]) + corner([0, 1]) + corner([1, 0]) + corner([1, 1]))
}
