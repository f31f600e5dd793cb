//! `_cvimdecode` and `_cvimread`.

use remx_files::{Input, path_to_read};
use remx_pixels::{Channels, Encoded};
use remx_sdk::arrays::Array;
use remx_sdk::prelude::*;
use remx_sdk::{Device, Offers, Spec};

register!(|offers: &mut Offers| {
    offers.operator::<Decode>(
        Definition::new("_cvimdecode")
            .doc("Decodes the bytes of a JPEG, PNG, BMP, PNM, TIFF or WebP file to uint8.")
            .aliases(["_npi_cvimdecode"])
            .inputs(["buf: The bytes of the file."])
            .listed_as("buf", "NDArray")
            .reads_data(),
    );
});

/// OpenCV's `IMREAD_IGNORE_ORIENTATION`.
const AS_STORED: i32 = 128;
/// Its `IMREAD_REDUCED_` flags.
const REDUCED: i32 = 16 | 32 | 64;

#[derive(Params)]
struct Decode {
    /// 0 gives one grey channel, and 1 three of colour.
    #[param(default = 1, min = 0)]
    flag: i32,
    /// Orders the channels as red, green, blue. Otherwise blue is first.
    #[param(default = true)]
    to_rgb: bool,
}

impl Decode {
    fn channels(&self) -> Channels {
        if self.flag & !AS_STORED == 0 { Channels::Grey } else { Channels::Rgb }
    }

    fn output_shape(&self, shapes: &mut Shapes) -> Result<()> {
        ensure!(self.flag & REDUCED == 0, "flag {} is not implemented; use 0 or 1", self.flag);
        shapes.set(Out(0), [UNKNOWN, UNKNOWN, self.channels() as i64])
    }

    fn decode(&self, bytes: &[u8], name: &str) -> Result<Value> {
        // MXNet ignores the EXIF orientation of a JPEG that has a JFIF header (src/io/image_io.cc).
        let is_jfif = bytes.starts_with(b"\xFF\xD8\xFF\xE0") && bytes.get(6..11) == Some(b"JFIF\0");
        let upright = !is_jfif && self.flag & AS_STORED == 0;
        let image = Encoded::open(bytes, self.channels(), upright)?.decode(name)?;
        let shape = [image.size.height, image.size.width, image.channels];
        let array = Array::allocate(&Spec::new(&shape, DType::U8), Device::CPU)?;
        // SAFETY: the array has as many initialised bytes as the image, and nothing else knows it.
        let out =
            unsafe { std::slice::from_raw_parts_mut(array.address_mut()?, shape.iter().product()) };
        if self.to_rgb || image.channels == 1 {
            out.copy_from_slice(&image.samples);
        } else {
            let pixels = out.as_chunks_mut().0.iter_mut().zip(image.samples.as_chunks().0);
            pixels.for_each(|(out, &[red, green, blue])| *out = [blue, green, red]);
        }
        Ok(Value::from_array(&array))
    }
}

#[operator]
impl Operator for Decode {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.output_shape(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.set(In(0), DType::U8).and(types.set(Out(0), DType::U8))
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let bytes = forward.input(0).to_vec::<i32>()?.into_iter().map(|byte| byte as u8);
        Ok(vec![
            self.decode(&bytes.collect::<Vec<_>>(), "imdecode")
                .map_err(|error| error.within("buf"))?,
        ])
    }
}

#[derive(Params)]
struct Read {
    /// The path of the file.
    filename: String,
    #[param(flatten)]
    decode: Decode,
}

/// Reads a JPEG, PNG, BMP, PNM, TIFF or WebP file, and decodes it to uint8.
#[operator(name = "_cvimread", aliases = ["_npi_cvimread"], inputs = [], reads_data)]
impl Operator for Read {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.decode.output_shape(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.set(Out(0), DType::U8)
    }

    fn compose(&self, _: &Forward) -> Result<Vec<Value>> {
        let read = || {
            let input = Input::new(path_to_read(self.filename.as_ref())?)?;
            self.decode.decode(&input.read_all()?, &self.filename)
        };
        Ok(vec![read().map_err(|cause| error!("cannot read {}: {cause}", self.filename))?])
    }
}
