//! The files behind a path parameter, which has the form `PATH;PATH?KEY=VALUE&KEY=VALUE#CACHE`.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use remx_files::{Input, path_to_read};
use remx_sdk::{Error, Result, bail, ensure, error};

pub fn cannot_read(path: &Path, cause: impl std::fmt::Display) -> Error {
    error!("cannot read {}: {cause}", path.display())
}

/// For a parameter that names one file.
pub fn single(location: &Path) -> Result<Input> {
    path_to_read(location).and_then(Input::new).map_err(|cause| cannot_read(location, cause))
}

pub struct Files {
    /// Without the options.
    pub name: String,
    pub inputs: Vec<Arc<Input>>,
    options: Vec<(String, String)>,
}

impl Files {
    pub fn find(parameter: &str) -> Result<Self> {
        let (name, options) = split_options(parameter);
        let mut inputs = Vec::new();
        for location in locations(name) {
            let paths = path_to_read(location).and_then(expand);
            for path in paths.map_err(|cause| cannot_read(location, cause))? {
                inputs.push(Input::new(&path).map_err(|cause| cannot_read(&path, cause))?.into());
            }
        }
        ensure!(!inputs.is_empty(), "there is no file in '{name}'");
        let option = |option: &str| match option.split_once('=') {
            Some((key, value)) => Ok((key.into(), value.into())),
            None => bail!("{name}: the option '{option}' has no value"),
        };
        let options = options.split('&').filter(|option| !option.is_empty()).map(option);
        Ok(Self { name: name.into(), inputs, options: options.collect::<Result<_>>()? })
    }

    /// Any option must be one of `known`, or name the `format`.
    pub fn check_options(&self, format: &str, known: &[&str]) -> Result<()> {
        let is_known = |(key, value): &&(String, String)| {
            known.contains(&key.as_str()) || key == "format" && value == format
        };
        let Some((key, value)) = self.options.iter().find(|option| !is_known(option)) else {
            return Ok(());
        };
        let known = known.join(", ");
        bail!(
            "{}: unknown option {key}={value}; the options are format={format}, {known}",
            self.name
        )
    }

    pub fn option<T: FromStr>(&self, key: &str) -> Result<Option<T>> {
        let value = self.options.iter().find(|(known, _)| known == key).map(|(_, value)| value);
        let invalid = |value| error!("{}: the option {key} cannot be '{value}'", self.name);
        value.map(|value| value.parse().map_err(|_| invalid(value))).transpose()
    }
}

fn exists(location: &Path) -> bool {
    path_to_read(location).is_ok_and(Path::exists)
}

/// A file's own name may hold any of the marks.
fn locations(paths: &str) -> Vec<&Path> {
    match exists(paths.as_ref()) {
        true => vec![paths.as_ref()],
        false => paths.split(';').filter(|path| !path.is_empty()).map(Path::new).collect(),
    }
}

/// MXNet copies remote data into the cache file. Local files need none.
fn split_options(parameter: &str) -> (&str, &str) {
    let ends = parameter.rmatch_indices(['?', '#']).map(|(end, _)| end);
    let mut ends = std::iter::once(parameter.len()).chain(ends);
    let of_real_files = ends.find(|&end| locations(&parameter[..end]).into_iter().all(exists));
    let end = of_real_files.unwrap_or_else(|| {
        let uncached = parameter.split('#').next().unwrap_or(parameter);
        // In a pattern, `?` is a quantifier.
        uncached.rfind('?').filter(|&at| uncached[at..].contains('=')).unwrap_or(uncached.len())
    });
    let (paths, rest) = parameter.split_at(end);
    (paths, rest.strip_prefix('?').and_then(|rest| rest.split('#').next()).unwrap_or(""))
}

/// A folder gives its visible files. A name that no file has is a regular expression for them.
fn expand(path: &Path) -> Result<Vec<PathBuf>> {
    if path.is_dir() {
        return visible_files(path);
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_pattern = name.contains(['*', '+', '?', '[', '(', '{', '|', '\\']);
    if path.exists() || !is_pattern {
        return Ok(vec![path.into()]);
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    let mut files = visible_files(folder.unwrap_or(".".as_ref()))?;
    let pattern = regex_lite::Regex::new(&format!("^(?:{name})$")).ok();
    files.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        pattern.as_ref().is_some_and(|pattern| pattern.is_match(&name))
    });
    ensure!(
        !files.is_empty(),
        "no file has or matches that name; a pattern is a regular expression, such as part-.*"
    );
    Ok(files)
}

/// In the order of their names.
fn visible_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        // A pipe that nobody asked for may never end.
        let is_other = entry.path().metadata().is_ok_and(|metadata| !metadata.is_file());
        if !entry.file_name().as_encoded_bytes().starts_with(b".") && !is_other {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}

/// Takes the files as one run of bytes. Gives each that `range` touches, with its own part of it.
pub fn overlaps(
    lengths: impl IntoIterator<Item = u64>,
    range: Range<u64>,
) -> impl Iterator<Item = (usize, Range<u64>)> {
    let parts = lengths.into_iter().scan(0, move |before: &mut u64, length| {
        let within = |position: u64| position.saturating_sub(*before).min(length);
        let part = within(range.start)..within(range.end);
        *before += length;
        Some(part)
    });
    parts.enumerate().filter(|(_, part)| !part.is_empty())
}
