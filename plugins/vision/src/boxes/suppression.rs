//! Non-maximum suppression.

use std::collections::BTreeMap;

use remx_sdk::prelude::*;

use super::ranked;
use super::rectangle::Rectangle;
use crate::common::row;

/// So many kept boxes are compared with a new one before the outcome is looked at.
const RUN: usize = 128;

/// The boxes that have been kept so far, side by side so that comparisons are vectorised.
#[derive(Default)]
pub struct Survivors<T>([Vec<T>; 4]);

impl<T: Float> Survivors<T> {
    /// Keeps a box unless its overlap with a kept one is more than `threshold`, and says if it did.
    pub fn admit(&mut self, new: Rectangle<T>, threshold: T) -> bool {
        for start in (0..self.0[0].len()).step_by(RUN) {
            let [left, top, right, bottom] =
                self.0.each_ref().map(|side| &side[start..side.len().min(start + RUN)]);
            let sides = left.iter().zip(top).zip(right.iter().zip(bottom));
            let kept = sides.map(|((&a, &b), (&c, &d))| Rectangle([a, b, c, d]));
            if kept.map(|kept| u32::from(new.overlap(kept) > threshold)).sum::<u32>() > 0 {
                return false;
            }
        }
        self.0.iter_mut().zip(new.0).for_each(|(side, value)| scratch::push(side, value));
        true
    }
}

/// Boxes suppress only those of their own class.
pub type ByClass<T> = BTreeMap<i64, Survivors<T>>;

#[derive(Params)]
struct Suppression(remx_vision_spec::Suppression);

impl Suppression {
    fn class_index(&self) -> Option<usize> {
        self.0.id_index.try_into().ok()
    }

    /// The indices of the rows that are kept, from the best down.
    fn select<T: Float>(&self, rows: &[T], width: usize) -> Vec<usize> {
        if self.0.topk == 0 {
            return scratch::collect(0..rows.len() / width);
        }
        let (least, background) =
            (T::of(self.0.valid_thresh.into()), T::of(self.0.background_id.into()));
        let class = |row: &[T]| self.class_index().map(|index| row[index]);
        let valid = rows.chunks(width).enumerate();
        let valid = valid
            .filter(|(_, row)| row[self.0.score_index] > least && class(row) != Some(background));
        let scores = valid.map(|(index, row)| (index, row[self.0.score_index].as_f64()));
        let (mut order, mut survivors) =
            (ranked(scores, super::limit(self.0.topk)), ByClass::new());
        order.retain(|&index| {
            let row = &rows[index * width..];
            let group = class(row).filter(|_| !self.0.force_suppress).map_or(0, T::as_i64);
            let rectangle = Rectangle::new(&row[self.0.coord_start..], self.0.in_format);
            survivors
                .entry(group)
                .or_default()
                .admit(rectangle, T::of(self.0.overlap_thresh.into()))
        });
        order
    }
}

/// The number of rows in a list of boxes, and of numbers in a row.
fn rows_and_width(shape: &[usize]) -> (usize, usize) {
    (shape[shape.len() - 2], shape[shape.len() - 1])
}

/// Sorts each list of boxes by score and drops those that overlap a better one.
///
/// The rows that are left over at the end are -1. A kept row's gradient goes back to where it came from.
#[operator(
    name = "_contrib_box_nms",
    aliases = ["_contrib_box_non_maximum_suppression"],
    inputs = ["data: Lists of boxes, as (..., boxes, numbers)."],
    outputs = ["output0"],
)]
impl Operator for Suppression {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.add_output("output1", true);
        let coordinates = self.0.coord_start..self.0.coord_start + 4;
        ensure!(!coordinates.contains(&self.0.score_index), "score_index is among the coordinates");
        let is_taken = |index| coordinates.contains(&index) || index == self.0.score_index;
        ensure!(
            !self.class_index().is_some_and(is_taken),
            "id_index is the score's or a coordinate's"
        );
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.same([In(0), Out(0)])?;
        let Some(data) = shapes.dims(In(0)) else { return Ok(()) };
        let [.., _, width] = data[..] else { bail!("data must have at least 2 dimensions") };
        let places = [
            ("coord_start", self.0.coord_start + 3),
            ("score_index", self.0.score_index),
            ("id_index", self.class_index().unwrap_or(0)),
        ];
        for (name, last) in places {
            let fits = usize::try_from(width).map_or(true, |width| last < width);
            ensure!(fits, "{name} is out of range for rows of {width} numbers");
        }
        shapes.set(Out(1), data[..data.len() - 1].to_vec())
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.same([In(0), Out(0)])?;
        types.set(Out(1), DType::I64)
    }

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        let (data, (count, width)) = (call.input_slice::<T>(0), rows_and_width(call.shape(In(0))));
        if data.is_empty() {
            return Ok(());
        }
        let lists =
            call.output_slice::<T>(0).chunks_mut(count * width).zip(data.chunks(count * width));
        parallel::each(
            lists.zip(call.output_slice::<i64>(1).chunks_mut(count)),
            |((out, rows), sources)| {
                out.fill(-T::one());
                sources.fill(-1);
                for ((out, source), index) in
                    out.chunks_mut(width).zip(sources).zip(self.select(rows, width))
                {
                    *source = index as i64;
                    out.copy_from_slice(row(rows, index, count));
                    if self.0.in_format != self.0.out_format {
                        let own = &mut out[self.0.coord_start..][..4];
                        own.copy_from_slice(
                            &Rectangle::new(own, self.0.in_format).to(self.0.out_format),
                        );
                    }
                }
            },
        );
        Ok(())
    }

    /// As in MXNet, a change of format is not differentiated.
    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(g.kernel([g.output_grad(0), g.output(1)]))
    }

    fn backward<T: Float>(&self, call: &Call) -> Result<()> {
        let (heads, (count, width)) = (call.input_slice::<T>(0), rows_and_width(call.shape(In(0))));
        let out = call.output_slice(0);
        out.fill(T::zero());
        for (index, (&source, head)) in
            call.input_slice::<i64>(1).iter().zip(heads.chunks(width)).enumerate()
        {
            if let Ok(source) = usize::try_from(source) {
                out[(index - index % count + source) * width..][..width].copy_from_slice(head);
            }
        }
        Ok(())
    }
}
