//! Finds NVIDIA's libraries: in its wheels first, and then wherever the system has them.

use std::ffi::c_int;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use remx_platform::SYSTEM;
use remx_platform::library::file_of;
use remx_sdk::{Result, bail, ensure, error};

use super::{DRIVER, Gpu, OLDEST_OF_CUDA_13, started};

/// The first cuDNN that has no code for Pascal and Volta.
const CUDNN_WITHOUT_VOLTA: [usize; 3] = [9, 11, 0];

#[derive(Clone, Copy, PartialEq)]
pub enum Library {
    Driver,
    Nvrtc,
    CublasLt,
    Cudnn,
    Nccl,
}

pub struct Opened {
    handle: libloading::Library,
    /// The file that the loader has taken.
    pub path: PathBuf,
    /// Not for the driver.
    pub version: [usize; 3],
    /// The major version of CUDA that it was built for. The other libraries have that in their names.
    cudnns_cuda: usize,
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let listed = folder.read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<PathBuf> = listed.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Each folder of `REMX_CUDA_PATH`, and the `lib` folder of each NVIDIA wheel in it.
fn folders() -> Vec<PathBuf> {
    let listed = std::env::var_os("REMX_CUDA_PATH").unwrap_or_default();
    let with_wheels = |folder: PathBuf| {
        let wheels = entries(&folder.join("nvidia")).into_iter().map(|wheel| wheel.join("lib"));
        wheels.chain([folder])
    };
    // To a shell an empty item means the working directory, which is never searched.
    std::env::split_paths(&listed).filter(|path| path.is_absolute()).flat_map(with_wheels).collect()
}

/// The folders of CUDA's headers that lie beside its libraries, for users' source.
pub fn include_folders() -> Vec<PathBuf> {
    let beside = folders().into_iter().map(|folder| folder.with_file_name("include"));
    beside.chain(["/usr/local/cuda/include".into()]).filter(|folder| folder.is_dir()).collect()
}

fn open(path: &Path) -> Result<libloading::Library> {
    // SAFETY: they are NVIDIA's libraries, from where the user has said.
    unsafe { libloading::Library::new(path) }.map_err(|error| error!("{error}"))
}

/// # Safety
/// `T` must be the function's type.
unsafe fn function<T: Copy>(handle: &libloading::Library, name: &str) -> Result<T> {
    // SAFETY: the caller's promise.
    unsafe { handle.get(name.as_bytes()) }.map(|found| *found).map_err(|error| error!("{error}"))
}

/// The newest CUDA whose libraries run here.
fn newest_cuda() -> usize {
    DRIVER.get().and_then(|driver| driver.as_ref().ok()).map_or(13, |driver| driver.newest_cuda())
}

fn advice(package: &str) -> String {
    let cuda = newest_cuda();
    let package = match cuda {
        12 => format!("{package}-cu12"),
        _ if package.ends_with("cudnn") || package.ends_with("nccl") => format!("{package}-cu13"),
        _ => package.into(),
    };
    format!("pip install 'remx[cuda{cuda}]' brings {package}")
}

impl Library {
    pub const ALL: [Self; 5] = [Self::Driver, Self::Nvrtc, Self::CublasLt, Self::Cudnn, Self::Nccl];

    pub fn name(self) -> &'static str {
        ["the driver for CUDA", "NVRTC", "cuBLASLt", "cuDNN", "NCCL"][self as usize]
    }

    /// Its files, best first, and the way to get it. An unversioned name is never tried: that is
    /// a toolkit's link for building, which may lead to any version, or to a stub.
    fn description(self) -> (Vec<String>, String) {
        let of_cuda = |name, package| {
            let files = (12..=newest_cuda()).rev().map(|major| format!("{name}.so.{major}"));
            let driver = DRIVER.get().and_then(|driver| driver.as_ref().ok());
            let limit = driver.and_then(|driver| driver.objection_to_cuda_13());
            let limit = limit.map(|reason| format!("CUDA 13's does not do, since {reason}; "));
            (files.collect(), limit.unwrap_or_default() + &advice(package))
        };
        match self {
            Self::Driver => (vec!["libcuda.so.1".into()], "install NVIDIA's driver".into()),
            Self::Nvrtc => of_cuda("libnvrtc", "nvidia-cuda-nvrtc"),
            Self::CublasLt => of_cuda("libcublasLt", "nvidia-cublas"),
            Self::Cudnn => (vec!["libcudnn.so.9".into()], advice("nvidia-cudnn")),
            Self::Nccl => (vec!["libnccl.so.2".into()], advice("nvidia-nccl")),
        }
    }

    pub fn load(self) -> Result<&'static Opened> {
        static LOADED: [OnceLock<Result<Opened>>; 5] = [const { OnceLock::new() }; 5];
        LOADED[self as usize].get_or_init(|| self.find()).as_ref().map_err(Clone::clone)
    }

    /// # Safety
    /// `T` must be the function's type.
    pub unsafe fn function<T: Copy>(self, name: &str) -> Result<T> {
        // SAFETY: the caller's promise, and the library is never unloaded.
        unsafe { function(&self.load()?.handle, name) }
    }

    fn find(self) -> Result<Opened> {
        ensure!(cfg!(target_os = "linux"), "remx uses CUDA only on Linux, and this is {SYSTEM}");
        if self == Self::Cudnn {
            // cuDNN opens these by name when an algorithm needs them, and reports it if it cannot.
            drop([Self::CublasLt, Self::Nvrtc].map(Self::load));
        }
        let ((names, advice), folders) = (self.description(), folders());
        let files = folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
        let mut first_failure = None;
        for file in files.filter(|file| file.is_file()).chain(names.iter().map(PathBuf::from)) {
            match self.open(&file) {
                Ok(opened) => return Ok(opened),
                Err(error) => first_failure = first_failure.or(Some(error.to_string())),
            }
        }
        bail!(
            "cannot load {} ({}); {advice}",
            names.join(" or "),
            first_failure.unwrap_or_default()
        )
    }

    /// The files that it opens by name, each before those that need it. Loading the ones beside it
    /// first keeps it from finding another version's on the loader's path.
    fn parts(self) -> &'static [&'static str] {
        match self {
            Self::Nvrtc => &["libnvrtc-builtins.so."],
            Self::Cudnn => &["libcudnn_graph.so.9", "libcudnn_ops.so.9", "libcudnn_"],
            _ => &[],
        }
    }

    fn open(self, file: &Path) -> Result<Opened> {
        type Returns = unsafe extern "C" fn() -> usize;
        type Stores = unsafe extern "C" fn(*mut c_int) -> c_int;
        type StoresTwo = unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int;
        let handle = open(file)?;
        let beside = file.parent().filter(|_| file.is_absolute()).map(entries).unwrap_or_default();
        let is_part = |path: &Path, part| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            name.starts_with(part) && (self != Self::Cudnn || name.ends_with(".so.9"))
        };
        for (place, &part) in self.parts().iter().enumerate() {
            for path in beside.iter().filter(|path| is_part(path, part)) {
                match open(path) {
                    // Without its first part cuDNN would abort. Others may never be needed.
                    Err(error) if place == 0 => return Err(error),
                    opened => std::mem::forget(opened),
                }
            }
        }
        let name = [
            "cuDriverGetVersion",
            "nvrtcVersion",
            "cublasLtGetVersion",
            "cudnnGetVersion",
            "ncclGetVersion",
        ][self as usize];
        let (mut first, mut second) = (0, 0);
        let in_hundreds = |number: usize| [number / 10000, number / 100 % 100, number % 100];
        // SAFETY: those are the functions' types, and none of them needs a GPU.
        unsafe {
            let path = file_of(function(&handle, name)?).unwrap_or_else(|| file.into());
            let version = match self {
                // Nothing calls the driver before it starts, since a process may yet fork.
                Self::Driver => [0; 3],
                Self::Nvrtc => {
                    function::<StoresTwo>(&handle, name)?(&mut first, &mut second);
                    [first as usize, second as usize, 0]
                }
                Self::Nccl => {
                    function::<Stores>(&handle, name)?(&mut first);
                    in_hundreds(first as usize)
                }
                _ => in_hundreds(function::<Returns>(&handle, name)?()),
            };
            let cudnns_cuda = match self {
                Self::Cudnn => function::<Returns>(&handle, "cudnnGetCudartVersion")?() / 1000,
                _ => 0,
            };
            Ok(Opened { handle, path, version, cudnns_cuda })
        }
    }

    /// Its name, version and file.
    pub fn describe(self) -> Result<String> {
        let Opened { path, version, .. } = self.load()?;
        let [major, minor, patch] =
            if self == Self::Driver { started()?.version } else { *version };
        let is_short = matches!(self, Self::Driver | Self::Nvrtc);
        let patch = if is_short { String::new() } else { format!(".{patch}") };
        Ok(format!("{} {major}.{minor}{patch} at {}", self.name(), path.display()))
    }

    /// Fails if it cannot run on this GPU or its driver.
    pub fn require_match(self, gpu: &Gpu) -> Result<()> {
        let &Opened { version, cudnns_cuda, .. } = self.load()?;
        let (driver, architecture) = (started()?.version[0], gpu.architecture);
        ensure!(
            cudnns_cuda <= driver,
            "{} is for CUDA {cudnns_cuda}, but the driver is for CUDA {driver}; {}",
            self.describe()?,
            advice("nvidia-cudnn")
        );
        ensure!(
            self != Self::Cudnn
                || version < CUDNN_WITHOUT_VOLTA
                || architecture >= OLDEST_OF_CUDA_13,
            "{} has no code for gpu({}), which is sm_{architecture}; {} 9.10, which has",
            self.describe()?,
            gpu.id,
            advice("nvidia-cudnn")
        );
        Ok(())
    }
}
