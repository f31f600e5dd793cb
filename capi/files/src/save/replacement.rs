//! A new file that takes the place of another.
//!
//! It has no name while it is written, so a kill leaves nothing. It needs a hidden one just before
//! the rename, and all along on a file system without `O_TMPFILE`.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use rustix::fs::{FallocateFlags, OFlags};
use rustix::io::Errno;

use super::hidden::{self, HiddenName};
use super::overwrite::{self, Overwrite};
use super::{attributes, sharing};
use crate::input::descriptor_path;

pub struct Replacement {
    hidden_name: Option<HiddenName>,
    pub file: File,
    target: PathBuf,
    /// Kept open, so that the rename does not spend time on freeing it.
    former: Option<File>,
    /// A former file that hard links or descriptors lead to. It gets the new contents too, and then
    /// its name back. Meanwhile the replacement stands in, so that the name always has a whole file.
    shared: Option<(HiddenName, File)>,
}

fn create_unnamed(target: &Path) -> Option<File> {
    let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(target.parent()?, flags, 0o666.into()).ok()?);
    let _ = file.try_lock();
    descriptor_path(&file).exists().then_some(file)
}

impl Replacement {
    /// Fails if the folder takes no new file, or if that cannot have the `former` one's attributes.
    pub fn new(target: PathBuf, former: Option<&Metadata>) -> io::Result<Self> {
        hidden::remove_abandoned(&target);
        let (file, hidden_name) = match create_unnamed(&target) {
            Some(file) => (file, None),
            None => HiddenName::create(&target).map(|(file, name)| (file, Some(name)))?,
        };
        let mut replacement = Self { hidden_name, file, target, former: None, shared: None };
        if let Some(metadata) = former {
            let former = replacement.former.insert(File::open(&replacement.target)?);
            attributes::copy(former, metadata, &replacement.file)?;
        }
        Ok(replacement)
    }

    /// Takes the last steps that need room on the disk.
    pub fn prepare(&mut self) -> io::Result<()> {
        if self.former.is_some() && sharing::is_shared(&self.target) {
            let (file, length) = (overwrite::open(&self.target)?, self.file.metadata()?.len());
            let reserved = rustix::fs::fallocate(&file, FallocateFlags::KEEP_SIZE, 0, length);
            if let Err(error @ (Errno::NOSPC | Errno::DQUOT)) = reserved {
                return Err(error.into());
            }
            self.shared = Some((HiddenName::link(&file, &self.target)?, file));
        }
        if self.hidden_name.is_none() {
            self.hidden_name = Some(HiddenName::link(&self.file, &self.target)?);
        }
        Ok(())
    }

    /// After [`Self::prepare`].
    pub fn rename(&mut self) -> io::Result<()> {
        let renamed = self.hidden_name.as_mut().expect("it is prepared").rename(&self.target);
        renamed.inspect_err(|_| self.shared = None)
    }

    /// After [`Self::rename`]. If it fails, the name has the new contents, and other links the former.
    pub fn finish(&mut self) -> io::Result<()> {
        let Some((_, file)) = &self.shared else { return Ok(()) };
        Overwrite::new(file.try_clone()?, self.read()?)?.finish()?;
        self.shared.iter_mut().try_for_each(|(name, _)| name.rename(&self.target))
    }

    pub fn read(&self) -> io::Result<Vec<u8>> {
        let (mut file, mut bytes) = (&self.file, Vec::new());
        file.rewind()?;
        file.read_to_end(&mut bytes).map(|_| bytes)
    }
}

impl Drop for Replacement {
    fn drop(&mut self) {
        self.hidden_name = None;
        // A child that was forked meanwhile would keep the lock.
        let _ = self.file.unlock();
    }
}
