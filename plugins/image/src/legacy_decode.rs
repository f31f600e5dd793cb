//! `_imdecode`, which `mx.nd.imdecode` calls.

use remx_pixels::{Channels, Encoded, Rect, Size};
use remx_sdk::params::{Attrs, ParamInfo};
use remx_sdk::prelude::*;

#[derive(Params)]
struct LegacyDecode {
    /// The place in a batch to write to. Only 0 is implemented.
    #[param(default = 0, max = 0, type_info = "int")]
    #[param(name = "index")]
    _index: usize,
    /// The left edge of the part to keep.
    #[param(default = 0, type_info = "int")]
    x0: usize,
    /// Its top edge.
    #[param(default = 0, type_info = "int")]
    y0: usize,
    /// Its right edge.
    #[param(default = 0, type_info = "int")]
    x1: usize,
    /// Its bottom edge. If it equals `y0`, the whole image is kept.
    #[param(default = 0, type_info = "int")]
    y1: usize,
    /// The number of channels: 1, 3 or 4.
    #[param(default = 3, type_info = "int")]
    c: usize,
    /// The length of the file. It is not used.
    #[param(name = "size", default = 0, type_info = "int")]
    _size: usize,
    #[param(flatten)]
    file: FileBytes,
}

/// The unlisted parameter `str_img`. Python 3 turns its bytes into the text of a literal.
struct FileBytes(Vec<u8>);

impl Params for FileBytes {
    fn parse(attrs: &mut Attrs) -> Result<Self> {
        let bytes = unescape(&attrs.parse::<String>("str_img", None)?);
        bytes.map(Self).ok_or_else(|| error!("str_img must be the bytes of an image file"))
    }

    fn describe(_: &mut Vec<ParamInfo>) {}
}

fn unescape(literal: &str) -> Option<Vec<u8>> {
    let [b'b', b'\'' | b'"', text @ .., b'\'' | b'"'] = literal.as_bytes() else { return None };
    let (mut text, mut bytes) = (text.iter().copied(), Vec::new());
    let digit = |letter: u8| char::from(letter).to_digit(16).map(|digit| digit as u8);
    while let Some(letter) = text.next() {
        bytes.push(match if letter == b'\\' { Some(text.next()?) } else { None } {
            None => letter,
            Some(b'x') => digit(text.next()?)? << 4 | digit(text.next()?)?,
            Some(b'n') => b'\n',
            Some(b'r') => b'\r',
            Some(b't') => b'\t',
            Some(other) => other,
        });
    }
    Some(bytes)
}

impl LegacyDecode {
    fn part(&self, whole: Size) -> Result<Rect> {
        let Self { x0, y0, x1, y1, .. } = *self;
        if y0 == y1 {
            return Ok(whole.into());
        }
        ensure!(
            x0 < x1 && y0 < y1 && whole.covers(Size::new(x1, y1)),
            "x0, y0, x1 and y1 are {x0}, {y0}, {x1} and {y1}, which is no part of {whole} pixels"
        );
        Ok(Rect { x: x0, y: y0, size: Size::new(x1 - x0, y1 - y0) })
    }
}

/// Decodes an image to (channels, height, width) with blue first, crops it and subtracts `mean`.
#[operator(name = "_imdecode", inputs = ["mean: What is subtracted."], reads_data)]
impl Operator for LegacyDecode {
    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (channels, order): (_, &[usize]) = match self.c {
            1 => (Channels::Grey, &[0]),
            3 => (Channels::Rgb, &[2, 1, 0]),
            4 => (Channels::Rgba, &[2, 1, 0, 3]),
            count => bail!("c must be 1, 3 or 4, not {count}"),
        };
        let image = Encoded::open(&self.file.0, channels, false)
            .and_then(|image| image.decode("_imdecode"));
        let image = image.map_err(|error| error.within("str_img"))?;
        let part = image.view().crop(self.part(image.size)?).to_image()?;
        let planes = order.iter().flat_map(|&first| part.samples[first..].iter().step_by(self.c));
        let planes: Vec<f32> = planes.map(|&sample| sample.into()).collect();
        let (shape, mean) = ([self.c, part.size.height, part.size.width], forward.input(0));
        Ok(vec![Value::from_slice(&shape, &planes).cast(mean.dtype()) - mean.broadcast_to(&shape)])
    }
}
