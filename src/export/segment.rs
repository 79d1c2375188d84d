//! The files of the output folder. A segment is a series of gzip members, each of which holds one
//! line, so a writer that is killed damages at most its last request.
//!
//! Segments are named `SIGNAL-WRITER.NUMBER.jsonl.gz`, with `.spool` after the number while they
//! hold requests that wait for an endpoint. Their names sort in the order of their contents.

use super::receipts::Receipts;
use super::{Signal, folder};
use flate2::{Compression, bufread::GzDecoder, write::GzEncoder};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

/// Level 1 leaves more than 60 bytes a span, and higher levels cost more time than they save space.
const LEVEL: u32 = 2;
const EXTENSION: &str = ".jsonl.gz";
const SPOOL_MARK: &str = ".spool";
const NUMBER_DIGITS: usize = 8;

/// Names the files of one signal of one writer.
#[derive(Clone)]
pub struct FileNames {
    pub folder: PathBuf,
    stem: String,
}

pub struct Segment {
    pub number: u64,
    pub path: PathBuf,
    pub receipts: Receipts,
    pub bytes: u64,
    pub items: u64,
    /// The latest time in the segment, in nanoseconds since 1970.
    pub latest: u64,
    /// How many segments thinning has merged into this one.
    pub merged: u64,
    /// `None` once the segment takes no more requests.
    file: Option<File>,
}

/// A line of JSON as a gzip member.
pub fn compress(json: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(LEVEL));
    encoder.write_all(json)?;
    encoder.write_all(b"\n")?;
    encoder.finish()
}

/// The line in the next gzip member, without its line end.
fn decompress(source: impl BufRead) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    GzDecoder::new(source).take(folder::LONGEST_LINE).read_to_end(&mut line)?;
    line.pop_if(|last| *last == b'\n');
    Ok(line)
}

/// Splits a segment's file name into its writer's stem and its number, and says whether it is a spool's.
fn parse_name(name: &str) -> Option<(&str, u64, bool)> {
    let name = name.strip_suffix(EXTENSION)?;
    let (stem, digits) = name.strip_suffix(SPOOL_MARK).unwrap_or(name).rsplit_once('.')?;
    let number = digits.parse().ok().filter(|_| digits.len() == NUMBER_DIGITS)?;
    Some((stem, number, name.ends_with(SPOOL_MARK)))
}

impl FileNames {
    /// `writer` tells these files from those of other runs and nodes in the same folder.
    pub fn new(folder: &Path, signal: Signal, writer: &str) -> Self {
        let stem = format!("{}-{}", signal.name(), folder::file_name(writer));
        Self { folder: folder.into(), stem }
    }

    /// The names of the writer of a file of requests. In format 1 a writer has only one such file.
    pub fn of_file(path: &Path) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let plain = name.trim_end_matches(".gz").trim_end_matches(".jsonl");
        let name = format!("{plain}{EXTENSION}");
        let stem = parse_name(&name).map_or(plain, |(stem, ..)| stem).into();
        Self { folder: path.parent().unwrap_or(path).into(), stem }
    }

    pub fn with_suffix(&self, suffix: &str) -> PathBuf {
        self.folder.join(format!("{}.{suffix}", self.stem))
    }

    pub fn segment(&self, number: u64, is_spool: bool) -> PathBuf {
        let mark = if is_spool { SPOOL_MARK } else { "" };
        self.with_suffix(&format!("{number:0NUMBER_DIGITS$}{mark}{EXTENSION}"))
    }

    /// The numbers of the segments in the folder, in ascending order, and whether each is a spool's.
    pub fn existing(&self) -> Vec<(u64, bool)> {
        let entries = self.folder.read_dir().into_iter().flatten().flatten();
        let mut found = Vec::from_iter(entries.filter_map(|entry| {
            let name = entry.file_name();
            let (stem, number, is_spool) = parse_name(name.to_str()?)?;
            (stem == self.stem).then_some((number, is_spool))
        }));
        found.sort_unstable();
        found
    }
}

impl Segment {
    fn empty(path: PathBuf, number: u64, file: Option<File>) -> Self {
        let receipts = Receipts::beside(&path);
        Self { number, path, receipts, bytes: 0, items: 0, latest: 0, merged: 1, file }
    }

    pub fn create(path: PathBuf, number: u64) -> io::Result<Self> {
        let file = folder::create_and_append_to(&path)?;
        file.set_len(0)?;
        Ok(Self::empty(path, number, Some(file)))
    }

    /// A segment that an earlier agent of this run has written. Its items are not counted.
    pub fn existing(path: PathBuf, number: u64) -> io::Result<Self> {
        Ok(Self { bytes: path.metadata()?.len(), ..Self::empty(path, number, None) })
    }

    /// Gives each line with its offset, and cuts off a torn last member. True if there was one.
    pub fn recover(&mut self, mut each: impl FnMut(u64, &[u8])) -> io::Result<bool> {
        let mut reader = BufReader::new(folder::append_to(&self.path)?);
        let mut offset = 0;
        while offset < self.bytes {
            match decompress(&mut reader) {
                Ok(line) => each(offset, &line),
                Err(error) if error.raw_os_error().is_some() => return Err(error),
                Err(_) => {
                    self.bytes = offset;
                    return reader.get_ref().set_len(offset).map(|()| true);
                }
            }
            offset = reader.stream_position()?;
        }
        Ok(false)
    }

    pub fn has_room(&self, most_bytes: u64) -> bool {
        self.file.is_some() && self.bytes < most_bytes
    }

    /// Appends the whole member or nothing, and gives its offset.
    pub fn append(&mut self, member: &[u8], items: u64, latest: u64) -> io::Result<u64> {
        let (file, offset) = (self.file.as_mut().ok_or(io::ErrorKind::NotFound)?, self.bytes);
        file.write_all(member).inspect_err(|_| drop(file.set_len(offset)))?;
        self.bytes += member.len() as u64;
        self.items += items;
        self.latest = self.latest.max(latest);
        Ok(offset)
    }

    pub fn read_line(&self, offset: u64) -> io::Result<Vec<u8>> {
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(offset))?;
        decompress(BufReader::new(file))
    }

    pub fn close(&mut self) {
        self.file = None;
        self.receipts.close();
    }

    /// Moves the file, and not its receipts.
    pub fn rename(&mut self, path: PathBuf) -> io::Result<()> {
        self.close();
        fs::rename(&self.path, &path)?;
        (self.receipts, self.path) = (Receipts::beside(&path), path);
        Ok(())
    }

    pub fn remove(mut self) {
        self.close();
        let _ = fs::remove_file(&self.path);
        self.receipts.remove();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_cut_anywhere_keeps_its_whole_members() {
        let folder = tempfile::tempdir().unwrap();
        let path = FileNames::new(folder.path(), Signal::Traces, "a").segment(1, false);
        let [first, second] = [b"first", b"other"].map(|line| compress(line).unwrap());
        for length in 1..second.len() {
            fs::write(&path, [&first, &second[..length]].concat()).unwrap();
            let (mut segment, mut lines) = (Segment::existing(path.clone(), 1).unwrap(), vec![]);
            assert!(segment.recover(|_, line| lines.push(line.to_vec())).unwrap());
            assert_eq!((lines, fs::read(&path).unwrap()), (vec![b"first".to_vec()], first.clone()));
        }
    }
}
