//! The files of an archive, and what can be seen of their state without the library.
//!
//! `NAME.otf2` is the anchor file and `NAME.def` has the global definitions. The folder `NAME` has the
//! events and the local definitions of each location, in `NUMBER.evt` and `NUMBER.def`.

use super::records::ReadError;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// The last bytes of every whole file. The library does not notice that a file is cut short, and reads
/// on in whatever its buffer held before.
const END_MARK: [u8; 2] = [2, 1];

pub const COPY_ALL: &str =
    "an archive is NAME.otf2, NAME.def and the folder NAME, so copy all three";

pub struct ArchiveFile {
    pub path: PathBuf,
    pub bytes: u64,
    pub is_cut: bool,
}

impl ArchiveFile {
    pub fn inspect(path: PathBuf) -> Result<Self, String> {
        let inspect = || -> io::Result<_> {
            let (file, mut end) = (File::open(&path)?, [0; END_MARK.len()]);
            let bytes = file.metadata()?.len();
            file.read_at(&mut end, bytes.saturating_sub(END_MARK.len() as u64))?;
            Ok((bytes, end != END_MARK))
        };
        match inspect() {
            Ok((bytes, is_cut)) => Ok(Self { path, bytes, is_cut }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(format!("{} is missing; {COPY_ALL}", path.display()))
            }
            Err(error) => Err(format!("cannot read {}: {error}", path.display())),
        }
    }

    /// Definitions are of use only if all of them are there.
    pub fn inspect_whole(path: PathBuf) -> Result<Self, String> {
        let file = Self::inspect(path)?;
        if file.is_cut { Err(cut_short(&file.path)) } else { Ok(file) }
    }
}

/// An anchor file begins with the type of a record, a byte for the byte order, and the format's name.
pub fn is_anchor(bytes: &[u8]) -> bool {
    matches!(bytes, [3, _, b'O', b'T', b'F', b'2', 0, ..])
}

pub fn of_location(anchor: &Path, location: u64, extension: &str) -> PathBuf {
    anchor.with_extension("").join(format!("{location}.{extension}"))
}

pub fn cut_short(path: &Path) -> String {
    format!(
        "{} is cut short; copy it again, or see that the run has room on its disk",
        path.display()
    )
}

pub fn damaged(path: &Path, reason: &str) -> String {
    format!("{} is damaged ({reason}); copy it again, or record the run again", path.display())
}

pub fn unreadable(path: &Path, error: &ReadError) -> String {
    match error {
        ReadError::Damage(reason) => damaged(path, reason),
        ReadError::System(reason) => format!("cannot read {}: {reason}", path.display()),
        ReadError::TooManyOpenFiles => format!(
            "cannot open {}, because each thread of the archive needs an open file; import it where `ulimit -Hn` is higher",
            path.display()
        ),
    }
}

/// What to tell a user who has named a part of an archive that is not its anchor file.
pub fn advice_for_part(path: &Path) -> Option<String> {
    let (folder, extension) = (path.parent()?, path.extension()?.to_str()?);
    let is_local = path.file_stem()?.to_str()?.parse::<u64>().is_ok();
    let anchor = match extension {
        "evt" | "def" if is_local => {
            std::path::absolute(folder.join(".")).ok()?.with_added_extension("otf2")
        }
        "def" if path.with_extension("").is_dir() => path.with_extension("otf2"),
        _ => return None,
    };
    let (path, name) = (path.display(), anchor.display());
    let mut start = [0; 8];
    let read = File::open(&anchor).and_then(|file| file.read_at(&mut start, 0));
    Some(match read {
        Ok(_) if is_anchor(&start) => {
            format!("{path} is a part of an OTF2 archive; import its anchor file, {name}")
        }
        Ok(1..) => damaged(&anchor, "it does not begin as an OTF2 anchor file does"),
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            format!("cannot read {name}: {error}")
        }
        _ => format!(
            "{path} is a part of an OTF2 archive, whose anchor file {name} is missing or empty; \
             a tracer writes it when the program ends normally, so record a run that does"
        ),
    })
}
