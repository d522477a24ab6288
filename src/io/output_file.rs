//! A new file, written from start to end. That is all that a mount of S3 or HDFS can do with one.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::sys::files::{close, start_writeback};

pub(crate) struct OutputFile {
    path: PathBuf,
    /// `None` if it is opened again for each write, to spare a descriptor. That takes a filesystem that can append.
    held: Option<File>,
}

impl OutputFile {
    pub(crate) fn create(path: PathBuf) -> io::Result<Self> {
        Ok(Self { held: Some(File::create(&path)?), path })
    }

    /// The same, for when there are more files than the process may have open.
    pub(crate) fn create_closed(path: PathBuf) -> io::Result<Self> {
        close(File::create(&path)?).map(|()| Self { path, held: None })
    }

    pub(crate) fn close(self) -> io::Result<()> {
        self.held.map_or(Ok(()), close)
    }

    /// Creates a file with these contents.
    pub(crate) fn write_whole(path: &Path, bytes: &[u8]) -> io::Result<()> {
        let mut file = Self::create(path.to_owned())?;
        file.write_all(bytes)?;
        file.close()
    }
}

fn write_out(file: &mut File, bytes: &[u8]) -> io::Result<()> {
    file.write_all(bytes)?;
    if bytes.len() >= 64 << 10 {
        // Sets the disk to work now, so that the final sync has little left to wait for.
        start_writeback(file);
    }
    Ok(())
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(file) = &mut self.held {
            write_out(file, bytes)?;
        } else {
            let mut file = File::options().append(true).open(&self.path)?;
            write_out(&mut file, bytes)?;
            close(file)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Waits until a file or directory is on the disk, where its filesystem has such a thing.
pub(crate) fn sync(file: &File) -> io::Result<()> {
    match file.sync_all() {
        Err(error) if matches!(error.kind(), io::ErrorKind::Unsupported | io::ErrorKind::InvalidInput) => Ok(()),
        outcome => outcome,
    }
}
