//! Keeps an agent's stack samples in one file of the folder, which is replaced as a whole.

use super::counts::Warnings;
use super::{folder, latest_writer::LatestWriter, limits::LimitOptions};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Instant;

/// Makes the file's content. That takes a while, so it runs on the file's own thread.
pub type Encode = Box<dyn FnOnce() -> Vec<u8> + Send>;

pub struct StacksFile {
    writer: LatestWriter<Encode>,
    folder: PathBuf,
    warnings: Warnings,
}

fn write(path: &Path, folder: &Path, content: &[u8], limits: LimitOptions) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    if content.len() as u64 > limits.for_stacks(&File::open(folder)?) {
        return Err(io::Error::other(
            "they would exceed their share of --out-limit or of the free space",
        ));
    }
    folder::replace(path, content).map(drop)
}

impl StacksFile {
    /// An agent that takes over has no samples of its predecessor's, so each has a file of its own.
    pub fn start(
        folder: &Path,
        writer: &str,
        limits: LimitOptions,
        warnings: Warnings,
    ) -> io::Result<Self> {
        let name = format!(
            "{}{}-{:08x}{}",
            folder::STACKS[0],
            folder::file_name(writer),
            fastrand::u32(..),
            folder::STACKS[1]
        );
        let (path, own_folder, own_warnings) =
            (folder.join(name), folder.to_owned(), warnings.clone());
        let writer = LatestWriter::start("store", move |encode: Encode| {
            match write(&path, &own_folder, &encode(), limits) {
                Err(error) if error.kind() == io::ErrorKind::Other => {
                    own_warnings.note(not_saved(&own_folder, error))
                }
                Err(error) => own_warnings.note(folder::explain_write(&own_folder, &error)),
                Ok(()) => {}
            }
        })?;
        Ok(Self { writer, folder: folder.into(), warnings })
    }

    pub fn replace(&self, encode: Encode) {
        self.writer.replace(encode);
    }

    pub fn finish(self, deadline: Instant) {
        if !self.writer.finish(deadline.saturating_duration_since(Instant::now())) {
            self.warnings.note(not_saved(&self.folder, "writing there hangs"));
        }
    }
}

fn not_saved(folder: &Path, cause: impl std::fmt::Display) -> String {
    format!(
        "the latest stack samples are not in {}, because {cause}; name another folder in --out",
        folder.display()
    )
}
