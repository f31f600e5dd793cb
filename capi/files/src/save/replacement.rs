//! A new file that takes the place of another.
//!
//! It has no name while it is written, so a kill leaves nothing. It needs a hidden one just before
//! the rename, and all along where there is no `O_TMPFILE`.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::PathBuf;

use remx_platform::file as system;

use super::hidden::{self, HiddenName};
use super::overwrite::{self, Overwrite};

pub struct Replacement {
    hidden_name: Option<HiddenName>,
    pub file: File,
    target: PathBuf,
    has_former: bool,
    /// Kept open, so that the rename does not spend time on freeing it.
    _former: Option<File>,
    /// A former file that hard links or descriptors lead to. It gets the new contents too, and then
    /// its name back. Meanwhile the replacement stands in, so that the name always has a whole file.
    shared: Option<(HiddenName, File)>,
}

impl Replacement {
    /// Fails if the folder takes no new file.
    pub fn new(target: PathBuf) -> io::Result<Self> {
        hidden::remove_abandoned(&target);
        let (file, hidden_name) = match target.parent().and_then(system::create_unnamed) {
            Some(file) => {
                let _ = file.try_lock();
                (file, None)
            }
            None => HiddenName::create(&target).map(|(file, name)| (file, Some(name)))?,
        };
        Ok(Self { hidden_name, file, target, has_former: false, _former: None, shared: None })
    }

    /// Also fails if the new file cannot have the former one's attributes.
    pub fn of_existing(target: PathBuf) -> io::Result<Self> {
        let (former, mut replacement) = (File::open(&target)?, Self::new(target)?);
        system::copy_attributes(&former, &replacement.file)?;
        replacement.has_former = true;
        replacement._former = system::REPLACES_OPEN_FILES.then_some(former);
        Ok(replacement)
    }

    /// Takes the last steps that need room on the disk.
    pub fn prepare(&mut self) -> io::Result<()> {
        if self.has_former && system::is_shared(&self.target) {
            let (file, length) = (overwrite::open(&self.target)?, self.file.metadata()?.len());
            system::reserve(&file, length)?;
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
