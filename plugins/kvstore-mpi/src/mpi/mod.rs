//! The few MPI calls that the stores need.

mod library;
mod mailbox;

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::time::{Duration, Instant};

pub use library::Library;
use library::{Handle, OnDelete, Status};
pub use mailbox::Mailbox;
use remx_sdk::prelude::*;

const THREAD_MULTIPLE: c_int = 3;

/// MPI reports an error itself and ends the job, unless a program has told it otherwise.
fn check(code: c_int) -> Result<()> {
    ensure!(code == 0, "MPI failed with code {code}");
    Ok(())
}

fn count(length: usize) -> Result<c_int> {
    length.try_into().map_err(|_| error!("{length} elements are too many for one MPI message"))
}

impl Library {
    /// Returns false if the program has started MPI itself.
    pub fn start(&self) -> Result<bool> {
        let (mut was_started, mut level) = (0, 0);
        // SAFETY: the pointers are valid, and the arguments of `main` may be null.
        unsafe {
            check((self.call.initialized)(&mut was_started))?;
            check(match was_started {
                0 => (self.call.init_thread)(null_mut(), null_mut(), THREAD_MULTIPLE, &mut level),
                _ => (self.call.query_thread)(&mut level),
            })?;
        }
        ensure!(level == THREAD_MULTIPLE, "{} lacks MPI_THREAD_MULTIPLE", self.path.display());
        Ok(was_started == 0)
    }

    /// `callback` runs when anybody calls `MPI_Finalize`, while MPI still works.
    pub fn before_finish(&self, callback: OnDelete) -> Result<()> {
        let mut key = 0;
        // SAFETY: both callbacks have the standard signatures.
        unsafe {
            extern "C" fn never_copy(
                _: Handle,
                _: c_int,
                _: *mut c_void,
                _: *mut c_void,
                _: *mut c_void,
                is_copied: &mut c_int,
            ) -> c_int {
                *is_copied = 0;
                0
            }
            check((self.call.create_keyval)(never_copy as _, callback, &mut key, null_mut()))?;
            check((self.call.set_attr)(self.constants.this_process, key, null_mut()))
        }
    }

    /// # Safety
    /// No thread may use MPI once the callback of [`Library::before_finish`] has returned.
    pub unsafe fn finish(&self) -> Result<()> {
        // SAFETY: the caller's promise.
        check(unsafe { (self.call.finalize)() })
    }

    /// Ends every process of the job.
    pub fn abort(&self, status: c_int) -> ! {
        // SAFETY: MPI has been started, and `_exit` touches no state.
        unsafe {
            (self.call.abort)(self.constants.world, status);
            libc::_exit(status)
        }
    }

    pub fn world(&'static self) -> Result<Group> {
        Group::new(self, self.constants.world)
    }

    fn is_done(&self, request: &mut Handle) -> Result<bool> {
        let mut is_done = 0;
        // SAFETY: the request is one of this library's.
        check(unsafe { (self.call.test)(request, &mut is_done, &mut Status::default()) })?;
        Ok(is_done != 0)
    }
}

/// A communicator. Every member must call its methods in the same order, from one thread.
pub struct Group {
    library: &'static Library,
    handle: Handle,
    pub rank: usize,
    pub size: usize,
}

impl Group {
    fn new(library: &'static Library, handle: Handle) -> Result<Self> {
        let (mut rank, mut size) = (0, 0);
        // SAFETY: the handle is a communicator.
        unsafe {
            check((library.call.rank)(handle, &mut rank))?;
            check((library.call.size)(handle, &mut size))?;
        }
        Ok(Self { library, handle, rank: rank as usize, size: size as usize })
    }

    /// A new group of the members that give the same `team`, sorted by `order` and then by rank.
    pub fn split(&self, team: c_int, order: c_int) -> Result<Self> {
        let mut handle = 0;
        // SAFETY: the handle is a communicator.
        check(unsafe { (self.library.call.split)(self.handle, team, order, &mut handle) })?;
        Self::new(self.library, handle)
    }

    /// Gives all members the words of the first.
    pub fn broadcast(&self, words: &mut Vec<i64>) -> Result<()> {
        let Library { call, constants, .. } = self.library;
        let share = |words: &mut [i64]| {
            let (start, length) = (words.as_mut_ptr().cast(), count(words.len())?);
            // SAFETY: the buffer has that many words.
            check(unsafe { (call.broadcast)(start, length, constants.i64, 0, self.handle) })
        };
        let mut length = [words.len() as i64];
        share(&mut length)?;
        words.resize(length[0] as usize, 0);
        share(words)
    }

    /// The words of each member.
    pub fn gather(&self, words: &[i64]) -> Result<Vec<Vec<i64>>> {
        let (Library { call, constants, .. }, group) = (self.library, self.handle);
        let (own, mut lengths, word) = ([words.len() as i64], vec![0i64; self.size], constants.i64);
        let (from, to) = (own.as_ptr().cast(), lengths.as_mut_ptr().cast());
        // SAFETY: there is room for a word from each member.
        check(unsafe { (call.gather)(from, 1, word, to, 1, word, group) })?;
        let (mut counts, mut starts, mut total) = (Vec::new(), Vec::new(), 0);
        for length in lengths {
            counts.push(count(length as usize)?);
            starts.push(count(total)?);
            total += length as usize;
        }
        let mut all = vec![0i64; total];
        let (from, own, to) = (words.as_ptr().cast(), counts[self.rank], all.as_mut_ptr().cast());
        // SAFETY: there is room for what the members have announced.
        check(unsafe {
            (call.gather_uneven)(from, own, word, to, counts.as_ptr(), starts.as_ptr(), word, group)
        })?;
        let piece = |(&start, &length)| all[start as usize..][..length as usize].to_vec();
        Ok(starts.iter().zip(&counts).map(piece).collect())
    }

    /// The type in which values of `dtype` are summed.
    pub fn sum_type(dtype: DType) -> DType {
        match dtype {
            DType::F64 => DType::F64,
            _ if dtype.is_float() => DType::F32,
            _ => DType::I64,
        }
    }

    /// Sums the members' elements, which must be aligned and of a [`Group::sum_type`].
    pub fn sum(&self, dtype: DType, own: &[u8], sum: &mut [u8]) -> Result<()> {
        let Library { call, constants, .. } = self.library;
        assert!(own.len() == sum.len() && dtype == Self::sum_type(dtype));
        let element = match dtype {
            DType::F32 => constants.f32,
            DType::F64 => constants.f64,
            _ => constants.i64,
        };
        let length = count(own.len() / dtype.size())?;
        let (from, to) = (own.as_ptr().cast(), sum.as_mut_ptr().cast());
        // SAFETY: both buffers have that many elements.
        check(unsafe { (call.reduce)(from, to, length, element, constants.sum, self.handle) })
    }

    /// Starts to find the least of the members' words, at each place.
    pub fn start_minimum(&self, own: Vec<i64>) -> Result<Minimum> {
        let Library { call, constants, .. } = self.library;
        let (length, mut least, mut request) = (count(own.len())?, vec![0; own.len()], 0);
        let (from, to) = (own.as_ptr().cast(), least.as_mut_ptr().cast());
        // SAFETY: the buffers are kept until the request is done, or the job ends.
        check(unsafe {
            let Self { handle, .. } = *self;
            (call.start_reduce)(
                from,
                to,
                length,
                constants.i64,
                constants.min,
                handle,
                &mut request,
            )
        })?;
        Ok(Minimum { library: self.library, request, _own: own, least })
    }
}

pub struct Minimum {
    library: &'static Library,
    request: Handle,
    _own: Vec<i64>,
    least: Vec<i64>,
}

impl Minimum {
    pub fn poll(&mut self) -> Result<Option<Vec<i64>>> {
        Ok(self.library.is_done(&mut self.request)?.then(|| std::mem::take(&mut self.least)))
    }
}

/// MPI's own waits keep a core busy. This one does so only at first.
pub struct Patience(Instant);

impl Patience {
    pub fn new() -> Self {
        Self(Instant::now())
    }

    /// Lets other threads run, and says how long to sleep before the next poll. Data moves only
    /// while MPI is polled.
    pub fn pause(&self, is_data_moving: bool) -> Duration {
        let eager = Duration::from_millis(if is_data_moving { 200 } else { 1 });
        std::thread::yield_now();
        (self.0.elapsed().saturating_sub(eager) / 8).min(Duration::from_millis(1))
    }
}
