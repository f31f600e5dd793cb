//! The eight bytes in front of each part of a record.

pub const MAGIC: [u8; 4] = 0xCED7_230A_u32.to_le_bytes();
pub const ALIGNMENT: u64 = 4;
pub const SIZE: u64 = 8;
const LENGTH_BITS: u32 = 29;
pub const MAX_LENGTH: usize = (1 << LENGTH_BITS) - 1;

pub struct Frame {
    pub is_first: bool,
    pub is_last: bool,
    pub length: usize,
}

/// `(is_first, is_last)`, by the code of a part's kind.
const KINDS: [(bool, bool); 4] = [(true, true), (true, false), (false, false), (false, true)];

impl Frame {
    pub fn parse(bytes: [u8; SIZE as usize]) -> Option<Self> {
        let word = u32::from_le_bytes(bytes.strip_prefix(&MAGIC)?.try_into().ok()?);
        let &(is_first, is_last) = KINDS.get((word >> LENGTH_BITS) as usize)?;
        Some(Self { is_first, is_last, length: word as usize & MAX_LENGTH })
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        let kind = KINDS.iter().take_while(|&&kind| kind != (self.is_first, self.is_last)).count();
        out.extend(MAGIC);
        out.extend(((kind as u32) << LENGTH_BITS | self.length as u32).to_le_bytes());
    }

    pub fn padding(&self) -> usize {
        self.length.wrapping_neg() % ALIGNMENT as usize
    }
}
