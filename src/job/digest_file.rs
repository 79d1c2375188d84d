//! The file with one node's digest: a header, the ranks' status, and the digest's parts.
//!
//! It is overwritten in place, because a rename would cost a shared file system three more metadata
//! operations. So each frame has a length and a checksum, by which a reader tells a torn one.

use crate::report::Outline;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;
use std::time::Duration;

const FORMAT: u32 = 1;
const TRIES: usize = 3;
const PAUSE: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub struct DigestFile {
    pub header: Header,
    /// A `Status` of the control service.
    pub status: Vec<u8>,
    /// The counters, and the samples. The second is empty in a merge of earlier launches.
    pub parts: [Vec<u8>; 2],
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Header {
    /// Those whose ranks it covers, oldest first.
    pub launches: Vec<u64>,
    pub is_leader: bool,
    pub stage: Stage,
    /// How often the node's set of stuck ranks has changed.
    pub stall_changes: u64,
    pub outline: Outline,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    Running,
    /// No rank runs, but the agent may serve another launch.
    Idle,
    Ended,
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum().to_le_bytes()
}

fn read_frame(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let (mut length, mut sum, mut bytes) = ([0; 4], [0; 4], Vec::new());
    input.read_exact(&mut length)?;
    input.read_exact(&mut sum)?;
    input.take(u32::from_le_bytes(length).into()).read_to_end(&mut bytes)?;
    if checksum(&bytes) == sum { Ok(bytes) } else { Err(io::ErrorKind::InvalidData.into()) }
}

/// Reads the header, and has `rest` read on. It tries again while the file is torn.
fn read<T>(path: &Path, rest: impl Fn(Header, &mut BufReader<File>) -> io::Result<T>) -> Option<T> {
    for _ in 0..TRIES {
        let mut input = BufReader::new(File::open(path).ok()?);
        if let Ok(bytes) = read_frame(&mut input) {
            let (format, bytes) = postcard::take_from_bytes::<u32>(&bytes).ok()?;
            let header = postcard::from_bytes(bytes).ok().filter(|_| format == FORMAT)?;
            if let Ok(found) = rest(header, &mut input) {
                return Some(found);
            }
        }
        std::thread::sleep(PAUSE);
    }
    None
}

impl Header {
    pub fn read(path: &Path) -> Option<Self> {
        read(path, |header, _| Ok(header))
    }
}

impl DigestFile {
    pub fn read(path: &Path) -> Option<Self> {
        read(path, |header, input| {
            Ok(Self {
                header,
                status: read_frame(input)?,
                parts: [read_frame(input)?, read_frame(input)?],
            })
        })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let header = postcard::to_stdvec(&(FORMAT, &self.header))
            .expect("bug: writing to memory cannot fail");
        let mut bytes = Vec::new();
        for frame in [&header, &self.status].into_iter().chain(&self.parts) {
            bytes.extend((frame.len() as u32).to_le_bytes());
            bytes.extend(checksum(frame));
            bytes.extend(frame);
        }
        bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_cut_or_half_overwritten_gives_whole_frames_or_nothing() {
        let (mut random, folder) = (fastrand::Rng::with_seed(18), tempfile::tempdir().unwrap());
        let file = |fill: u8, length| {
            let (launches, stage, outline) =
                (vec![fill.into()], Stage::Running, Outline::default());
            let header = Header { launches, is_leader: false, stage, stall_changes: 0, outline };
            DigestFile {
                header,
                status: vec![fill; length],
                parts: [vec![fill; 2 * length], vec![fill; 9]],
            }
        };
        let (old, new, path) =
            (file(1, 700).to_bytes(), file(2, 500).to_bytes(), folder.path().join("a"));
        for _ in 0..10 {
            let written = random.usize(100..new.len());
            let rest = if random.bool() { &old[written..] } else { &[] };
            std::fs::write(&path, [&new[..written], rest].concat()).unwrap();
            assert!(DigestFile::read(&path).is_none(), "{written}");
        }
        std::fs::write(&path, [&new, &old[new.len()..]].concat()).unwrap();
        assert_eq!(DigestFile::read(&path).unwrap().to_bytes(), new);
    }
}
