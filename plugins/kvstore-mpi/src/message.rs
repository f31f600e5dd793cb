//! A message is a list of 64-bit words, so that all it holds is aligned. Bytes travel as they are.

use remx_sdk::Spec;
use remx_sdk::prelude::*;

#[derive(Default)]
pub struct Writer(pub Vec<i64>);

impl Writer {
    pub fn word(&mut self, word: i64) -> &mut Self {
        self.0.push(word);
        self
    }

    pub fn words(&mut self, words: impl ExactSizeIterator<Item = i64>) -> &mut Self {
        self.word(words.len() as i64).0.extend(words);
        self
    }

    /// Zeroed room for some bytes.
    pub fn room(&mut self, length: usize) -> &mut [u8] {
        let start = self.word(length as i64).0.len();
        self.0.resize(start + length.div_ceil(8), 0);
        &mut bytemuck::cast_slice_mut(&mut self.0[start..])[..length]
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.room(bytes.len()).copy_from_slice(bytes);
        self
    }

    pub fn spec(&mut self, spec: &Spec) -> &mut Self {
        self.word(spec.dtype().0.into()).words(spec.shape().iter().map(|&length| length as i64))
    }

    pub fn finish(&mut self) -> Vec<i64> {
        std::mem::take(&mut self.0)
    }
}

pub struct Reader<'a>(pub &'a [i64]);

impl<'a> Reader<'a> {
    fn take(&mut self, count: usize) -> Result<&'a [i64]> {
        self.0
            .split_off(..count)
            .ok_or_else(|| error!("a message from another member is too short"))
    }

    pub fn word(&mut self) -> Result<i64> {
        Ok(self.take(1)?[0])
    }

    pub fn words(&mut self) -> Result<&'a [i64]> {
        let count = self.word()?;
        self.take(count as usize)
    }

    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        let length = self.word()? as usize;
        Ok(&bytemuck::cast_slice(self.take(length.div_ceil(8))?)[..length])
    }

    pub fn text(&mut self) -> Result<&'a str> {
        Ok(std::str::from_utf8(self.bytes()?)?)
    }

    pub fn spec(&mut self) -> Result<Spec> {
        let dtype = DType(self.word()? as i32);
        let shape: Vec<usize> = self.words()?.iter().map(|&length| length as usize).collect();
        Ok(Spec::new(&shape, dtype))
    }
}
