use remx_sdk::prelude::*;
pub use remx_vision_spec::Format;

/// Left, top, right and bottom.
#[derive(Clone, Copy)]
pub struct Rectangle<T>(pub [T; 4]);

/// The first four numbers.
pub fn four<T: Copy>(numbers: &[T]) -> [T; 4] {
    [numbers[0], numbers[1], numbers[2], numbers[3]]
}

impl<T: Float> Rectangle<T> {
    #[inline]
    pub fn new(numbers: &[T], format: Format) -> Self {
        let ([x, y, width, height], half) = (four(numbers), T::of(0.5));
        match format {
            Format::Corner => Self(four(numbers)),
            Format::Center => {
                Self([x - width * half, y - height * half, x + width * half, y + height * half])
            }
        }
    }

    #[inline]
    pub fn to(self, format: Format) -> [T; 4] {
        let ([left, top, right, bottom], half) = (self.0, T::of(0.5));
        match format {
            Format::Corner => self.0,
            Format::Center => {
                [(left + right) * half, (top + bottom) * half, right - left, bottom - top]
            }
        }
    }

    /// The area that the two share, over that which they cover. It is 0 if they share none.
    #[inline]
    pub fn overlap(self, other: Self) -> T {
        let (a, b) = (self.0, other.0);
        let shared = |low: usize, high: usize| {
            let start = if a[low] > b[low] { a[low] } else { b[low] };
            let length = if a[high] < b[high] { a[high] } else { b[high] } - start;
            if length > T::zero() { length } else { T::zero() }
        };
        let area = |[left, top, right, bottom]: [T; 4]| (right - left) * (bottom - top);
        let common = shared(0, 2) * shared(1, 3);
        let ratio = common / (area(a) + area(b) - common);
        if common > T::zero() { ratio } else { T::zero() }
    }

    /// The shift from `anchor` in units of its size, and the logarithm of the growth.
    pub fn offsets_from(self, anchor: Self) -> [T; 4] {
        let (own, [x, y, width, height]) = (self.to(Format::Center), anchor.to(Format::Center));
        [(own[0] - x) / width, (own[1] - y) / height, (own[2] / width).ln(), (own[3] / height).ln()]
    }

    /// Undoes [`offsets_from`](Self::offsets_from). The anchor is in the format `center`.
    pub fn from_offsets(offsets: [T; 4], [x, y, width, height]: [T; 4]) -> Self {
        let centre = [offsets[0] * width + x, offsets[1] * height + y];
        Self::new(
            &[centre[0], centre[1], offsets[2].exp() * width, offsets[3].exp() * height],
            Format::Center,
        )
    }

    /// Moved inside the rectangle from the origin to (`right`, `bottom`). NaN stays.
    pub fn clipped(self, right: T, bottom: T) -> Self {
        let clip = |x: T, end: T| if x.is_nan() { x } else { x.min(end).max(T::zero()) };
        Self(std::array::from_fn(|index| clip(self.0[index], [right, bottom][index % 2])))
    }
}
