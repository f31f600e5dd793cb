//! The `.params` format: a list of arrays, with a name for each or for none. All is little-endian.

use std::io::{Read, Write};

use remx_abi::{DType, Result, StorageKind, bail, ensure, error};

use super::elements::Encoding;
use super::{ArrayList, sparse};
use crate::array::{Array, MAX_RANK};
use crate::base::mode::{self, NumpyShape};

const LIST_MAGIC: u64 = 0x112;
/// A record with 64-bit dimensions. An older one starts with its rank instead.
const V1: u32 = 0xF993_FAC8;
/// As `V1`, after a storage type.
const V2: u32 = 0xF993_FAC9;
/// As `V2`, written in NumPy mode, where a rank of 0 is a scalar.
const V3: u32 = 0xF993_FACA;
const DENSE: i32 = 0;

/// Knows how much is left, so that a damaged length is refused before anything is allocated.
struct Reader<R> {
    source: R,
    left: u64,
    sparse: sparse::Builder,
}

impl<R: Read> Reader<R> {
    fn new(source: R, length: u64) -> Self {
        Self { source, left: length, sparse: Default::default() }
    }

    fn claim(&mut self, bytes: u64) -> Result<()> {
        let left = self.left;
        self.left = left.checked_sub(bytes).ok_or_else(|| {
            error!("it is cut short: {bytes} more bytes are needed, but {left} are left")
        })?;
        Ok(())
    }

    fn bytes<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.claim(N as u64)?;
        let mut bytes = [0; N];
        self.source.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn i32(&mut self) -> Result<i32> {
        self.bytes().map(i32::from_le_bytes)
    }

    fn u64(&mut self) -> Result<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    fn storage(&mut self, first: u32) -> Result<StorageKind> {
        let fits_mode = match mode::numpy_shape() {
            NumpyShape::Off => first != V3,
            NumpyShape::ThisThread => first == V3,
            NumpyShape::Global => true,
        };
        let saved_with = if first == V3 { "True" } else { "False" };
        // `Block.load_parameters` looks for "is_np_shape" here, and then tries the other mode.
        ensure!(
            fits_mode,
            "it was saved while is_np_shape() was {saved_with}; load it under `with mx.np_shape({saved_with})`"
        );
        match if matches!(first, V2 | V3) { self.i32()? } else { DENSE } {
            code @ -1..=2 => Ok(StorageKind(code)),
            code => bail!("{code} is not the code of a storage type"),
        }
    }

    /// None for an empty NDArray. `first` is the first word of the record.
    fn shape(&mut self, first: u32) -> Result<Option<Vec<usize>>> {
        let has_magic = matches!(first, V1 | V2 | V3);
        let rank = if has_magic { self.i32()? } else { first as i32 };
        if rank == if first == V3 { -1 } else { 0 } || has_magic && rank == -1 {
            return Ok(None);
        }
        ensure!((0..=MAX_RANK as i32).contains(&rank), "it cannot have {rank} dimensions");
        let mut dim =
            || Ok(if has_magic { self.u64()? as i64 } else { i64::from(self.i32()? as u32) });
        let dims = (0..rank).map(|_| dim()).collect::<Result<Vec<i64>>>()?;
        if first == V3 && dims.contains(&-1) {
            return Ok(None);
        }
        dims.into_iter()
            .map(|dim| dim.try_into().map_err(|_| error!("it cannot have a dimension of {dim}")))
            .collect::<Result<_>>()
            .map(Some)
    }

    /// The shape of a sparse array's part. One that was never filled may have none.
    fn part_shape(&mut self) -> Result<Vec<usize>> {
        Ok(self.shape(V2)?.unwrap_or(vec![0]))
    }

    fn elements(&mut self, shape: &[usize], dtype: DType) -> Result<Array> {
        let encoding = match dtype.0 {
            // MXNet 2.0's.
            8 => Encoding::I16,
            9 => Encoding::U16,
            10 => Encoding::U32,
            11 => Encoding::U64,
            _ => Encoding::of(dtype),
        };
        self.claim(encoding.stored_bytes(shape)?)?;
        encoding.read(&mut self.source, shape)
    }

    fn array(&mut self) -> Result<Option<Array>> {
        let first = self.i32()? as u32;
        let kind = self.storage(first)?;
        let stored = kind.is_sparse().then(|| self.part_shape()).transpose()?;
        let Some(shape) = self.shape(first)? else { return Ok(None) };
        // It loads onto the CPU, wherever it was.
        let _device = self.bytes::<8>()?;
        let dtype = DType(self.i32()?);
        let Some(stored) = stored else { return self.elements(&shape, dtype).map(Some) };
        let mut specs = vec![(dtype, stored)];
        for _ in 0..if kind == StorageKind::CSR { 2 } else { 1 } {
            specs.push((DType(self.i32()?), self.part_shape()?));
        }
        let parts = specs
            .iter()
            .map(|(dtype, shape)| self.elements(shape, *dtype))
            .collect::<Result<Vec<_>>>()?;
        self.sparse.build(&shape, kind, parts).map(Some)
    }

    fn name(&mut self) -> Result<String> {
        let length = self.u64()?;
        self.claim(length)?;
        let name = std::io::read_to_string((&mut self.source).take(length))?;
        ensure!(name.len() as u64 == length, "it is cut short");
        ensure!(!name.contains('\0'), "it has a zero byte");
        Ok(name)
    }

    fn list<T>(&mut self, what: &str, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let count = self.u64()?;
        (0..count)
            .map(|index| {
                item(self).map_err(|error| error.within(format_args!("{what} {index} of {count}")))
            })
            .collect()
    }
}

/// A safetensors header may have this number for its length, but then no zero follows.
pub(super) fn is_params(start: &[u8]) -> bool {
    start.strip_prefix(&LIST_MAGIC.to_le_bytes()).is_some_and(|rest| rest.first() == Some(&0))
}

pub(super) fn read_list(source: impl Read, length: u64) -> Result<ArrayList> {
    let mut reader = Reader::new(source, length);
    ensure!(reader.u64()? == LIST_MAGIC, "it is not a file of MXNet arrays");
    let _reserved = reader.u64()?;
    let (arrays, names) =
        (reader.list("array", Reader::array)?, reader.list("name", Reader::name)?);
    ensure!(
        names.is_empty() || names.len() == arrays.len(),
        "it has {} arrays, but {} names",
        arrays.len(),
        names.len()
    );
    Ok(ArrayList { arrays, names })
}

/// One record, as a pickle holds it.
pub fn array_from_bytes(bytes: &[u8]) -> Result<Option<Array>> {
    Reader::new(bytes, bytes.len() as u64)
        .array()
        .map_err(|error| error.within("cannot load the array"))
}

fn write_words(out: &mut dyn Write, words: &[i32]) -> Result<()> {
    Ok(words.iter().try_for_each(|word| out.write_all(&word.to_le_bytes()))?)
}

fn write_count(out: &mut dyn Write, count: usize) -> Result<()> {
    Ok(out.write_all(&(count as u64).to_le_bytes())?)
}

fn write_shape(out: &mut dyn Write, shape: &[usize]) -> Result<()> {
    write_words(out, &[shape.len() as i32])?;
    shape.iter().try_for_each(|&dim| write_count(out, dim))
}

fn write_array(out: &mut dyn Write, array: Option<&Array>) -> Result<()> {
    // Stock reads no sparse array in V3.
    let magic = if mode::is_numpy() && !array.is_some_and(Array::is_sparse) { V3 } else { V2 };
    let Some(array) = array else {
        return write_words(out, &[magic as i32, DENSE, if magic == V3 { -1 } else { 0 }]);
    };
    // In V2 a rank of 0 would end the record.
    let shape = if array.shape().is_empty() && magic == V2 { &[1] } else { array.shape() };
    write_words(out, &[magic as i32, array.storage_kind().0])?;
    let parts = if array.is_sparse() { array.ordered_parts()? } else { vec![array.clone()] };
    if array.is_sparse() {
        write_shape(out, parts[0].shape())?;
    }
    write_shape(out, shape)?;
    write_words(out, &[array.device().kind.0, array.device().id, array.dtype().0])?;
    for indices in &parts[1..] {
        write_words(out, &[indices.dtype().0])?;
        write_shape(out, indices.shape())?;
    }
    parts.iter().try_for_each(|part| Ok(part.read(|bytes| out.write_all(bytes))??))
}

pub fn array_to_bytes(array: Option<&Array>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    write_array(&mut bytes, array)?;
    Ok(bytes)
}

pub(super) fn write_list(out: &mut dyn Write, list: &ArrayList) -> Result<()> {
    [LIST_MAGIC as usize, 0, list.arrays.len()]
        .into_iter()
        .try_for_each(|word| write_count(out, word))?;
    list.arrays.iter().try_for_each(|array| write_array(out, array.as_ref()))?;
    write_count(out, list.names.len())?;
    for name in &list.names {
        write_count(out, name.len())?;
        out.write_all(name.as_bytes())?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    use remx_abi::Device;

    use super::*;
    use crate::files::arrays_from_bytes;

    fn random_file(random: &mut SmallRng) -> Vec<u8> {
        let mut list = ArrayList::default();
        for index in 0..random.random_range(1..4) {
            let shape: Vec<usize> =
                (0..random.random_range(1..4)).map(|_| random.random_range(0..4)).collect();
            let array = Array::allocate(&shape, DType::ALL[random.random_range(0..9)], Device::CPU)
                .unwrap();
            array.write(|bytes| random.fill(bytes));
            list.arrays.push(random.random_bool(0.9).then_some(array));
            list.names.push(format!("größe {index}"));
        }
        to_bytes(&list)
    }

    fn to_bytes(list: &ArrayList) -> Vec<u8> {
        let mut bytes = Vec::new();
        write_list(&mut bytes, list).unwrap();
        bytes
    }

    #[test]
    fn random_lists_read_back_whole_and_never_in_part() {
        let mut random = SmallRng::seed_from_u64(3);
        for _ in 0..50 {
            let bytes = random_file(&mut random);
            assert_eq!(to_bytes(&arrays_from_bytes(&bytes).unwrap()), bytes);
            for length in 0..bytes.len() {
                assert!(
                    arrays_from_bytes(&bytes[..length])
                        .is_err_and(|error| error.message().contains("cut short"))
                );
            }
        }
    }

    #[test]
    fn a_damaged_byte_is_an_error_or_a_list_that_fits_the_file() {
        let mut random = SmallRng::seed_from_u64(4);
        for _ in 0..3000 {
            let mut bytes = random_file(&mut random);
            let place = random.random_range(0..bytes.len());
            bytes[place] = random.random();
            if let Ok(list) = arrays_from_bytes(&bytes) {
                assert!(
                    list.arrays.iter().flatten().map(Array::bytes).sum::<usize>() < bytes.len()
                );
            }
        }
    }

    #[test]
    fn the_two_oldest_records_load() {
        let words =
            |words: &[u32]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<u8>>();
        let (gpu, int32) = (2, 4);
        for record in
            [words(&[1, 2, gpu, 3, int32, 7, 8]), words(&[V1, 1, 2, 0, gpu, 3, int32, 7, 8])]
        {
            let array = array_from_bytes(&record).unwrap().unwrap();
            assert_eq!(
                (array.shape(), array.dtype(), array.device()),
                (&[2][..], DType::I32, Device::CPU)
            );
            assert_eq!(array.read(<[u8]>::to_vec).unwrap(), words(&[7, 8]));
        }
    }
}
