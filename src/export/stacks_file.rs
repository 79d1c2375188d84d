//! Keeps an agent's stack samples in one file of the folder, which is replaced as a whole.

use super::counts::Warnings;
use super::{folder, limits::LimitOptions};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

/// Makes the file's content. That takes a while, so it runs on the file's own thread.
pub type Encode = Box<dyn FnOnce() -> Vec<u8> + Send>;

pub struct StacksFile {
    /// Only the newest content is worth writing.
    newest: Arc<Mutex<Option<Encode>>>,
    wake: SyncSender<()>,
    /// It is disconnected when the thread has ended.
    running: Receiver<()>,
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
        let ((wake, woken), (alive, running)) = (mpsc::sync_channel(1), mpsc::channel());
        let file = Self {
            newest: Arc::default(),
            wake,
            running,
            folder: folder.into(),
            warnings: warnings.clone(),
        };
        let (newest, folder) = (file.newest.clone(), file.folder.clone());
        std::thread::Builder::new().name("store".into()).spawn(move || {
            let _alive = alive;
            let take = |()| newest.lock().unwrap_or_else(PoisonError::into_inner).take();
            for encode in woken.iter().filter_map(take) {
                match write(&folder.join(&name), &folder, &encode(), limits) {
                    Err(error) if error.kind() == io::ErrorKind::Other => {
                        warnings.note(not_saved(&folder, error))
                    }
                    Err(error) => warnings.note(folder::explain_write(&folder, &error)),
                    Ok(()) => {}
                }
            }
        })?;
        Ok(file)
    }

    pub fn replace(&self, encode: Encode) {
        *self.newest.lock().unwrap_or_else(PoisonError::into_inner) = Some(encode);
        let _ = self.wake.try_send(());
    }

    pub fn finish(self, deadline: Instant) {
        drop(self.wake);
        if self.running.recv_timeout(deadline.saturating_duration_since(Instant::now()))
            == Err(RecvTimeoutError::Timeout)
        {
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
