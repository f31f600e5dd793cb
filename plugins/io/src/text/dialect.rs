//! How a CSV file separates its fields, and which mark its numbers have before their fractions.

use remx_sdk::{Result, bail, ensure};

use super::numbers::{DecimalMark, bare, may_be_grouped};
use crate::files::Files;

/// How much of a file is searched for a number that tells its decimal mark.
const SEARCHED_BYTES: usize = 1 << 20;
/// Between commas only a quoted number can have a decimal comma, so fewer rows will do.
const SEARCHED_UNQUOTED_ROWS: usize = 64;

/// What follows the path of a CSV file.
#[derive(Clone, Copy, Default)]
pub struct CsvOptions {
    pub delimiter: Option<u8>,
    decimal: Option<DecimalMark>,
    pub label_column: Option<usize>,
    weight_column: Option<usize>,
}

impl CsvOptions {
    pub fn of(files: &Files) -> Result<Self> {
        files.check_options("csv", &["delimiter", "decimal", "label_column", "weight_column"])?;
        let name = &files.name;
        let delimiter = match files.option::<String>("delimiter")?.as_deref() {
            None => None,
            Some("\\t") => Some(b'\t'),
            // MXNet, too, reads only the first character.
            Some(text) => match text.bytes().next() {
                Some(first) if first.is_ascii() && !first.is_ascii_digit() => Some(first),
                _ => bail!("{name}: the option delimiter cannot be '{text}'"),
            },
        };
        let decimal = match files.option("decimal")? {
            None => None,
            Some('.') => Some(DecimalMark::Point),
            Some(',') => Some(DecimalMark::Comma),
            Some(other) => bail!("{name}: the option decimal is '{other}'; expected '.' or ','"),
        };
        let column = |key| {
            Ok::<_, remx_sdk::Error>(
                files.option::<isize>(key)?.and_then(|column| column.try_into().ok()),
            )
        };
        let (label_column, weight_column) = (column("label_column")?, column("weight_column")?);
        let is_same = label_column.is_some() && label_column == weight_column;
        ensure!(!is_same, "{name}: label_column and weight_column must differ");
        Ok(Self { delimiter, decimal, label_column, weight_column })
    }

    pub fn leaves_any_out(&self) -> bool {
        self.label_column.or(self.weight_column).is_some()
    }

    /// `column` counts from 0.
    #[inline]
    pub fn leaves_out(&self, column: usize) -> bool {
        self.label_column == Some(column) || self.weight_column == Some(column)
    }

    /// A comma beside semicolons or tabs is a part of a number, but a tab that touches one is only space.
    pub fn separator(&self, row: &str) -> u8 {
        let is_quoted = row.starts_with('"');
        self.delimiter.unwrap_or_else(|| match row {
            _ if row.contains(';') => b';',
            _ if row.split(',').any(|field| field.trim().contains('\t')) => b'\t',
            _ if self.decimal == Some(DecimalMark::Comma) && !is_quoted => b';',
            _ => b',',
        })
    }

    /// Those that are not left out, without their spaces and quotes.
    pub fn fields<'a>(&self, row: &'a str, separator: u8) -> Vec<&'a str> {
        let (mut fields, mut rest) = (Vec::new(), Some(skip_padding(row, separator)));
        for column in 0.. {
            let Some(text) = rest else { break };
            let end = field_end(text, separator);
            fields.extend((!self.leaves_out(column)).then(|| bare(&text[..end])));
            rest = text.get(end + 1..).map(|rest| skip_padding(rest, separator));
        }
        fields
    }

    /// `1,234` and `1.234` are whole numbers in some countries, so other numbers must tell the mark.
    pub fn decimal_mark(&self, separator: u8, rows: impl Iterator<Item = String>) -> DecimalMark {
        if let Some(mark) = self.decimal {
            return mark;
        }
        let (mut has_points, mut has_commas, mut searched) = (false, false, 0);
        for (index, row) in rows.enumerate() {
            if (separator != b',' || row.contains('"')) && row.contains(['.', ',']) {
                for field in self.fields(&row, separator) {
                    match field.rfind(['.', ',']).map(|at| field.as_bytes()[at]) {
                        None => {}
                        Some(b'.') if may_be_grouped(field) => has_points = true,
                        Some(b'.') => return DecimalMark::Point,
                        Some(_) if may_be_grouped(field) => has_commas = true,
                        Some(_) => return DecimalMark::Comma,
                    }
                }
            } else if separator == b',' && (index >= SEARCHED_UNQUOTED_ROWS || row.contains('.')) {
                has_points = row.contains('.');
                break;
            }
            searched += row.len();
            if searched > SEARCHED_BYTES {
                break;
            }
        }
        match (has_points, has_commas) {
            (true, _) => DecimalMark::Point,
            // Semicolons are what spreadsheets write where the comma is taken.
            (false, true) if separator == b';' => DecimalMark::Comma,
            _ => DecimalMark::Unknown,
        }
    }
}

/// Several spaces are one separator.
#[inline]
pub fn skip_padding(rest: &str, separator: u8) -> &str {
    if separator == b' ' { rest.trim_start() } else { rest }
}

/// A separator between quotes belongs to the field.
pub fn field_end(rest: &str, separator: u8) -> usize {
    let quoted =
        rest.trim_start_matches(' ').strip_prefix('"').and_then(|text| text.split_once('"'));
    let start = quoted.map_or(0, |(_, after)| rest.len() - after.len());
    memchr::memchr(separator, &rest.as_bytes()[start..]).map_or(rest.len(), |end| start + end)
}
