//! Readers that return `WouldBlock` when no more data has arrived yet.

use crate::import::input::Origin;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, TryRecvError};

/// A pipe is read this far ahead of the parser, in chunks of this size.
const CHUNKS: usize = 64;
const CHUNK_BYTES: usize = 64 << 10;

pub fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

/// A file that is open only during a read, so that thousands can be followed.
pub struct GrowingFile {
    path: PathBuf,
    identity: (u64, u64),
    offset: u64,
    is_ending: Arc<AtomicBool>,
    /// The file's size when the import was told to end. Reading stops there, since the writer may be
    /// faster than the parser.
    end: Option<u64>,
}

impl GrowingFile {
    pub fn new(path: PathBuf, metadata: &Metadata, is_ending: Arc<AtomicBool>) -> Self {
        Self { path, identity: identity(metadata), offset: 0, is_ending, end: None }
    }
}

impl Read for GrowingFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let file = match File::open(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(0),
            opened => opened?,
        };
        let metadata = file.metadata()?;
        if identity(&metadata) != self.identity || metadata.len() < self.offset {
            return Err(io::Error::other("it was written anew, as by another run"));
        }
        if self.is_ending.load(Ordering::Relaxed)
            && self.offset >= *self.end.get_or_insert(metadata.len())
        {
            return Ok(0);
        }
        match file.read_at(buffer, self.offset)? {
            0 => Err(ErrorKind::WouldBlock.into()),
            count => {
                self.offset += count as u64;
                Ok(count)
            }
        }
    }
}

/// Reads the chunks that another thread takes from a pipe, until that thread drops its sender.
pub struct Piped {
    chunks: Receiver<io::Result<Vec<u8>>>,
    current: io::Cursor<Vec<u8>>,
    is_ending: Arc<AtomicBool>,
    /// How many more chunks are read once the import has been told to end.
    last_chunks: usize,
}

impl Piped {
    /// Reads a pipe on a thread of its own, since even opening one may block.
    pub fn spawn(origin: Origin, is_ending: Arc<AtomicBool>) -> io::Result<Self> {
        let (sender, chunks) = mpsc::sync_channel(CHUNKS);
        let forward = move || {
            let result = origin.open().and_then(|mut stream| {
                let mut buffer = vec![0; CHUNK_BYTES];
                loop {
                    match stream.read(&mut buffer) {
                        Err(error) if error.kind() == ErrorKind::Interrupted => {}
                        Err(error) => return Err(error),
                        Ok(count)
                            if count > 0 && sender.send(Ok(buffer[..count].into())).is_ok() => {}
                        Ok(_) => return Ok(()),
                    }
                }
            });
            result.err().map(|error| sender.send(Err(error)));
        };
        std::thread::Builder::new().name("pipe".into()).spawn(forward)?;
        Ok(Self { chunks, current: io::Cursor::default(), is_ending, last_chunks: 2 * CHUNKS })
    }
}

impl Read for Piped {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64 {
            let is_ending = self.is_ending.load(Ordering::Relaxed);
            self.last_chunks = self.last_chunks.saturating_sub(is_ending.into());
            match self.chunks.try_recv() {
                Ok(chunk) if self.last_chunks > 0 => self.current = io::Cursor::new(chunk?),
                Err(TryRecvError::Empty) if !is_ending => return Err(ErrorKind::WouldBlock.into()),
                _ => return Ok(0),
            }
        }
        self.current.read(buffer)
    }
}
