//! What the text formats share: rows that know their file and line, titles, and shards.

mod lines;
pub mod numbers;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use lines::Lines;
use numbers::{bare, is_number, quoted};
use remx_sdk::{Error, Result, ensure, error, warn};

use crate::batches::Examples;
use crate::files::{self, cannot_read};
use crate::params::Shard;

/// A file with more lines than this above its first row is taken to be of another format.
const MAX_TITLE_LINES: usize = 32;

/// What tells a format's rows from its other lines.
#[derive(Clone, Copy)]
pub struct Format {
    /// The fewest fields that a row has.
    pub fields: usize,
    pub is_separator: fn(char) -> bool,
    /// Whether `#` starts a comment.
    pub has_comments: bool,
}

impl Format {
    /// The line without its margins and comment. Empty if it is no row.
    fn content(self, line: &str) -> &str {
        let is_margin = |c: char| c.is_whitespace() || matches!(c, '\u{FEFF}' | '\u{1A}');
        let line = if self.has_comments { line.split('#').next().unwrap_or(line) } else { line };
        let is_blank = line.chars().all(|c| is_margin(c) || (self.is_separator)(c));
        if is_blank { "" } else { line.trim_matches(|c| is_margin(c) && c != '\t') }
    }

    /// Whether a line above the first row is words, and not a row that has gone wrong.
    fn is_title(self, line: &str) -> bool {
        let fields = line.split(self.is_separator).map(bare).filter(|field| !field.is_empty());
        let fields: Vec<&str> = fields.collect();
        let is_short = fields.len() < self.fields;
        match fields.iter().find(|field| field.contains(char::is_alphanumeric)) {
            _ if line.starts_with("# ") => true,
            None => is_short,
            Some(first) => {
                let has_numbers = fields.iter().any(|field| field.split(':').all(is_number));
                is_word(first) && (is_short || !has_numbers)
            }
        }
    }
}

fn is_word(field: &str) -> bool {
    const VALUES: [&str; 7] = ["na", "n/a", "#n/a", "null", "none", "true", "false"];
    let is_value = VALUES.iter().any(|value| value.eq_ignore_ascii_case(field));
    let is_spreadsheet_error = field.starts_with('#') && field.ends_with(['!', '?']);
    let first = field.chars().find(|c| c.is_alphanumeric());
    first.is_some_and(char::is_alphabetic)
        && !(is_number(field) || is_value || is_spreadsheet_error)
}

/// A comma beside semicolons or tabs is a part of a number, but a tab that touches one is only space.
fn separator(row: &str) -> u8 {
    match row {
        _ if row.contains(';') => b';',
        _ if row.split(',').any(|field| field.trim().contains('\t')) => b'\t',
        _ => b',',
    }
}

/// The part of one file that belongs to a shard.
struct Span {
    path: PathBuf,
    bytes: Range<u64>,
    /// The lines above the file's first row.
    title_lines: usize,
    separator: u8,
    /// Counted only when a message needs them, since they may be many.
    lines_before: OnceLock<usize>,
}

impl Span {
    fn open(path: PathBuf, bytes: Range<u64>, format: Format) -> Result<Self> {
        let (mut titles, mut title_lines, mut first_row) = (Vec::new(), 0, String::new());
        for line in Lines::open(&path, 0..u64::MAX).map_err(|cause| cannot_read(&path, cause))? {
            let line = line.map_err(|cause| cannot_read(&path, cause))?;
            match format.content(&line) {
                "" => {}
                title if format.is_title(title) => titles.push((title_lines + 1, quoted(title))),
                row => first_row = row.into(),
            }
            if !first_row.is_empty() || titles.len() > MAX_TITLE_LINES {
                break;
            }
            title_lines += 1;
        }
        for (number, title) in titles {
            let place = format!("{}, line {number}", path.display());
            ensure!(!first_row.is_empty(), "{place}: {title} is not a row of numbers");
            warn(&format!("{place}: skipping {title} as a title or header"));
        }
        let align = |at| lines::next_start(&path, at).map_err(|cause| cannot_read(&path, cause));
        let bytes = align(bytes.start)?..align(bytes.end)?;
        Ok(Self {
            path,
            bytes,
            title_lines,
            separator: separator(&first_row),
            lines_before: OnceLock::new(),
        })
    }

    fn lines_before(&self) -> usize {
        let count = || Lines::open(&self.path, 0..self.bytes.start).map_or(0, Iterator::count);
        *self.lines_before.get_or_init(count)
    }

    fn rows(self: Arc<Self>, format: Format) -> Examples<Row> {
        let lines = match Lines::open(&self.path, self.bytes.clone()) {
            Ok(lines) => lines,
            Err(cause) => return Box::new([Err(cannot_read(&self.path, cause))].into_iter()),
        };
        let titles = if self.title_lines == 0 { 0 } else { self.lines_before() };
        let titles = self.title_lines.saturating_sub(titles);
        Box::new(lines.enumerate().skip(titles).filter_map(move |(index, line)| match line {
            Ok(line) => {
                let content = format.content(&line);
                let text = if content.len() == line.len() { line } else { content.into() };
                (!text.is_empty()).then(|| Ok(Row { text, span: self.clone(), index }))
            }
            Err(cause) => Some(Err(cannot_read(&self.path, cause))),
        }))
    }
}

#[derive(Clone)]
pub struct Row {
    pub text: String,
    span: Arc<Span>,
    /// Among the lines of the span.
    index: usize,
}

impl Row {
    /// Puts the file and the line, from 1, in front of an error.
    pub fn blame(&self, error: Error) -> Error {
        let number = self.span.lines_before() + self.index + 1;
        error.within(format_args!("{}, line {number}", self.span.path.display()))
    }

    /// What separates the columns of its file, if that is CSV.
    pub fn separator(&self) -> u8 {
        self.span.separator
    }
}

/// The rows of one shard of some files.
pub struct Table {
    pub name: String,
    spans: Vec<Arc<Span>>,
    format: Format,
}

impl Table {
    pub fn open(paths: &str, format: Format, shard: Shard) -> Result<Self> {
        Self::open_bytes(paths, format, |total| shard.share(total, 1))
            .map(|table| Self { name: shard.name(paths), ..table })
    }

    /// How many rows the shards before this one have.
    pub fn rows_before(paths: &str, format: Format, shard: Shard) -> Result<usize> {
        let before = Self::open_bytes(paths, format, |total| Ok(0..shard.share(total, 1)?.start))?;
        before.rows().try_fold(0, |count, row| row.map(|_| count + 1))
    }

    fn open_bytes(
        paths: &str,
        format: Format,
        choose: impl Fn(u64) -> Result<Range<u64>>,
    ) -> Result<Self> {
        let files = files::list(paths)?;
        let length = |path: &PathBuf| match path.metadata() {
            Ok(metadata) if metadata.is_file() => Ok(metadata.len()),
            Ok(_) => Err(cannot_read(path, "it is not a regular file")),
            Err(cause) => Err(cannot_read(path, cause)),
        };
        let lengths = files.iter().map(length).collect::<Result<Vec<_>>>()?;
        let spans = files::overlaps(lengths.iter().copied(), choose(lengths.iter().sum())?)
            .map(|(file, bytes)| Span::open(files[file].clone(), bytes, format).map(Arc::new));
        Ok(Self { name: paths.into(), spans: spans.collect::<Result<_>>()?, format })
    }

    pub fn rows(&self) -> Examples<Row> {
        let format = self.format;
        Box::new(self.spans.clone().into_iter().flat_map(move |span| span.rows(format)))
    }
}

/// A row of data, with the row of its label if the labels have files of their own.
#[derive(Clone)]
pub struct Labelled {
    /// Counts the rows of the shard, from 0.
    pub index: u64,
    pub data: Row,
    pub label: Option<Row>,
}

/// The labels of one shard of the data.
pub struct LabelRows {
    pub table: Table,
    /// How many belong to earlier shards.
    pub skipped: usize,
    /// Whether none belong to later ones.
    pub is_last: bool,
}

pub fn labelled(data: &Table, labels: Option<&LabelRows>) -> Examples<Labelled> {
    let mut label_rows = labels.map(|labels| labels.table.rows().skip(labels.skipped));
    let is_last = labels.is_some_and(|labels| labels.is_last);
    let names = (data.name.clone(), labels.map(|labels| labels.table.name.clone()));
    let (mut rows, mut indices) = (data.rows(), 0..);
    let mut next = move || {
        let label = label_rows.as_mut().and_then(Iterator::next).transpose()?;
        match (rows.next().transpose()?, label, &names) {
            (Some(data), None, (_, Some(labels))) => {
                Err(data.blame(error!("the row has no label, since {labels} has fewer rows")))
            }
            (None, Some(label), (data, _)) if is_last => {
                Err(label.blame(error!("the label has no example, since {data} has fewer rows")))
            }
            (data, label, _) => {
                Ok(data.zip(indices.next()).map(|(data, index)| Labelled { index, data, label }))
            }
        }
    };
    Box::new(std::iter::from_fn(move || next().transpose()))
}
