//! This process's part in the job, from joining it to its end.

use std::ffi::{c_int, c_void};
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use parking_lot::Mutex;
use remx_sdk::prelude::*;

use crate::environment::{self, Launcher, Place};
use crate::heartbeat::Heartbeat;
use crate::mpi::{Library, Mailbox};
use crate::worker::Worker;

/// Members are numbered with the workers first, and then the servers.
#[derive(Clone, Copy)]
pub struct Member {
    library: &'static Library,
    pub index: usize,
    pub workers: usize,
    pub servers: usize,
}

impl Member {
    /// Among those of its role.
    pub fn rank(&self) -> usize {
        self.index.checked_sub(self.workers).unwrap_or(self.index)
    }

    pub fn name_of(&self, index: usize) -> String {
        match index.checked_sub(self.workers) {
            Some(rank) => format!("server {rank}"),
            None => format!("worker {index}"),
        }
    }

    pub fn name(&self) -> String {
        self.name_of(self.index)
    }

    fn end_job(&self, reason: &str, status: c_int) -> ! {
        let line = format!("remx: {reason}. Ending the job.\n");
        let _ = std::io::stderr().write_all(line.as_bytes());
        // A launcher drops the output that it has not yet passed on.
        std::thread::sleep(Duration::from_millis(300));
        self.library.abort(status)
    }

    /// For work that others wait for, and whose failure therefore ends the job.
    pub fn or_end_job<T>(&self, work: impl FnOnce() -> Result<T>) -> T {
        catch_unwind(AssertUnwindSafe(work))
            .unwrap_or_else(|panic| Err(Error::from_panic(&*panic)))
            .unwrap_or_else(|error| self.end_job(&format!("{}: {error}", self.name()), 1))
    }
}

pub enum Role {
    Worker(Worker),
    /// Its mailbox, until it starts to serve.
    Server(Mutex<Option<Mailbox>>),
}

pub struct Job {
    pub member: Member,
    pub role: Role,
    pub heartbeat: Heartbeat,
    process: u32,
    has_started_mpi: bool,
    has_left: AtomicBool,
}

static JOB: OnceLock<Result<Job>> = OnceLock::new();

extern "C" fn at_exit(status: c_int, _: *mut c_void) {
    let Some(job) = Job::running() else { return };
    if status != 0 {
        // SAFETY: null means all streams. The exit will not get as far as flushing them.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        job.member.end_job(&format!("{} exited with status {status}", job.member.name()), status);
    }
    job.leave();
    if job.has_started_mpi {
        // SAFETY: the threads that used MPI have ended.
        job.member.or_end_job(|| unsafe { job.member.library.finish() });
    }
}

/// For a program that ends MPI itself, as mpi4py does.
extern "C" fn at_finalize(_: usize, _: c_int, _: *mut c_void, _: *mut c_void) -> c_int {
    Job::running().into_iter().for_each(Job::leave);
    0
}

impl Job {
    /// Joins the job at the first call, which returns when every member has made it.
    pub fn get() -> Result<&'static Self> {
        JOB.get_or_init(Self::join).as_ref().map_err(Error::clone)?;
        Self::running().ok_or_else(|| error!("the job has ended, or this is a forked process"))
    }

    pub fn running() -> Option<&'static Self> {
        let job = JOB.get()?.as_ref().ok()?;
        (job.process == std::process::id() && !job.has_left.load(SeqCst)).then_some(job)
    }

    fn join() -> Result<Self> {
        let system = remx_platform::SYSTEM;
        ensure!(cfg!(target_os = "linux"), "remx uses MPI only on Linux, and this is {system}");
        let Some(Place { launcher, rank, size }) = environment::place()? else {
            bail!("this process was not started by mpirun or srun. {}", environment::advice());
        };
        let is_scheduler = environment::text("DMLC_ROLE").is_some_and(|role| role == "scheduler");
        ensure!(!is_scheduler, "an MPI job has no scheduler. {}", environment::advice());
        let (is_server, dead_after) = (environment::is_server()?, Heartbeat::limit()?);
        let library: &Library = Box::leak(Box::new(Library::find(launcher)?));
        // Open MPI's launcher notices a process that ends without having joined.
        let _alarm = (launcher != Launcher::OpenMpi).then(|| set_alarm(rank)).transpose()?;
        let has_started_mpi = library.start()?;
        let world = library.world()?;
        ensure!(
            world.size == size,
            "the launcher started {size} processes, but {} sees {}. Set REMX_MPI_LIBRARY to the \
             launcher's own library, or give srun the --mpi that it needs",
            library.path.display(),
            world.size
        );
        let peers = world.split(is_server.into(), 0)?;
        let workers = if is_server { size - peers.size } else { peers.size };
        let servers = size - workers;
        check_counts(workers, servers)?;
        let (data, beats) = (world.split(0, is_server.into())?, world.split(0, is_server.into())?);
        let member = Member { library, index: data.rank, workers, servers };
        let heartbeat = Heartbeat::start(member, Mailbox::new(beats), dead_after)?;
        let role = match is_server {
            true => Role::Server(Some(Mailbox::new(data)).into()),
            false => Role::Worker(Worker::start(member, peers, Mailbox::new(data))?),
        };
        library.before_finish(at_finalize)?;
        remx_platform::process::at_exit_with_status(at_exit)?;
        let process = std::process::id();
        Ok(Self { member, role, heartbeat, process, has_started_mpi, has_left: false.into() })
    }

    fn leave(&self) {
        self.has_left.store(true, SeqCst);
        self.member.or_end_job(|| match &self.role {
            Role::Worker(worker) => worker.leave(),
            Role::Server(unused) if unused.lock().is_some() => bail!("it ended without serving"),
            Role::Server(_) => Ok(()),
        });
        self.heartbeat.stop();
    }
}

/// Ends this process, unless the result is dropped in time.
fn set_alarm(rank: usize) -> Result<mpsc::Sender<()>> {
    let seconds = environment::number("REMX_JOIN_TIMEOUT")?.unwrap_or(900);
    let (alarm, dropped) = mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        if dropped.recv_timeout(Duration::from_secs(seconds)) == Err(RecvTimeoutError::Timeout) {
            eprintln!(
                "remx: rank {rank} has waited {seconds} s (REMX_JOIN_TIMEOUT) for the other \
                 processes to create a distributed store."
            );
            // SAFETY: `_exit` touches no state.
            unsafe { libc::_exit(1) }
        }
    })?;
    Ok(alarm)
}

/// An old launcher starts each role as a job of its own, whose workers must not train alone.
fn check_counts(workers: usize, servers: usize) -> Result<()> {
    for (name, count) in [("DMLC_NUM_WORKER", workers), ("DMLC_NUM_SERVER", servers)] {
        let wanted = environment::number(name)?.unwrap_or(count);
        let advice = environment::advice();
        ensure!(wanted == count, "{name} is {wanted}, but the MPI job has {count}. {advice}");
    }
    ensure!(workers > 0, "the MPI job has no worker. {}", environment::advice());
    Ok(())
}
