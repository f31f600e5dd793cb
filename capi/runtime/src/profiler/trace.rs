//! Events in Chrome's trace format, which Perfetto opens. The file is whole after every dump.

use std::fmt::{self, Write};
use std::fs::File;
use std::path::Path;
use std::time::Duration;

use remx_abi::{Result, error};
use remx_platform::file::FileExt;
use remx_platform::process::thread_id;
use serde_json::Value;

const OPENING: &str = "{\"displayTimeUnit\": \"ms\", \"traceEvents\": [\n";
const CLOSING: &str = "\n]}\n";
/// The group of the calls that nest on their threads: operators and C functions.
const OWN_GROUP: &str = "remx";

/// A viewer shows each group of events as a process.
#[derive(Default)]
pub(super) struct Trace {
    /// The events since the last dump, each after a comma.
    pending: String,
    /// The users' domains. The first is process 2.
    domains: Vec<String>,
    intervals: u64,
    file: Option<OpenFile>,
}

struct OpenFile {
    file: File,
    /// Where the closing starts, which the next events replace.
    end: u64,
    named_domains: usize,
}

/// A time as the format counts it: in microseconds.
struct Micros(Duration);

impl fmt::Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0.as_micros(), self.0.subsec_nanos() % 1000)
    }
}

/// What every event has.
#[derive(Clone, Copy)]
pub(super) struct Label<'a> {
    pub category: &'a str,
    pub name: &'a str,
}

fn process_name(process: usize, name: &str) -> String {
    let name = Value::from(name);
    format!(r#"{{"name":"process_name","ph":"M","pid":{process},"args":{{"name":{name}}}}}"#)
}

impl Trace {
    fn process_of(&mut self, domain: &str) -> usize {
        let known = self.domains.iter().position(|known| known == domain);
        2 + known.unwrap_or_else(|| {
            self.domains.push(domain.into());
            self.domains.len() - 1
        })
    }

    fn push(&mut self, label: Label, process: usize, time: Duration, rest: fmt::Arguments) {
        let (name, category) = (Value::from(label.name), Value::from(label.category));
        let (time, thread) = (Micros(time), thread_id());
        let _ = write!(
            self.pending,
            ",\n{{\"name\":{name},\"cat\":{category},\"pid\":{process},\"tid\":{thread},\"ts\":{time},{rest}}}"
        );
    }

    /// A call on this thread, which lies wholly inside or outside each other.
    pub fn call(&mut self, label: Label, start: Duration, end: Duration) {
        self.push(label, 1, start, format_args!(r#""ph":"X","dur":{}"#, Micros(end - start)));
    }

    /// A stretch of time that may overlap others, and end on another thread.
    pub fn interval(&mut self, label: Label, start: Duration, end: Duration) {
        self.intervals += 1;
        let (process, id) = (self.process_of(label.category), self.intervals);
        for (phase, time) in [('b', start), ('e', end)] {
            let rest = format_args!(r#""ph":"{phase}","id2":{{"local":"{id:#x}"}}"#);
            self.push(label, process, time, rest);
        }
    }

    pub fn counter(&mut self, label: Label, time: Duration, value: i64) {
        let (process, name) = (self.process_of(label.category), Value::from(label.name));
        self.push(label, process, time, format_args!(r#""ph":"C","args":{{{name}:{value}}}"#));
    }

    /// `scope` is `g`, `p` or `t`, for the whole trace, the domain or the thread.
    pub fn instant(&mut self, label: Label, time: Duration, scope: char) {
        let process = self.process_of(label.category);
        self.push(label, process, time, format_args!(r#""ph":"i","s":"{scope}""#));
    }

    pub fn leave_file(&mut self) {
        self.file = None;
    }

    /// Moves the pending events to the file. With an empty path they are dropped.
    pub fn write(&mut self, path: &Path) -> Result<()> {
        if !path.as_os_str().is_empty() {
            self.append(path)
                .map_err(|cause| error!("cannot write the profile {}: {cause}", path.display()))?;
        }
        self.pending = String::new();
        Ok(())
    }

    fn append(&mut self, path: &Path) -> std::io::Result<()> {
        let open = match &mut self.file {
            Some(_) if self.pending.is_empty() => return Ok(()),
            Some(open) => open,
            None => {
                let (file, text) = (File::create(path)?, OPENING.to_owned());
                let text = text + &process_name(1, OWN_GROUP);
                file.write_all_at(text.as_bytes(), 0)?;
                self.file.insert(OpenFile { file, end: text.len() as u64, named_domains: 0 })
            }
        };
        let unnamed = (2..).zip(&self.domains).skip(open.named_domains);
        let mut text: String =
            unnamed.map(|(process, name)| format!(",\n{}", process_name(process, name))).collect();
        text.extend([&self.pending, CLOSING]);
        open.file.write_all_at(text.as_bytes(), open.end)?;
        open.end += (text.len() - CLOSING.len()) as u64;
        open.named_domains = self.domains.len();
        Ok(())
    }
}
