//! The file of a mean image: one float32 array, as `mx.nd.save` writes it.

use std::path::Path;

use remx_pixels::Size;
use remx_sdk::prelude::*;

use super::normalize::Mean;
use crate::files::cannot_read;

const LIST_MAGIC: u64 = 0x112;
/// The versions of an array's record. Without one of these it starts with its rank.
const V1: u32 = 0xF993_FAC8;
const V2: u32 = 0xF993_FAC9;
const V3: u32 = 0xF993_FACA;
const DENSE: u32 = 0;
const NAME: &str = "mean_img";

struct Fields<'a>(&'a [u8]);

impl Fields<'_> {
    fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (field, rest) = self.0.split_first_chunk().ok_or_else(|| error!("it is cut short"))?;
        self.0 = rest;
        Ok(*field)
    }

    fn word(&mut self) -> Result<u32> {
        self.take().map(u32::from_le_bytes)
    }

    fn long(&mut self) -> Result<u64> {
        self.take().map(u64::from_le_bytes)
    }
}

/// A larger image than an example is used from its top left corner, as MXNet does.
pub fn read(path: &Path, channels: usize, size: Size) -> Result<Mean> {
    let read = || {
        let ([planes, height, width], values) = parse(&remx_files::Input::new(path)?.read_all()?)?;
        ensure!(
            planes >= channels && Size::new(width, height).covers(size),
            "its shape is {}, but data_shape is {}",
            Tuple(&[planes, height, width]),
            Tuple(&[channels, size.height, size.width])
        );
        Ok(Mean::Image(values, Size::new(width, height)))
    };
    read().map_err(|cause: Error| cannot_read(path, cause).within(NAME))
}

fn parse(bytes: &[u8]) -> Result<([usize; 3], Vec<f32>)> {
    let mut fields = Fields(bytes);
    if fields.long()? != LIST_MAGIC {
        remx_files::refuse_foreign(bytes)?;
        bail!("it is not a file of MXNet arrays");
    }
    let (_reserved, count, version) = (fields.long()?, fields.long()?, fields.word()?);
    ensure!(count == 1, "it must hold one array, not {count}");
    ensure!(!matches!(version, V2 | V3) || fields.word()? == DENSE, "its array must be dense");
    let has_version = matches!(version, V1 | V2 | V3);
    let rank = if has_version { fields.word()? } else { version };
    ensure!(rank == 3, "its array must have 3 dimensions, not {rank}");
    let mut length = || {
        Ok::<_, Error>(if has_version { fields.long()? } else { fields.word()?.into() } as usize)
    };
    let shape = [length()?, length()?, length()?];
    let (_device, dtype) = (fields.long()?, DType(fields.word()? as i32));
    ensure!(dtype == DType::F32, "its array must have the type float32");
    let count = shape.iter().fold(1usize, |count, &length| count.saturating_mul(length));
    let values = fields.0.as_chunks().0.get(..count).ok_or_else(|| error!("it is cut short"))?;
    Ok((shape, values.iter().copied().map(f32::from_le_bytes).collect()))
}

/// The file appears whole or not at all, since other workers may be looking for it.
pub fn write(path: &Path, shape: [usize; 3], values: &[f32]) -> Result<()> {
    let cpu = remx_sdk::Device::CPU;
    let mut bytes = [LIST_MAGIC, 0, 1].map(u64::to_le_bytes).concat();
    bytes.extend([V2, DENSE, 3].map(u32::to_le_bytes).concat());
    bytes.extend(shape.map(|length| (length as u64).to_le_bytes()).concat());
    bytes.extend([cpu.kind.0, cpu.id, DType::F32.0].map(i32::to_le_bytes).concat());
    bytes.extend(values.iter().flat_map(|value| value.to_le_bytes()));
    bytes.extend([1, NAME.len() as u64].map(u64::to_le_bytes).concat());
    bytes.extend(NAME.as_bytes());
    remx_files::save(path, |out| Ok(out.write_all(&bytes)?)).map_err(|error| error.within(NAME))
}
