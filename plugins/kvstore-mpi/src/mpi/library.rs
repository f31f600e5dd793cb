//! Finds an MPI library, and bridges the two ABIs that exist.
//!
//! A handle is a pointer in Open MPI and an `int` in MPICH. On a little-endian 64-bit machine
//! either is passed in, and written to the start of, a zeroed `usize`.

use std::ffi::{c_int, c_void};
use std::path::PathBuf;

use remx_platform::library::{Library as File, open_globally};
use remx_sdk::prelude::*;

use crate::environment::{self, Launcher};

const _: () = assert!(cfg!(all(target_endian = "little", target_pointer_width = "64")));

pub type Handle = usize;
/// Larger than `MPI_Status` in either ABI.
pub type Status = [usize; 8];
type Source = *const c_void;
type Target = *mut c_void;
pub type OnDelete = extern "C" fn(Handle, c_int, Target, Target) -> c_int;

macro_rules! functions {
    ($($field:ident = $name:literal($($argument:ty),*);)*) => {
        pub struct Functions {
            $(pub $field: unsafe extern "C" fn($($argument),*) -> c_int,)*
        }

        impl Functions {
            fn find(file: &File) -> Result<Self> {
                // SAFETY: these are the standard's signatures, and the file is never unloaded.
                unsafe { Ok(Self { $($field: *file.get($name.as_bytes())?,)* }) }
            }
        }
    };
}
functions! {
    initialized = "MPI_Initialized"(*mut c_int);
    init_thread = "MPI_Init_thread"(Target, Target, c_int, *mut c_int);
    query_thread = "MPI_Query_thread"(*mut c_int);
    finalize = "MPI_Finalize"();
    abort = "MPI_Abort"(Handle, c_int);
    create_keyval = "MPI_Comm_create_keyval"(Source, OnDelete, *mut c_int, Target);
    set_attr = "MPI_Comm_set_attr"(Handle, c_int, Target);
    rank = "MPI_Comm_rank"(Handle, *mut c_int);
    size = "MPI_Comm_size"(Handle, *mut c_int);
    split = "MPI_Comm_split"(Handle, c_int, c_int, *mut Handle);
    broadcast = "MPI_Bcast"(Target, c_int, Handle, c_int, Handle);
    reduce = "MPI_Allreduce"(Source, Target, c_int, Handle, Handle, Handle);
    start_reduce = "MPI_Iallreduce"(Source, Target, c_int, Handle, Handle, Handle, *mut Handle);
    gather = "MPI_Allgather"(Source, c_int, Handle, Target, c_int, Handle, Handle);
    gather_uneven = "MPI_Allgatherv"(
        Source, c_int, Handle, Target, *const c_int, *const c_int, Handle, Handle
    );
    start_send = "MPI_Isend"(Source, c_int, Handle, c_int, c_int, Handle, *mut Handle);
    start_receive = "MPI_Irecv"(Target, c_int, Handle, c_int, c_int, Handle, *mut Handle);
    probe = "MPI_Iprobe"(c_int, c_int, Handle, *mut c_int, *mut Status);
    count = "MPI_Get_count"(*const Status, Handle, *mut c_int);
    test = "MPI_Test"(*mut Handle, *mut c_int, *mut Status);
}

pub struct Constants {
    pub world: Handle,
    pub this_process: Handle,
    pub f32: Handle,
    pub f64: Handle,
    pub i64: Handle,
    pub sum: Handle,
    pub min: Handle,
    pub any_source: c_int,
    /// Where `MPI_SOURCE` is among the `int`s of a status.
    pub source_field: usize,
}

const MPICH: Constants = Constants {
    world: 0x4400_0000,
    this_process: 0x4400_0001,
    f32: 0x4c00_040a,
    f64: 0x4c00_080b,
    i64: 0x4c00_083a,
    sum: 0x5800_0003,
    min: 0x5800_0002,
    any_source: -2,
    source_field: 2,
};

impl Constants {
    fn find(file: &File) -> Result<Self> {
        let address = |name: &str| -> Result<Handle> {
            // SAFETY: only the address is taken.
            Ok(*unsafe { file.get::<Target>(name.as_bytes()) }? as Handle)
        };
        if address("MPIR_Dup_fn").is_ok() {
            return Ok(MPICH);
        }
        Ok(Self {
            world: address("ompi_mpi_comm_world")
                .map_err(|_| error!("it has neither Open MPI's ABI nor MPICH's"))?,
            this_process: address("ompi_mpi_comm_self")?,
            f32: address("ompi_mpi_float")?,
            f64: address("ompi_mpi_double")?,
            i64: address("ompi_mpi_int64_t")?,
            sum: address("ompi_mpi_op_sum")?,
            min: address("ompi_mpi_op_min")?,
            any_source: -1,
            source_field: 0,
        })
    }
}

pub struct Library {
    pub path: PathBuf,
    pub call: Functions,
    pub constants: Constants,
}

/// Those that suit the launcher: first in the installation of `mpirun`, then on the loader's path.
fn candidates(launcher: Launcher) -> Vec<PathBuf> {
    if let Some(chosen) = environment::text("REMX_MPI_LIBRARY") {
        return vec![chosen.into()];
    }
    let names: &[&str] = match launcher {
        Launcher::OpenMpi => &["libmpi.so.40"],
        Launcher::Hydra => &["libmpi.so.12", "libmpich.so.12"],
        Launcher::Slurm => &["libmpi.so.40", "libmpi.so.12", "libmpich.so.12"],
    };
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
    let mpirun = folders.find_map(|folder| folder.join("mpirun").canonicalize().ok());
    let beside = mpirun.iter().filter_map(|mpirun| Some(mpirun.parent()?.parent()?.join("lib")));
    let beside = beside.flat_map(|folder| names.iter().map(move |name| folder.join(name)));
    beside.filter(|file| file.exists()).chain(names.iter().map(PathBuf::from)).collect()
}

impl Library {
    fn open(path: PathBuf) -> Result<Self> {
        // SAFETY: the user's own MPI is trusted. Its components look for its symbols globally.
        let file = unsafe { open_globally(&path) }?;
        let file = std::mem::ManuallyDrop::new(file);
        let parts = Constants::find(&file).and_then(|found| Ok((found, Functions::find(&file)?)));
        let (constants, call) = parts.map_err(|error| error.within(path.display()))?;
        Ok(Self { path, call, constants })
    }

    pub fn find(launcher: Launcher) -> Result<Self> {
        let mut reasons = Vec::new();
        for path in candidates(launcher) {
            match Self::open(path) {
                Ok(library) => return Ok(library),
                Err(reason) => reasons.push(reason.to_string()),
            }
        }
        bail!(
            "cannot load MPI ({}). Install Open MPI or MPICH (Debian: apt-get install openmpi-bin; \
             conda-forge: mpich), or set REMX_MPI_LIBRARY to the libmpi.so of your launcher",
            reasons.join("; ")
        )
    }
}
