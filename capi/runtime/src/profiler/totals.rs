//! Counts, sums and extremes by name. Scripts parse the reports, so their layout is MXNet's.

use std::collections::BTreeMap;

use remx_abi::{Result, bail, error};
use serde_json::Value;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unit {
    Milliseconds,
    Kilobytes,
    /// The value of a user's counter.
    Level,
}

#[derive(Clone, Copy)]
pub enum Format {
    Table,
    Json,
}

impl Format {
    pub fn from_code(code: i32) -> Result<Self> {
        match code {
            0 => Ok(Self::Table),
            1 => Ok(Self::Json),
            _ => bail!("{code} is not a format; expected 0 (table) or 1 (json)"),
        }
    }
}

/// The columns of a row, in the order of a report.
const COLUMNS: [&str; 5] = ["Count", "Total", "Min", "Max", "Avg"];
const TOTAL: usize = 1;

#[derive(Clone, Copy)]
pub struct Order {
    column: usize,
    is_ascending: bool,
}

impl Order {
    pub fn from_code(code: i32, is_ascending: bool) -> Result<Self> {
        let columns = [TOTAL, 4, 2, 3, 0];
        let column = usize::try_from(code).ok().and_then(|code| columns.get(code).copied());
        let column = column.ok_or_else(|| {
            error!("cannot sort by {code}; expected 0 to 4, for total, avg, min, max or count")
        })?;
        Ok(Self { column, is_ascending })
    }
}

struct Entry {
    unit: Unit,
    count: f64,
    sum: f64,
    least: f64,
    most: f64,
    last: f64,
}

impl Entry {
    /// A sum of levels means nothing, so their total is the latest.
    fn columns(&self) -> [f64; 5] {
        let total = if self.unit == Unit::Milliseconds { self.sum } else { self.last };
        let columns = [self.count, total, self.least, self.most, self.sum / self.count];
        columns.map(|value| (value * 1e6).round() / 1e6)
    }
}

/// The rows of one category.
struct Section<'a> {
    category: &'a str,
    is_memory: bool,
    rows: Vec<(&'a str, [f64; 5])>,
}

impl Section<'_> {
    /// What is shown of a row, or of its headings. Memory has no total.
    fn shown<T>(&self, cells: impl IntoIterator<Item = T>) -> impl Iterator<Item = (usize, T)> {
        cells.into_iter().enumerate().filter(|&(column, _)| !(self.is_memory && column == TOTAL))
    }

    fn table(&self) -> String {
        let headings = match self.is_memory {
            true => ["Total Count", "", "Min Use  (kB)", "Max Use  (kB)", "Avg Use  (kB)"],
            false => {
                ["Total Count", "Time (ms)", "Min Time (ms)", "Max Time (ms)", "Avg Time (ms)"]
            }
        };
        let width = self.rows.iter().map(|(name, _)| name.chars().count()).fold(25, usize::max);
        let line = |name: &str, cells: [String; 5]| {
            let cells: Vec<_> = self.shown(cells).map(|(_, cell)| format!("{cell:>16}")).collect();
            format!("{name:<width$}{}\n", cells.join(" "))
        };
        let mut text = format!("{}\n=================\n", self.category);
        text += &line("Name", headings.map(String::from));
        text += &line("----", headings.map(|heading| "-".repeat(heading.len())));
        for (name, values) in &self.rows {
            let mut cells = values.map(|value| format!("{value:.4}"));
            cells[0] = values[0].to_string();
            text += &line(name, cells);
        }
        text + "\n"
    }

    fn json(&self) -> String {
        let row = |&(name, values): &(&str, [f64; 5])| {
            let cell = |(column, value): (usize, f64)| format!("\"{}\": {value}", COLUMNS[column]);
            let cells: Vec<String> = self.shown(values).map(cell).collect();
            format!("\n      {}: {{{}}}", Value::from(name), cells.join(", "))
        };
        let rows: Vec<String> = self.rows.iter().map(row).collect();
        format!("\n    {}: {{{}\n    }}", Value::from(self.category), rows.join(","))
    }
}

/// By category, and then by name.
#[derive(Default)]
pub(super) struct Totals(BTreeMap<String, BTreeMap<String, Entry>>);

impl Totals {
    pub fn add(&mut self, category: &str, name: &str, unit: Unit, value: f64) {
        if let Some(entry) = self.0.get_mut(category).and_then(|entries| entries.get_mut(name)) {
            (entry.count, entry.sum, entry.last) = (entry.count + 1.0, entry.sum + value, value);
            (entry.least, entry.most) = (entry.least.min(value), entry.most.max(value));
            return;
        }
        let entry = Entry { unit, count: 1.0, sum: value, least: value, most: value, last: value };
        self.0.entry(category.into()).or_default().insert(name.into(), entry);
    }

    fn sections(&self, order: Order) -> impl Iterator<Item = Section<'_>> {
        self.0.iter().map(move |(category, entries)| {
            let mut rows: Vec<_> =
                entries.iter().map(|(name, entry)| (name.as_str(), entry.columns())).collect();
            rows.sort_by(|(_, a), (_, b)| {
                let ascending = a[order.column].total_cmp(&b[order.column]);
                if order.is_ascending { ascending } else { ascending.reverse() }
            });
            let is_memory = entries.values().all(|entry| entry.unit == Unit::Kilobytes);
            Section { category, is_memory, rows }
        })
    }

    pub fn report(&self, format: Format, order: Order) -> String {
        match format {
            Format::Table => {
                let tables: String = self.sections(order).map(|section| section.table()).collect();
                format!("\nProfile Statistics:\n\tEach table's headings give its units.\n{tables}")
            }
            Format::Json => {
                let [time, memory] = [false, true].map(|is_memory| {
                    let wanted = self.sections(order).filter(|part| part.is_memory == is_memory);
                    wanted.map(|section| section.json()).collect::<Vec<_>>().join(",")
                });
                let units = r#""Unit": {"Time": "ms", "Memory": "kB"}"#;
                format!(
                    "{{\n  \"Time\": {{{time}\n  }},\n  \"Memory\": {{{memory}\n  }},\n  {units}\n}}\n"
                )
            }
        }
    }
}
