//! A detection label: a header, and then an id, a box and any further numbers for each object.

use remx_sdk::{Result, ensure};

const OBJECT_FIELDS: usize = 5;

/// In fractions of the image's sides.
#[derive(Clone, Copy)]
pub struct Frame {
    pub left: f32,
    pub top: f32,
    pub right: f32,
    pub bottom: f32,
}

impl Frame {
    pub fn at(left: f32, top: f32, width: f32, height: f32) -> Self {
        Self { left, top, right: left + width, bottom: top + height }
    }

    pub fn width(self) -> f32 {
        self.right - self.left
    }

    pub fn height(self) -> f32 {
        self.bottom - self.top
    }

    pub fn area(self) -> f32 {
        self.width() * self.height()
    }

    pub fn shared_area(self, other: Self) -> f32 {
        let width = self.right.min(other.right) - self.left.max(other.left);
        let height = self.bottom.min(other.bottom) - self.top.max(other.top);
        width.max(0.0) * height.max(0.0)
    }

    pub fn holds_centre_of(self, other: Self) -> bool {
        (self.left..self.right).contains(&other.left.midpoint(other.right))
            && (self.top..self.bottom).contains(&other.top.midpoint(other.bottom))
    }

    /// As it lies in an image that shows `view`.
    pub fn seen_through(self, view: Self) -> Self {
        Self {
            left: ((self.left - view.left) / view.width()).max(0.0),
            top: ((self.top - view.top) / view.height()).max(0.0),
            right: ((self.right - view.left) / view.width()).min(1.0),
            bottom: ((self.bottom - view.top) / view.height()).min(1.0),
        }
    }

    pub fn mirrored(self) -> Self {
        Self { left: 1.0 - self.right, right: 1.0 - self.left, ..self }
    }
}

pub struct Boxes<'a> {
    header: &'a [f32],
    /// Each box as it is now, with the object's fields as they were read.
    pub objects: Vec<(Frame, &'a [f32])>,
}

impl<'a> Boxes<'a> {
    /// The header starts with its own length and that of an object. Empty boxes are left out.
    pub fn parse(labels: &'a [f32]) -> Result<Self> {
        let length_at = |place: usize| labels.get(place).map_or(0, |&length| length as usize);
        let (header, object, count) = (length_at(0), length_at(1), labels.len());
        ensure!(
            (2..=count).contains(&header)
                && object >= OBJECT_FIELDS
                && (count - header).is_multiple_of(object),
            "its {count} labels are not a header of {header} (at least 2) and objects of {object} \
             (at least {OBJECT_FIELDS})"
        );
        let (header, objects) = labels.split_at(header);
        let frame = |f: &[f32]| Frame { left: f[1], top: f[2], right: f[3], bottom: f[4] };
        let objects = objects.chunks(object).map(|fields| (frame(fields), fields));
        let objects = objects.filter(|(frame, _)| frame.width() > 0.0 && frame.height() > 0.0);
        Ok(Self { header, objects: objects.collect() })
    }

    pub fn change(&mut self, change: impl Fn(Frame) -> Frame) {
        self.objects.iter_mut().for_each(|(frame, _)| *frame = change(*frame));
    }

    pub fn to_labels(&self) -> Vec<f32> {
        let mut labels = self.header.to_vec();
        for (frame, fields) in &self.objects {
            labels.extend([fields[0], frame.left, frame.top, frame.right, frame.bottom]);
            labels.extend(&fields[OBJECT_FIELDS..]);
        }
        labels
    }
}
