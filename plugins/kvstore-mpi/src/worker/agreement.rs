//! Finds out what every worker is ready for, so that they may push their keys in any order, and
//! so that workers which differ get a message where a collective would hang or mix up data.
//!
//! A ballot has a digest of the next request for each subject: the meetings, and then each key.
//! One reduction gives the least and the greatest of the workers' digests.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use remx_sdk::prelude::*;

use crate::message::{Reader, Writer};
use crate::mpi::{Group, Minimum};

/// What this worker waits to do, by subject.
pub struct Ballot {
    pub requests: Vec<Option<String>>,
    /// It will request nothing more.
    pub is_leaving: bool,
    /// It has voted for a long time, and nothing has been agreed.
    pub is_stuck: bool,
}

pub struct Round {
    requests: Vec<Option<String>>,
    minimum: Minimum,
}

const ABSENT: i64 = 0;

fn digest(request: &String) -> i64 {
    let mut hasher = DefaultHasher::new();
    request.hash(&mut hasher);
    (hasher.finish() >> 1 | 1) as i64
}

impl Round {
    pub fn start(workers: &Group, ballot: Ballot) -> Result<Self> {
        let digests = ballot.requests.iter().map(|request| request.as_ref().map_or(ABSENT, digest));
        let mut words = vec![-i64::from(ballot.is_leaving || ballot.is_stuck)];
        words.extend(digests.flat_map(|digest| [digest, -digest]));
        Ok(Self { requests: ballot.requests, minimum: workers.start_minimum(words)? })
    }

    /// Once every worker has voted, the subjects for which all have a request.
    pub fn poll(&mut self, workers: &Group) -> Result<Option<Vec<usize>>> {
        let Some(least) = self.minimum.poll()? else { return Ok(None) };
        let mut agreed = Vec::new();
        for (subject, range) in least[1..].chunks(2).enumerate() {
            match (range[0], -range[1]) {
                (ABSENT, _) => {}
                (least, greatest) if least == greatest => agreed.push(subject),
                _ => return explain(workers, &self.requests[subject..=subject]),
            }
        }
        if agreed.is_empty() && least[0] != 0 {
            return explain(workers, &self.requests);
        }
        Ok(Some(agreed))
    }
}

/// Compares the first request of each worker with that of most.
fn explain<T>(workers: &Group, requests: &[Option<String>]) -> Result<T> {
    let own = requests.iter().flatten().next().map_or("", String::as_str);
    let all = workers.gather(&Writer::default().bytes(own.as_bytes()).finish())?;
    let all: Vec<&str> = all.iter().map(|words| Reader(words).text()).collect::<Result<_>>()?;
    let support = |&rank: &usize| all.iter().filter(|&&other| other == all[rank]).count();
    let usual = (0..all.len()).rev().max_by_key(support).unwrap_or(0);
    let odd = all.iter().position(|&other| other != all[usual]).unwrap_or(0);
    if workers.rank != odd {
        // One message is enough.
        std::thread::sleep(Duration::from_secs(5));
    }
    bail!("the workers disagree: worker {odd} {}, but worker {usual} {}", all[odd], all[usual])
}
