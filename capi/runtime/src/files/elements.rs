//! Reads elements as other formats store them. A type that MXNet lacks becomes one that holds it exactly.

use std::io::Read;

use remx_abi::{DType, Device, Result, ensure, error};

use crate::array::{Array, checked_bytes};

const CHUNK_ELEMENTS: usize = 1 << 14;

#[derive(Clone, Copy)]
pub(super) struct Encoding {
    dtype: DType,
    /// In the file.
    size: usize,
    /// From the bits in the file to those of `dtype`. None if the value does not fit.
    convert: Option<fn(u64) -> Option<u64>>,
    pub(super) is_big_endian: bool,
    /// The first index varies fastest.
    pub(super) is_fortran_order: bool,
}

/// OCP's E4M3 has no infinity, and one NaN of each sign.
fn float8_e4m3(bits: u8) -> f32 {
    let magnitude = match bits & 0x7F {
        0x7F => f32::NAN,
        // As a float16, whose exponent's bias is larger by 8.
        low => half::f16::from_bits(u16::from(low) << 7).to_f32() * 256.0,
    };
    if bits < 0x80 { magnitude } else { -magnitude }
}

impl Encoding {
    pub(super) const I16: Self = Self::widened(2, DType::I32, |bits| Some(bits as i16 as u64));
    pub(super) const U16: Self = Self::widened(2, DType::I32, Some);
    pub(super) const U32: Self = Self::widened(4, DType::I64, Some);
    pub(super) const U64: Self =
        Self::widened(8, DType::I64, |bits| (bits as i64 >= 0).then_some(bits));
    /// Kernels count on 0 or 1.
    pub(super) const BOOL: Self = Self::widened(1, DType::BOOL, |bits| Some((bits != 0).into()));
    pub(super) const F8_E4M3: Self =
        Self::widened(1, DType::F32, |bits| Some(float8_e4m3(bits as u8).to_bits().into()));
    /// The upper byte of a float16.
    pub(super) const F8_E5M2: Self = Self::widened(1, DType::F32, |bits| {
        Some(half::f16::from_bits((bits as u16) << 8).to_f32().to_bits().into())
    });

    pub(super) const fn of(dtype: DType) -> Self {
        let size = dtype.size();
        Self { dtype, size, convert: None, is_big_endian: false, is_fortran_order: false }
    }

    const fn widened(size: usize, dtype: DType, convert: fn(u64) -> Option<u64>) -> Self {
        Self { size, convert: Some(convert), ..Self::of(dtype) }
    }

    /// The indices of a sparse array are int64.
    pub(super) fn for_indices(self) -> Result<Self> {
        ensure!(matches!(self.dtype, DType::I32 | DType::I64), "indices cannot be {}", self.dtype);
        let convert = match (self.dtype, self.convert) {
            (DType::I32, None) => |bits| Some(bits as i32 as u64),
            (_, convert) => convert.unwrap_or(Some),
        };
        Ok(Self { dtype: DType::I64, convert: Some(convert), ..self })
    }

    pub(super) fn stored_bytes(self, shape: &[usize]) -> Result<u64> {
        Ok((checked_bytes(shape, self.dtype)? / self.dtype.size() * self.size) as u64)
    }

    /// The caller has checked that the file has `stored_bytes` for it.
    pub(super) fn read(self, source: &mut dyn Read, shape: &[usize]) -> Result<Array> {
        let array = Array::allocate(shape, self.dtype, Device::CPU)?;
        if self.convert.is_none() && !self.is_big_endian && !self.is_fortran_order {
            array.write(|bytes| source.read_exact(bytes))?;
        } else {
            array.write(|bytes| self.decode(source, shape, bytes))?;
        }
        Ok(array)
    }

    fn decode(self, source: &mut dyn Read, shape: &[usize], out: &mut [u8]) -> Result<()> {
        let width = self.dtype.size();
        let count = out.len() / width;
        let mut place = Odometer::new(if self.is_fortran_order { shape } else { &[] }, count);
        let mut buffer = vec![0; count.min(CHUNK_ELEMENTS) * self.size];
        for first in (0..count).step_by(CHUNK_ELEMENTS) {
            let chunk = &mut buffer[..(count - first).min(CHUNK_ELEMENTS) * self.size];
            source.read_exact(chunk)?;
            for stored in chunk.chunks_exact(self.size) {
                let append = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
                let bits = match self.is_big_endian {
                    true => stored.iter().fold(0, append),
                    false => stored.iter().rfold(0, append),
                };
                let converted = self.convert.map_or(Some(bits), |convert| convert(bits));
                let converted = converted
                    .ok_or_else(|| error!("it holds {bits}, which no type of MXNet can"))?;
                out[place.advance() * width..][..width]
                    .copy_from_slice(&converted.to_le_bytes()[..width]);
            }
        }
        Ok(())
    }
}

/// Counts through a shape with the first index fastest, and gives each element's row-major place.
struct Odometer {
    /// The index, the size and the stride of each axis.
    axes: Vec<(usize, usize, usize)>,
    place: usize,
}

impl Odometer {
    /// Without a shape it counts up by one.
    fn new(shape: &[usize], count: usize) -> Self {
        let axis = |axis: usize| (0, shape[axis], shape[axis + 1..].iter().product());
        let axes = (0..shape.len()).filter(|&axis| shape[axis] > 1).map(axis);
        Self { axes: axes.chain([(0, count, 1)]).collect(), place: 0 }
    }

    fn advance(&mut self) -> usize {
        let current = self.place;
        for (index, size, stride) in &mut self.axes {
            *index += 1;
            self.place += *stride;
            if index < size {
                break;
            }
            self.place -= *size * *stride;
            *index = 0;
        }
        current
    }
}
