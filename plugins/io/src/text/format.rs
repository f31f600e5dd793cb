//! What tells each text format's rows from its blank lines, comments, titles and headers.

use super::dialect::CsvOptions;
use super::numbers::{bare, is_number};

#[derive(Clone, Copy)]
pub enum Format {
    /// With so many numbers in a row.
    Csv(usize, CsvOptions),
    LibSvm,
    /// `.idx`: a key and a position.
    Index,
    /// `.lst`: an id, labels and a path.
    ImageList,
}

impl Format {
    /// The line without its margins and comment. Empty if it is no row.
    pub(super) fn content(self, line: &str) -> &str {
        let is_margin = |c: char| c.is_whitespace() || matches!(c, '\u{FEFF}' | '\u{1A}');
        let (line, delimiter) = match self {
            Self::LibSvm => (line.split('#').next().unwrap_or(line), None),
            Self::Csv(_, options) => (line, options.delimiter.map(char::from)),
            _ => (line, None),
        };
        let is_blank =
            line.chars().all(|c| is_margin(c) || matches!(c, ',' | ';') || Some(c) == delimiter);
        if is_blank { "" } else { line.trim_matches(|c| is_margin(c) && c != '\t') }
    }

    /// Whether a line below the titles `above` is another, and not a row, sound or gone wrong.
    pub(super) fn is_title(self, line: &str, above: &[String]) -> bool {
        let is_header = |line: &String| !is_comment(line) && self.is_header(line);
        is_comment(line)
            || match self {
                Self::Csv(width, options) => {
                    let cells = Cells::of(options.fields(line, options.separator(line)));
                    cells.is_title(width, above.iter().any(is_header))
                }
                Self::LibSvm => {
                    let (pairs, others): (Vec<_>, Vec<_>) =
                        line.split_whitespace().partition(|field| is_pair(field));
                    others
                        .into_iter()
                        .filter(|field| kind(field) == Kind::Word || is_rule(field))
                        .count()
                        > pairs.len()
                }
                Self::Index | Self::ImageList => {
                    let kinds: Vec<Kind> = list_fields(line.trim()).into_iter().map(kind).collect();
                    match kinds[..] {
                        // The keys of an index may be words.
                        [_, Kind::Number] if matches!(self, Self::Index) && line.contains('\t') => {
                            false
                        }
                        [Kind::Word, ..] | [Kind::Label] | [_, Kind::Word, Kind::Word, ..] => true,
                        _ => is_rule(line),
                    }
                }
            }
    }

    /// Whether a title names every column.
    pub(super) fn is_header(self, title: &str) -> bool {
        let Self::Csv(width, options) = self else { return false };
        let cells = Cells::of(options.fields(title, options.separator(title)));
        cells.filled() >= width
            && (cells.numbers.is_empty() || cells.numbers.len() > 1 && cells.numbers_are_names())
    }

    /// Whether it is `0,1,2,...`, which is how pandas names columns that have no names.
    pub(super) fn counts_columns(self, row: &str) -> bool {
        let Self::Csv(_, options) = self else { return false };
        let fields = row.split(char::from(options.separator(row))).map(bare);
        fields.clone().nth(1).is_some() && fields.zip(0..).all(|(field, n)| field == n.to_string())
    }
}

/// Of an index or an image list. What follows the id separates them, since a path may hold anything.
pub fn list_fields(row: &str) -> Vec<&str> {
    let mut fields: Vec<&str> = match row.chars().find(|&c| !c.is_ascii_digit() && c != '"') {
        _ if row.contains('\t') => row.split('\t').map(bare).collect(),
        Some(separator @ (',' | ';')) => row.split(separator).map(bare).collect(),
        _ => row.split_whitespace().collect(),
    };
    while fields.pop_if(|last| last.is_empty()).is_some() {}
    fields
}

fn is_comment(line: &str) -> bool {
    line.starts_with("# ")
}

/// Such as `-----`.
fn is_rule(text: &str) -> bool {
    text.len() > 2 && !text.contains(char::is_alphanumeric)
}

fn is_pair(field: &str) -> bool {
    field.split_once(':').is_some_and(|(index, _)| index == "qid" || is_number(index))
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Sound or not, such as `1.234,5`.
    Number,
    /// Empty, or what programs write for a value that is no finite number.
    Missing,
    /// Starts as a number does, and goes on otherwise: `400nm`, `2024-01`, or a typing error.
    Label,
    Word,
}

fn kind(field: &str) -> Kind {
    const MISSING: [&str; 11] =
        ["", "?", "-", ".", "na", "n/a", "#n/a", "null", "none", "true", "false"];
    // Bytes of another code page than UTF-8 have become this.
    let is_letter = |c: char| c.is_alphabetic() || c == char::REPLACEMENT_CHARACTER;
    let is_spreadsheet_error =
        field.len() > 2 && field.starts_with('#') && field.ends_with(['!', '?']);
    let unsigned = field.trim_start_matches(['+', '-', '\u{2212}']);
    let is_numeral = |c: char| c.is_ascii_digit() || c.is_whitespace() || ".,'eE+-".contains(c);
    let is_date = unsigned.contains('-') && !unsigned.contains(['e', 'E', ' ']);
    match field.chars().find(|&c| c.is_numeric() || is_letter(c)) {
        _ if is_spreadsheet_error
            || MISSING.iter().any(|mark| mark.eq_ignore_ascii_case(field)) =>
        {
            Kind::Missing
        }
        Some('0'..='9') if unsigned.chars().all(is_numeral) && !is_date => Kind::Number,
        // A title such as `2024 results`.
        Some('0'..='9')
            if field.split_whitespace().skip(1).any(|word| word.starts_with(is_letter)) =>
        {
            Kind::Word
        }
        Some(first) if !is_letter(first) => Kind::Label,
        _ if is_number(field) => Kind::Missing,
        _ => Kind::Word,
    }
}

/// The fields of a line of a CSV file.
struct Cells<'a> {
    fields: Vec<&'a str>,
    kinds: Vec<Kind>,
    numbers: Vec<f64>,
}

impl<'a> Cells<'a> {
    fn of(fields: Vec<&'a str>) -> Self {
        let kinds: Vec<Kind> = fields.iter().copied().map(kind).collect();
        let numbers = fields.iter().zip(&kinds).filter(|(_, kind)| **kind == Kind::Number);
        let numbers =
            numbers.map(|(field, _)| field.replace(',', ".").parse().unwrap_or(f64::NAN)).collect();
        Self { fields, kinds, numbers }
    }

    fn filled(&self) -> usize {
        self.fields.iter().filter(|field| !field.is_empty()).count()
    }

    /// Columns are named by positions, years or wavelengths, which all come in order.
    fn numbers_are_names(&self) -> bool {
        match self.numbers[..] {
            [only] => only == 0.0 || only.fract() == 0.0 && (1900.0..2200.0).contains(&only),
            // Any two numbers are in order.
            [first, second] => first >= 0.0 && second >= 0.0 && first != second,
            _ => self.numbers.is_sorted_by(|a, b| a < b) || self.numbers.is_sorted_by(|a, b| a > b),
        }
    }

    /// Positions or years, with none left out.
    fn numbers_count(&self) -> bool {
        self.numbers_are_names() && self.numbers.is_sorted_by(|a, b| a + 1.0 == *b)
    }

    fn is_title(&self, width: usize, follows_header: bool) -> bool {
        let has = |kind| self.kinds.contains(&kind);
        let first = self.kinds.iter().find(|&&kind| kind != Kind::Missing);
        match first {
            None => false,
            // Only such as a line of units comes between a header and the rows.
            _ if follows_header => has(Kind::Word) && !has(Kind::Number),
            Some(Kind::Word) if self.numbers.iter().all(|number| number.fract() == 0.0) => true,
            _ if !has(Kind::Number) => true,
            _ if has(Kind::Word) => self.filled() < width || self.numbers_are_names(),
            // pandas leaves the name of its index empty.
            _ => self.fields[0].is_empty() && !has(Kind::Label) && self.numbers_count(),
        }
    }
}
