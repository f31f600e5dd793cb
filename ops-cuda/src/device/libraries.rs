//! Finds NVIDIA's libraries: in its wheels first, and then wherever the system has them.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use remx_sdk::{Result, error};

#[derive(Clone, Copy)]
pub enum Library {
    Driver,
    Nvrtc,
    CublasLt,
    Cudnn,
    Nccl,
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

fn open(path: &Path) -> Result<&'static libloading::Library, libloading::Error> {
    // SAFETY: they are NVIDIA's libraries, from where the user has said, and are never unloaded.
    unsafe { libloading::Library::new(path) }.map(|library| &*Box::leak(Box::new(library)))
}

impl Library {
    /// Its files, best first, and the way to get it.
    fn description(self) -> (Vec<String>, &'static str) {
        // A library of CUDA 13 does not run on the driver of CUDA 12.
        let newest = super::DRIVER.get().and_then(|driver| Some(driver.as_ref().ok()?.major));
        let of_cuda = |name| {
            (12..=newest.unwrap_or(13).min(13)).rev().map(move |major| format!("{name}.so.{major}"))
        };
        match self {
            Self::Driver => (vec!["libcuda.so.1".into()], "install NVIDIA's driver"),
            Self::Nvrtc => (
                of_cuda("libnvrtc").collect(),
                "pip install 'remx[cuda]' brings nvidia-cuda-nvrtc-cu12",
            ),
            Self::CublasLt => (
                of_cuda("libcublasLt").collect(),
                "pip install 'remx[cuda]' brings nvidia-cublas-cu12",
            ),
            Self::Cudnn => {
                (vec!["libcudnn.so.9".into()], "pip install 'remx[cuda]' brings nvidia-cudnn-cu12")
            }
            Self::Nccl => {
                (vec!["libnccl.so.2".into()], "pip install 'remx[cuda]' brings nvidia-nccl-cu12")
            }
        }
    }

    /// cudarc opens a library by its bare name, and so finds the one that this has loaded.
    pub fn load(self) -> Result<&'static libloading::Library> {
        static LOADED: [OnceLock<Result<&libloading::Library>>; 5] = [const { OnceLock::new() }; 5];
        LOADED[self as usize].get_or_init(|| self.find()).clone()
    }

    fn find(self) -> Result<&'static libloading::Library> {
        if matches!(self, Self::Cudnn) {
            // cuDNN opens these by name when an algorithm needs them, and reports it if it cannot.
            drop([Self::CublasLt, Self::Nvrtc].map(Self::load));
        }
        let ((names, advice), folders) = (self.description(), folders());
        let files = folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
        let mut reason = String::new();
        for file in files.filter(|file| file.is_file()).chain(names.iter().map(PathBuf::from)) {
            if let (Self::Nvrtc, Some(folder)) =
                (self, file.parent().filter(|_| file.is_absolute()))
            {
                // NVRTC opens its other half by name too.
                let is_half =
                    |path: &PathBuf| path.to_string_lossy().contains("/libnvrtc-builtins.so");
                entries(folder).into_iter().filter(is_half).for_each(|path| drop(open(&path)));
            }
            match open(&file) {
                Ok(library) => return Ok(library),
                Err(error) if reason.is_empty() => reason = error.to_string(),
                Err(_) => {}
            }
        }
        Err(error!("cannot load {} ({reason}); {advice}", names.join(" or ")))
    }
}
