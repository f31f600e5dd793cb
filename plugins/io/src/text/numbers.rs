//! Numbers as people and programs write them.

use fast_float2::FastFloat;
use remx_sdk::{DType, Error, Number, Result, ensure, error};

const MINUS_SIGN: char = '\u{2212}';
/// Beyond this a float does not tell one integer from the next.
const EXACT: f64 = (1u64 << 53) as f64;

/// A type that the numbers of some stored types are parsed as.
pub trait Parsed: Number {
    /// None unless `text` is a number that `dtype` holds.
    fn from_text(text: &str, dtype: DType) -> Option<Self>;

    /// As `from_text` of a decimal whose nearest float64 is `value`. None where that does not tell.
    fn from_nearest(value: f64, dtype: DType) -> Option<Self>;
}

/// The decimal at the start of `text`, and what follows it. This is the quick way, for most numbers of
/// most files. After None, [`number`] decides.
#[inline(always)]
pub fn leading<T: Parsed>(text: &[u8], dtype: DType) -> Option<(T, &[u8])> {
    let (value, length) = f64::parse_float_partial(text).ok()?;
    Some((T::from_nearest(value, dtype)?, &text[length..]))
}

fn spells_infinity(text: &str) -> bool {
    text.ends_with(char::is_alphabetic)
}

impl Parsed for f32 {
    #[inline]
    fn from_text(text: &str, dtype: DType) -> Option<Self> {
        /// The least number that rounds to float16's infinity.
        const BEYOND_F16: f32 = 65520.0;
        let limit = if dtype == DType::F16 { BEYOND_F16 } else { Self::INFINITY };
        text.parse().ok().filter(|value: &Self| value.abs() < limit || spells_infinity(text))
    }

    #[inline(always)]
    fn from_nearest(value: f64, dtype: DType) -> Option<Self> {
        // Halfway between two float32s, the first rounding may have decided the second.
        const DROPPED: u32 = f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS;
        let is_tie = value.to_bits().trailing_zeros() == DROPPED - 1;
        let is_normal = (f64::from(Self::MIN_POSITIVE)..=Self::MAX.into()).contains(&value.abs());
        (!is_tie & (is_normal | (value == 0.0)) & (dtype != DType::F16)).then_some(value as Self)
    }
}

impl Parsed for f64 {
    #[inline]
    fn from_text(text: &str, _: DType) -> Option<Self> {
        text.parse().ok().filter(|value: &Self| value.is_finite() || spells_infinity(text))
    }

    #[inline(always)]
    fn from_nearest(value: f64, _: DType) -> Option<Self> {
        value.is_finite().then_some(value)
    }
}

impl Parsed for i64 {
    #[inline]
    fn from_text(text: &str, dtype: DType) -> Option<Self> {
        // NumPy writes integers as 1.000e+00 unless it is told otherwise.
        let is_whole = |value: &f64| value.fract() == 0.0 && value.abs() < EXACT;
        let value =
            text.parse().ok().or_else(|| Some(text.parse().ok().filter(is_whole)? as Self))?;
        fits(value, dtype).then_some(value)
    }

    #[inline(always)]
    fn from_nearest(value: f64, dtype: DType) -> Option<Self> {
        Some(value as Self)
            .filter(|&whole| whole as f64 == value && value.abs() < EXACT && fits(whole, dtype))
    }
}

#[inline(always)]
fn fits(value: i64, dtype: DType) -> bool {
    match dtype {
        DType::I32 => i32::try_from(value).is_ok(),
        DType::I8 => i8::try_from(value).is_ok(),
        DType::U8 => u8::try_from(value).is_ok(),
        DType::BOOL => matches!(value, 0 | 1),
        _ => true,
    }
}

/// A field without the spaces and quotes around it.
pub fn bare(field: &str) -> &str {
    let field = field.trim();
    field.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).map_or(field, str::trim)
}

#[derive(Clone, Copy, PartialEq)]
pub enum DecimalMark {
    Point,
    Comma,
    /// A point, or a comma that cannot stand between thousands.
    Unknown,
}

/// Whether its marks could all stand between thousands, as in `1,234` and `-12.345.678`.
pub fn may_be_grouped(field: &str) -> bool {
    let digits = field.trim_start_matches(['+', '-', MINUS_SIGN]);
    let Some(at) = digits.find(['.', ',']) else { return false };
    let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let mut later = digits[at + 1..].split(&digits[at..=at]);
    (1..=3).contains(&at)
        && !digits.starts_with('0')
        && is_digits(&digits[..at])
        && later.all(|group| group.len() == 3 && is_digits(group))
}

#[inline]
pub fn number<T: Parsed>(field: &str, dtype: DType) -> Result<T> {
    T::from_text(field, dtype).map_or_else(|| marked_number(field, dtype, DecimalMark::Point), Ok)
}

/// As [`number`], where the mark may be a comma.
pub fn marked_number<T: Parsed>(field: &str, dtype: DType, mark: DecimalMark) -> Result<T> {
    let field = bare(field);
    let is_in_doubt =
        || (mark == DecimalMark::Unknown || !dtype.is_float()) && may_be_grouped(field);
    let value = match mark {
        DecimalMark::Comma if field.contains('.') => None,
        _ if !field.contains([',', MINUS_SIGN]) => T::from_text(field, dtype),
        _ if field.contains(',') && (mark == DecimalMark::Point || is_in_doubt()) => None,
        _ => T::from_text(&field.replace(',', ".").replace(MINUS_SIGN, "-"), dtype),
    };
    value.ok_or_else(|| refusal(field, dtype, mark))
}

#[cold]
fn refusal(field: &str, dtype: DType, mark: DecimalMark) -> Error {
    let is_mark = |c: char| c.is_whitespace() || matches!(c, '.' | ',' | '\'');
    let own_mark = if mark == DecimalMark::Comma { ',' } else { '.' };
    let has_other_mark = field.contains(|c| is_mark(c) && c != own_mark);
    let hint = match mark {
        _ if field.is_empty() => return error!("a number is missing"),
        _ if !dtype.is_float() && may_be_grouped(field) => "; write no mark between thousands",
        _ if field.contains(' ') && field.split_ascii_whitespace().all(is_number) => {
            "; write no space between thousands, or if spaces separate the columns, end a CSV \
             file's path with '?delimiter= '"
        }
        _ if !has_other_mark || !is_number(&field.replace(is_mark, "")) => "",
        DecimalMark::Comma => {
            "; the file has decimal commas, so write those, and no mark between thousands"
        }
        DecimalMark::Unknown if may_be_grouped(field) => {
            "; write a decimal point, and no mark between thousands, or if the comma is a decimal \
             one, end a CSV file's path with ?decimal=,"
        }
        _ => "; write a decimal point, and no mark between thousands",
    };
    error!("{} is not a number of type {dtype}{hint}", quoted(field))
}

/// A count, an index or a position.
pub fn natural(field: &str) -> Result<u64> {
    if let Ok(value) = field.parse() {
        return Ok(value);
    }
    let value: i64 = number(field, DType::I64)?;
    ensure!(value >= 0, "{value} cannot be negative");
    Ok(value as u64)
}

pub fn is_number(field: &str) -> bool {
    bare(field).parse::<f64>().is_ok()
}

/// For a message.
pub fn quoted(text: &str) -> String {
    const SHOWN: usize = 40;
    let shown: String = text.chars().take(SHOWN).collect();
    format!("'{}{}'", shown.escape_debug(), if shown.len() < text.len() { "..." } else { "" })
}
