//! Which records of some RecordIO files make up a shard, and in what order.

use std::ops::Range;
use std::sync::Arc;

use remx_recordio::{Reader, RecordFile};
use remx_sdk::Twister;
use remx_sdk::prelude::*;

use super::lists;
use super::params::{ChunkParams, ShuffleParams};
use crate::batches::Examples;
use crate::files;
use crate::params::Shard;

/// Without an index, records are shuffled within this many bytes, so that reading stays local.
const USUAL_CHUNK: u64 = 64 << 20;
const ALIGNMENT: u64 = 4;
/// Records that keep their order are read in groups of about MXNet's first chunk.
const GROUP_BYTES: u64 = 8 << 20;
const LONGEST_GROUP: usize = 1 << 16;
const INDEXED_GROUP: usize = 512;

/// Records that are read together, and the damage that has ended them.
pub type Group = (Vec<Record>, Option<Error>);

#[derive(Clone)]
pub struct Record {
    file: Arc<RecordFile>,
    start: u64,
}

impl Record {
    /// Calls `body` with the contents. Any error names the file and the position.
    pub fn read<R>(&self, body: impl FnOnce(Contents) -> Result<R>) -> Result<R> {
        let mut bytes = Vec::new();
        Reader::at(self.file.clone(), self.start).read(&mut bytes)?;
        let outcome = Contents::parse(&bytes).and_then(|contents| {
            let id = contents.id;
            let outcome = crate::workers::without_panic(|| body(contents));
            outcome.map_err(|error| error.within(format_args!("image {id}")))
        });
        outcome.map_err(|error| self.file.blame(self.start, error))
    }
}

pub struct Contents<'a> {
    pub id: u64,
    pub labels: Vec<f32>,
    pub image: &'a [u8],
}

impl<'a> Contents<'a> {
    /// The header is a count of labels that follow it, a label for when none do, and two ids.
    fn parse(bytes: &'a [u8]) -> Result<Self> {
        let (header, rest) = bytes.split_first_chunk::<24>().ok_or_else(|| {
            error!("it has {} bytes, too few for the header of an image", bytes.len())
        })?;
        let (words, id) = (header.as_chunks::<4>().0, header.as_chunks::<8>().0[1]);
        let count = u32::from_le_bytes(words[0]) as usize;
        let (labels, image) = rest.split_at_checked(4 * count).ok_or_else(|| {
            error!("its header counts {count} labels, but only {} bytes follow", rest.len())
        })?;
        let labels = if count == 0 { &words[1..2] } else { labels.as_chunks().0 };
        let labels = labels.iter().copied().map(f32::from_le_bytes).collect();
        Ok(Self { id: u64::from_le_bytes(id), labels, image })
    }
}

pub struct Records {
    pub name: String,
    files: Vec<Arc<RecordFile>>,
    source: Source,
    shuffles: bool,
}

enum Source {
    Index(Vec<Record>),
    /// The bytes count through all the files.
    Scan {
        bytes: Range<u64>,
        chunk: u64,
        chunk_seed: Option<u32>,
    },
}

impl Records {
    pub fn open(
        paths: &str,
        index: &str,
        shard: Shard,
        chunks: &ChunkParams,
        order: &ShuffleParams,
    ) -> Result<Self> {
        ensure!(!paths.is_empty(), "path_imgrec must name a RecordIO file");
        let inputs = files::Files::find(paths)?.inputs;
        let files =
            inputs.iter().map(|input| RecordFile::open(input)).collect::<Result<Vec<_>>>()?;
        let total = files.iter().map(|file| file.length()).sum();
        let source = if index.is_empty() {
            let asked = chunks.shuffle_chunk_size.saturating_mul(1 << 20);
            Source::Scan {
                bytes: shard.share(total, ALIGNMENT)?,
                chunk: if asked == 0 { USUAL_CHUNK } else { asked.min(total.max(1)) },
                chunk_seed: (asked > 0).then_some(chunks.shuffle_chunk_seed as u32),
            }
        } else {
            let positions = lists::read_index(index, paths, total)?;
            let share = shard.share(positions.len() as u64, 1)?;
            let positions = &positions[share.start as usize..share.end as usize];
            let records = positions.iter().flat_map(|&at| spans(&files, at..at + 1));
            Source::Index(
                records.map(|(file, bytes)| Record { file, start: bytes.start }).collect(),
            )
        };
        Ok(Self { name: shard.name(paths), files, source, shuffles: order.shuffle })
    }

    pub fn is_indexed(&self) -> bool {
        matches!(self.source, Source::Index(_))
    }

    /// Whether each of the [`Records::groups`] is still to be shuffled.
    pub fn shuffles_groups(&self) -> bool {
        self.shuffles && !self.is_indexed()
    }

    pub fn in_order(&self) -> Examples<Record> {
        match &self.source {
            Source::Index(records) => Box::new(records.clone().into_iter().map(Ok)),
            Source::Scan { bytes, .. } => scan(&self.files, bytes.clone()),
        }
    }

    /// One pass. An index is shuffled once for each of the `passes` since `order` was last used.
    pub fn groups(
        &self,
        pass: u64,
        passes: u64,
        order: &mut Twister,
    ) -> Box<dyn Iterator<Item = Group> + Send> {
        match &self.source {
            Source::Index(all) => {
                let mut records = all.clone();
                for _ in (0..passes).filter(|_| self.shuffles) {
                    records.clone_from(all);
                    order.shuffle(&mut records);
                }
                let groups = records.chunks(INDEXED_GROUP).map(|group| (group.to_vec(), None));
                Box::new(groups.collect::<Vec<_>>().into_iter())
            }
            Source::Scan { .. } if !self.shuffles => {
                let mut records = self.in_order().fuse();
                Box::new(std::iter::from_fn(move || next_group(&mut records)))
            }
            &Source::Scan { ref bytes, chunk, chunk_seed } => {
                let mut starts: Vec<u64> = bytes.clone().step_by(chunk as usize).collect();
                if let Some(seed) = chunk_seed {
                    Twister::new(seed ^ (pass as u32).reverse_bits()).shuffle(&mut starts);
                }
                let (files, end) = (self.files.clone(), bytes.end);
                Box::new(starts.into_iter().map(move |start| {
                    let records =
                        scan(&files, start..end.min(start + chunk)).collect::<Result<_>>();
                    records.map_or_else(|damage| (Vec::new(), Some(damage)), |all| (all, None))
                }))
            }
        }
    }
}

fn next_group(records: impl Iterator<Item = Result<Record>>) -> Option<Group> {
    let (mut group, mut bytes) = (Vec::<Record>::new(), 0);
    for record in records.take(LONGEST_GROUP) {
        let record = match record {
            Ok(record) => record,
            Err(damage) => return Some((group, Some(damage))),
        };
        bytes += group.last().map_or(0, |last| record.start.saturating_sub(last.start));
        group.push(record);
        if bytes >= GROUP_BYTES {
            break;
        }
    }
    (!group.is_empty()).then_some((group, None))
}

fn spans(files: &[Arc<RecordFile>], bytes: Range<u64>) -> Vec<(Arc<RecordFile>, Range<u64>)> {
    let overlaps = files::overlaps(files.iter().map(|file| file.length()), bytes);
    overlaps.map(|(file, bytes)| (files[file].clone(), bytes)).collect()
}

/// The records that start within `bytes`.
fn scan(files: &[Arc<RecordFile>], bytes: Range<u64>) -> Examples<Record> {
    Box::new(spans(files, bytes).into_iter().flat_map(|(file, bytes)| {
        let mut opened = None;
        let mut next = move || {
            // A damaged record just after the end is this span's to report: the next passes it over.
            let (reader, end) = match &mut opened {
                Some(opened) => opened,
                none => none.insert((
                    Reader::at(file.clone(), file.next_start(bytes.start)?),
                    file.next_start(bytes.end)?,
                )),
            };
            let start = reader.position();
            Ok((start < *end && reader.skip()?).then(|| Record { file: file.clone(), start }))
        };
        std::iter::from_fn(move || next().transpose())
    }))
}
