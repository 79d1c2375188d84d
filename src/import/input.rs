//! One file or stream, as bytes or lines: decompressed, without a byte-order mark, in bounded memory.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::rc::Rc;

/// Where an input's bytes come from.
#[derive(Clone)]
pub enum Origin {
    File(PathBuf),
    /// A pipe, which can be read only once.
    Stream(PathBuf),
    StandardInput,
}

pub struct Input {
    /// The input's index among the import's inputs.
    pub number: usize,
    pub name: String,
    /// The size on disk, if the input is a file.
    pub size: Option<u64>,
    pub position: Rc<Cell<u64>>,
    /// The file, if its bytes on disk are the ones that are read.
    pub plain_file: Option<PathBuf>,
    reader: Box<dyn Read>,
    buffer: Box<[u8]>,
    /// The part of `buffer` that has been filled and not consumed.
    start: usize,
    end: usize,
    is_exhausted: bool,
    /// The last line ended in CR, so an LF that comes next belongs to that line.
    is_after_cr: bool,
    /// Why reading stopped early.
    pub error: Option<io::Error>,
    /// Lines consumed, how many of them were no records, and the first of those.
    pub lines: u64,
    pub skipped: u64,
    pub first_skipped: u64,
    /// The input ends in the middle of a line. That line is left out, because a truncated number would
    /// still parse.
    pub is_cut: bool,
}

impl Origin {
    pub fn open(&self) -> io::Result<Box<dyn Read>> {
        Ok(match self {
            Self::File(path) => Box::new(ReopeningFile { path: path.clone(), offset: 0 }),
            Self::Stream(path) => Box::new(File::open(path)?),
            Self::StandardInput => Box::new(io::stdin()),
        })
    }
}

impl Input {
    /// `capacity` is also the longest line. Of a longer line only the end is seen.
    pub fn open(origin: &Origin, name: String, capacity: usize) -> io::Result<Self> {
        let size =
            if let Origin::File(path) = origin { Some(path.metadata()?.len()) } else { None };
        let position = Rc::new(Cell::new(0));
        let mut raw = CountingReader { inner: origin.open()?, position: position.clone() };
        let mut magic = Vec::new();
        raw.by_ref().take(2).read_to_end(&mut magic)?;
        let is_gzip = magic == [0x1f, 0x8b];
        let plain_file = if let (Origin::File(path), false) = (origin, is_gzip) {
            Some(path.clone())
        } else {
            None
        };
        let raw = io::Cursor::new(magic).chain(raw);
        let bytes: Box<dyn Read> =
            if is_gzip { Box::new(flate2::read::MultiGzDecoder::new(raw)) } else { Box::new(raw) };
        let text = encoding_rs_io::DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(bytes);
        Ok(Self { size, position, plain_file, ..Self::of(Box::new(text), name, capacity) })
    }

    pub fn of(reader: Box<dyn Read>, name: String, capacity: usize) -> Self {
        Self {
            number: 0,
            name,
            size: None,
            position: Rc::default(),
            plain_file: None,
            reader,
            buffer: vec![0; capacity].into(),
            start: 0,
            end: 0,
            is_exhausted: false,
            is_after_cr: false,
            error: None,
            lines: 0,
            skipped: 0,
            first_skipped: 0,
            is_cut: false,
        }
    }

    /// The bytes that have been read ahead.
    pub fn ahead(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    pub fn is_full(&self) -> bool {
        self.ahead().len() == self.buffer.len()
    }

    /// Nothing will come after what has been read ahead.
    pub fn is_exhausted(&self) -> bool {
        self.is_exhausted
    }

    /// Reads ahead as far as the buffer allows. False if that gave nothing new.
    pub fn fill(&mut self) -> bool {
        let mut grew = false;
        while !self.is_full() && self.read_more() {
            grew = true;
        }
        grew
    }

    fn read_more(&mut self) -> bool {
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        while !self.is_exhausted {
            match self.reader.read(&mut self.buffer[self.end..]) {
                Ok(0) => self.is_exhausted = true,
                Ok(count) => {
                    self.end += count;
                    return true;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                // An input that is followed has nothing more yet.
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) => (self.error, self.is_exhausted) = (Some(error), true),
            }
        }
        false
    }

    /// The next whole line without its line end, and its length with the line end. The line is not
    /// consumed.
    #[inline]
    pub fn peek_line(&mut self) -> Option<(&[u8], usize)> {
        let length = match self.line_length() {
            Some(length) => length,
            None => self.read_to_line_end()?,
        };
        Some((self.buffer[self.start..self.start + length].trim_ascii_end(), length + 1))
    }

    /// The length of the next line without its ending, if that has been read ahead.
    #[inline]
    fn line_length(&mut self) -> Option<usize> {
        if self.is_after_cr {
            self.start += usize::from(*self.ahead().first()? == b'\n');
            self.is_after_cr = false;
        }
        memchr::memchr2(b'\n', b'\r', self.ahead())
    }

    #[cold]
    fn read_to_line_end(&mut self) -> Option<usize> {
        loop {
            if self.is_full() {
                // A program's output may be any length, and a record may follow it on its line.
                self.start += self.buffer.len() / 2;
            }
            if !self.read_more() {
                if self.is_exhausted {
                    self.is_cut |= !self.ahead().trim_ascii().is_empty();
                    self.start = self.end;
                }
                return None;
            }
            if let Some(length) = self.line_length() {
                return Some(length);
            }
        }
    }

    /// Moves past the line that [`Input::peek_line`] gave.
    #[inline]
    pub fn consume_line(&mut self, length: usize, was_record: bool) {
        self.start += length;
        self.is_after_cr = self.buffer[self.start - 1] == b'\r';
        self.lines += 1;
        if !was_record {
            self.skipped += 1;
            if self.skipped == 1 {
                self.first_skipped = self.lines;
            }
        }
    }

    /// The next `length` bytes, if there are that many. They are not consumed.
    #[inline]
    pub fn peek_bytes(&mut self, length: usize) -> Option<&[u8]> {
        while self.ahead().len() < length.min(self.buffer.len()) && self.read_more() {}
        self.ahead().get(..length)
    }

    #[inline]
    pub fn consume_bytes(&mut self, length: usize) {
        self.start += length;
    }

    /// The whole input as a file, provided that nothing has been consumed. A compressed or piped input
    /// is copied.
    pub fn seekable(&mut self) -> io::Result<File> {
        if let Some(path) = &self.plain_file {
            return File::open(path);
        }
        let mut copy = tempfile::tempfile()?;
        while !self.ahead().is_empty() {
            copy.write_all(self.ahead())?;
            self.start = self.end;
            self.fill();
        }
        Ok(copy)
    }

    /// Skips the lines that have been read ahead, or half of one that fills the buffer.
    pub fn skip_ahead(&mut self) -> usize {
        let before = self.start;
        while let Some(length) = self.line_length() {
            let is_blank = self.ahead()[..length].trim_ascii().is_empty();
            self.consume_line(length + 1, is_blank);
        }
        if self.start == before {
            self.start += self.ahead().len().div_ceil(2);
        }
        self.start - before
    }
}

/// A file that is open only during a read, so that thousands can be merged.
struct ReopeningFile {
    path: PathBuf,
    offset: u64,
}

impl Read for ReopeningFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = File::open(&self.path)?.read_at(buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}

struct CountingReader {
    inner: Box<dyn Read>,
    position: Rc<Cell<u64>>,
}

impl Read for CountingReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner
            .read(buffer)
            .inspect(|&count| self.position.update(|before| before + count as u64))
    }
}
