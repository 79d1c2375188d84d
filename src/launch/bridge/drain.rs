//! Empties the pipes and files that a runtime writes, and never waits for anyone: a full pipe would
//! stall the job. What the parser has no room for is dropped here, in whole lines.

use crate::import::is_provisional;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FallocateFlags, Mode, OFlags, fallocate};
use rustix::process::{Pid, test_kill_process};
use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// How many bytes of each source may wait for the parser. Essential lines get as much again.
const MAX_QUEUED_BYTES: usize = 8 << 20;
/// The largest pipe that Linux gives by default. It holds 30 ms of the densest trace.
const PIPE_BYTES: usize = 1 << 20;
/// A file keeps this much of what has been read, because the parser dates a file by its last lines.
const KEPT_BYTES: u64 = 1 << 20;
const SCAN_INTERVAL: Duration = Duration::from_millis(50);

/// Lines on their way to the parser. Reading says `WouldBlock` until more come or it is closed.
#[derive(Clone, Default)]
pub struct Queue(Arc<Mutex<(VecDeque<u8>, bool)>>);

/// A source that has begun to deliver, and its file if it is no pipe.
pub struct NewSource {
    pub name: String,
    pub queue: Queue,
    pub file: Option<PathBuf>,
}

pub struct Drain {
    folder: PathBuf,
    /// Tells a later run that the folder is in use.
    _lock: File,
    sources: BTreeMap<PathBuf, Source>,
    scanned: Instant,
    buffer: Box<[u8]>,
    pub dropped_lines: u64,
}

struct Source {
    file: File,
    is_pipe: bool,
    /// Whether a pipe has a writer. For a file, the writer's process id is in its name.
    has_writer: bool,
    read: u64,
    freed: u64,
    /// What has been read of a line whose end is to come.
    tail: Vec<u8>,
    queue: Option<Queue>,
}

impl Queue {
    /// Gives the number of lines that there was no room for.
    fn push(&self, lines: &[u8]) -> u64 {
        let queued = self.lock().0.len();
        if queued < MAX_QUEUED_BYTES {
            self.lock().0.extend(lines);
            return 0;
        }
        let (kept, dropped): (Vec<_>, Vec<_>) = lines
            .split_inclusive(|&byte| byte == b'\n')
            .partition(|line| queued < 2 * MAX_QUEUED_BYTES && is_essential(line));
        self.lock().0.extend(kept.concat());
        dropped.len() as u64
    }

    fn lock(&self) -> MutexGuard<'_, (VecDeque<u8>, bool)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The lines that end steps, and GASNet's statistics. With those, steps and counts stay right.
fn is_essential(line: &[u8]) -> bool {
    let after_rank = line.iter().find(|byte| !byte.is_ascii_digit());
    let marks: [&[u8]; 3] = [b" (B) ", b"ing internal_", b"ing MPID_STATE_MPI_"];
    after_rank == Some(&b'>') || marks.iter().any(|mark| memchr::memmem::find(line, mark).is_some())
}

impl Read for Queue {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut *self.lock() {
            (bytes, false) if bytes.is_empty() => Err(ErrorKind::WouldBlock.into()),
            (bytes, _) => bytes.read(buffer),
        }
    }
}

impl Drain {
    /// From now on every pipe in the folder has a reader, so a writer neither waits to open it nor
    /// gets SIGPIPE.
    pub fn open(folder: PathBuf) -> io::Result<Self> {
        let (sources, buffer) = (BTreeMap::new(), vec![0; PIPE_BYTES].into());
        let lock = File::open(&folder)?;
        lock.lock_shared()?;
        let mut drain = Self {
            folder,
            _lock: lock,
            sources,
            scanned: Instant::now(),
            buffer,
            dropped_lines: 0,
        };
        drain.scan().map(|()| drain)
    }

    pub fn scan(&mut self) -> io::Result<()> {
        self.scanned = Instant::now();
        for entry in self.folder.read_dir()? {
            let (path, kind) = entry.and_then(|entry| Ok((entry.path(), entry.file_type()?)))?;
            if self.sources.contains_key(&path) || is_provisional(&path) {
                continue;
            }
            // Freeing a part of a file needs the right to write it.
            let access = if kind.is_fifo() { OFlags::RDONLY } else { OFlags::RDWR };
            let file = rustix::fs::open(
                &path,
                access | OFlags::NONBLOCK | OFlags::CLOEXEC,
                Mode::empty(),
            )?;
            let (file, is_pipe, tail) = (file.into(), kind.is_fifo(), Vec::new());
            self.sources.insert(
                path,
                Source { file, is_pipe, has_writer: false, read: 0, freed: 0, tail, queue: None },
            );
        }
        Ok(())
    }

    /// Reads each source once, and gives the bytes read. Without `on_new_source` they are thrown away.
    pub fn round(&mut self, on_new_source: Option<&dyn Fn(NewSource)>) -> usize {
        if self.scanned.elapsed() > SCAN_INTERVAL {
            // The next scan tries again.
            let _ = self.scan();
        }
        let mut total = 0;
        for (path, source) in &mut self.sources {
            let count = source.read(&mut self.buffer);
            total += count;
            let Some(on_new_source) = on_new_source.filter(|_| count > 0) else { continue };
            let queue = source.queue.get_or_insert_with(|| {
                let (queue, file) = (Queue::default(), (!source.is_pipe).then(|| path.clone()));
                let name = path.file_name().unwrap_or_default().display().to_string();
                on_new_source(NewSource { name, queue: queue.clone(), file });
                queue
            });
            let bytes = &self.buffer[..count];
            let whole = match memchr::memrchr(b'\n', bytes) {
                Some(end) => end + 1,
                None if source.tail.len() > PIPE_BYTES => count,
                None => {
                    source.tail.extend(bytes);
                    continue;
                }
            };
            source.tail.extend(&bytes[..whole]);
            self.dropped_lines += queue.push(&source.tail);
            bytes[whole..].clone_into(&mut source.tail);
        }
        total
    }

    /// Waits for more input after a round that has read `bytes`.
    pub fn wait_for_input(&self, bytes: usize) {
        if bytes >= 32 << 10 {
            return;
        }
        // Waking for every line would cost the job a switch of processes each time.
        std::thread::sleep(Duration::from_millis(1));
        let open = self.sources.values().filter(|source| source.has_writer);
        let mut pipes: Vec<_> =
            open.map(|source| PollFd::new(&source.file, PollFlags::IN)).collect();
        let _ = poll(&mut pipes, Some(&Timespec { tv_sec: 0, tv_nsec: 20_000_000 }));
    }

    pub fn has_writers(&self) -> bool {
        let lives = |path: &PathBuf| {
            let pid = path.extension().and_then(|pid| Pid::from_raw(pid.to_str()?.parse().ok()?));
            path.to_string_lossy().contains("/mpich.")
                && pid.is_some_and(|pid| test_kill_process(pid).is_ok())
        };
        self.sources.iter().any(|(path, source)| source.has_writer || lives(path))
    }

    pub fn has_read(&self) -> bool {
        self.sources.values().any(|source| source.read > 0)
    }

    /// Tells the parser that nothing more comes.
    pub fn close_queues(&mut self) {
        for source in self.sources.values_mut() {
            if let Some(queue) = source.queue.take() {
                let (bytes, is_closed) = &mut *queue.lock();
                bytes.extend(&source.tail);
                *is_closed = true;
            }
        }
    }
}

impl Source {
    fn read(&mut self, buffer: &mut [u8]) -> usize {
        let result = self.file.read(buffer);
        let count = *result.as_ref().unwrap_or(&0);
        if self.is_pipe {
            self.has_writer = !matches!(result, Ok(0));
            if self.read == 0 && count > 0 {
                // If the user's quota of pipe memory is used up, the pipe keeps its size.
                let _ = rustix::pipe::fcntl_setpipe_size(&self.file, PIPE_BYTES);
            }
        }
        self.read += count as u64;
        if !self.is_pipe && self.read >= self.freed + 2 * KEPT_BYTES {
            self.freed = self.read - KEPT_BYTES;
            // The writer goes on at its own offset, in a file that is mostly a hole.
            let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            let _ = fallocate(&self.file, hole, 0, self.freed);
        }
        count
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_queue_takes_only_barriers_and_statistics_and_counts_the_rest() {
        let (mut queue, mut text) = (Queue::default(), Vec::new());
        let vital = "0 1.000002s> (B) BARRIER_WAIT: waittime = 1.000us\n12>  PUT: 7\n";
        assert_eq!(queue.push(&vec![b'\n'; MAX_QUEUED_BYTES]), 0);
        assert_eq!(queue.push(format!("0 1.000001s> (X) AMPOLL\n{vital}").as_bytes()), 1);
        assert_eq!(queue.read_to_end(&mut text).unwrap_err().kind(), ErrorKind::WouldBlock);
        assert_eq!(&text[MAX_QUEUED_BYTES..], vital.as_bytes());
    }
}
