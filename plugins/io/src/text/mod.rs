//! What the text formats share: rows that know their file and line, titles, and shards.

pub mod dialect;
pub mod format;
mod lines;
pub mod numbers;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use format::Format;
use lines::Lines;
use numbers::{DecimalMark, quoted};
use remx_files::{Input, refuse_foreign};
use remx_sdk::{Error, Result, ensure, error, warn};

use crate::batches::Examples;
use crate::files::{self, Files, cannot_read};
use crate::params::Shard;

/// A file with more lines than this above its first row is taken to be of another format.
const MAX_TITLE_LINES: usize = 32;

/// What the start of a file tells about all of it.
#[derive(Clone, Copy)]
pub struct Layout {
    /// The lines above the first row.
    title_lines: usize,
    /// These two concern only CSV.
    pub separator: u8,
    pub decimal_mark: DecimalMark,
}

fn require_text(start: &[u8]) -> Result<()> {
    refuse_foreign(start)?;
    let is_utf32 = start.starts_with(b"\xFF\xFE\0\0");
    let is_marked = encoding_rs::Encoding::for_bom(start).is_some() && !is_utf32;
    ensure!(
        is_marked || !start.iter().take(8).any(|&byte| byte == 0),
        "it is binary, or UTF-32, or UTF-16 without a byte order mark; save it as UTF-8 text"
    );
    Ok(())
}

impl Layout {
    /// Gives a remark for each line that it skips or doubts.
    fn find(input: &Input, format: Format, remark: impl Fn(&str)) -> Result<Self> {
        let blame = |cause: Error| cannot_read(&input.path, cause);
        let open = || -> Result<Lines> {
            require_text(&input.signature()?)?;
            Ok(Lines::open(input, 0..u64::MAX)?)
        };
        let place = |index: usize| format!("{}, line {}", input.path.display(), index + 1);
        let (mut lines, mut titles, mut indices) = (open().map_err(blame)?, Vec::new(), Vec::new());
        let (mut title_lines, mut first_row) = (0, String::new());
        for line in lines.by_ref() {
            match format.content(&line.map_err(|cause| blame(cause.into()))?) {
                "" => {}
                title if format.is_title(title, &titles) => {
                    titles.push(title.into());
                    indices.push(title_lines);
                }
                row => first_row = row.into(),
            }
            if !first_row.is_empty() || titles.len() > MAX_TITLE_LINES {
                break;
            }
            title_lines += 1;
        }
        for (title, index) in titles.iter().map(|title| quoted(title)).zip(indices) {
            ensure!(!first_row.is_empty(), "{}: {title} is not a row of numbers", place(index));
            remark(&format!("{}: skipping {title} as a title or header", place(index)));
        }
        if format.counts_columns(&first_row) && !titles.iter().any(|title| format.is_header(title))
        {
            remark(&format!(
                "{}: {} is read as data, but looks like the header that pandas writes; if it is, \
                 save the file with header=False",
                place(title_lines),
                quoted(&first_row)
            ));
        }
        let Format::Csv(_, options) = format else {
            return Ok(Self { title_lines, separator: b' ', decimal_mark: DecimalMark::Unknown });
        };
        let separator = options.separator(&first_row);
        let rows = std::iter::once(first_row).chain(lines.map_while(|line| line.ok()));
        Ok(Self { title_lines, separator, decimal_mark: options.decimal_mark(separator, rows) })
    }
}

/// The part of one file that belongs to a shard.
struct Span {
    input: Arc<Input>,
    bytes: Range<u64>,
    layout: Layout,
    /// Counted only when a message needs them, since they may be many.
    lines_before: OnceLock<usize>,
}

impl Span {
    fn open(
        input: Arc<Input>,
        bytes: Range<u64>,
        format: Format,
        remark: fn(&str),
    ) -> Result<Self> {
        let layout = Layout::find(&input, format, remark)?;
        let align = |at| lines::next_start(&input, at).map_err(|e| cannot_read(&input.path, e));
        let bytes = align(bytes.start)?..align(bytes.end)?;
        Ok(Self { input, bytes, layout, lines_before: OnceLock::new() })
    }

    fn lines_before(&self) -> usize {
        let count = || Lines::open(&self.input, 0..self.bytes.start).map_or(0, Iterator::count);
        *self.lines_before.get_or_init(count)
    }

    fn rows(self: Arc<Self>, format: Format) -> Examples<Row> {
        let lines = match Lines::open(&self.input, self.bytes.clone()) {
            Ok(lines) => lines,
            Err(cause) => return Box::new([Err(cannot_read(&self.input.path, cause))].into_iter()),
        };
        let titles = if self.layout.title_lines == 0 { 0 } else { self.lines_before() };
        let titles = self.layout.title_lines.saturating_sub(titles);
        Box::new(lines.enumerate().skip(titles).filter_map(move |(index, line)| match line {
            Ok(line) => {
                let content = format.content(&line);
                let text = if content.len() == line.len() { line } else { content.into() };
                (!text.is_empty()).then(|| Ok(Row { text, span: self.clone(), index }))
            }
            Err(cause) => Some(Err(cannot_read(&self.input.path, cause))),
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
        error.within(format_args!("{}, line {number}", self.span.input.path.display()))
    }

    pub fn layout(&self) -> Layout {
        self.span.layout
    }
}

/// The rows of one shard of some files.
pub struct Table {
    pub name: String,
    spans: Vec<Arc<Span>>,
    format: Format,
}

impl Table {
    pub fn open(files: &Files, format: Format, shard: Shard) -> Result<Self> {
        Self::open_bytes(files, format, warn, |total| shard.share(total, 1))
            .map(|table| Self { name: shard.name(&files.name), ..table })
    }

    /// The rows of all shards, for a survey that repeats no warning.
    pub fn survey(files: &Files, format: Format) -> Result<Examples<Row>> {
        Ok(Self::open_bytes(files, format, |_| (), |total| Ok(0..total))?.rows())
    }

    /// How many rows the shards before this one have.
    pub fn rows_before(files: &Files, format: Format, shard: Shard) -> Result<usize> {
        let bytes = |total| Ok(0..shard.share(total, 1)?.start);
        let before = Self::open_bytes(files, format, |_| (), bytes)?;
        before.rows().try_fold(0, |count, row| row.map(|_| count + 1))
    }

    fn open_bytes(
        Files { name, inputs, .. }: &Files,
        format: Format,
        remark: fn(&str),
        choose: impl Fn(u64) -> Result<Range<u64>>,
    ) -> Result<Self> {
        let lengths = || inputs.iter().map(|input| input.length);
        let spans = files::overlaps(lengths(), choose(lengths().sum())?).map(|(file, bytes)| {
            Span::open(inputs[file].clone(), bytes, format, remark).map(Arc::new)
        });
        Ok(Self { name: name.clone(), spans: spans.collect::<Result<_>>()?, format })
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
