//! OTF2 archives, as Score-P and EZTrace write them. The only input is the anchor file.
//!
//! A *location* is OTF2's term for a thread or another source of events, and each has a file of its own.

mod archive;
mod call;
mod definitions;
mod files;
mod library;
mod location;
mod rank;
mod reader;
mod receives;
mod records;
mod region;

pub use files::advice_for_part;
pub use reader::serve;

use super::Diagnostics;
use super::input::Input;
use super::parser::{self, FormatMatch, ReadPosition};
use anyhow::{Context, Result, ensure};
use archive::ArchiveImport;

pub const EXPECTED: &str = "the .otf2 file of an OTF2 archive";

pub fn detect(bytes: &[u8]) -> FormatMatch {
    if files::is_anchor(bytes) { FormatMatch::Clear } else { FormatMatch::None }
}

pub struct Parser {
    now: u64,
    archive: Option<ArchiveImport>,
}

impl Parser {
    pub fn new(now: u64) -> Self {
        Self { now, archive: None }
    }

    fn open(&self, input: &mut Input) -> Result<ArchiveImport> {
        let anchor = input.plain_file.as_ref().filter(|it| it.extension() == Some("otf2".as_ref()));
        let anchor = anchor.with_context(|| {
            format!(
                "{} is the anchor file of an OTF2 archive, which cannot be piped, compressed or renamed; {}",
                input.name,
                files::COPY_ALL
            )
        })?;
        let archive = ArchiveImport::open(anchor, self.now)?;
        input.size = Some(archive.bytes());
        Ok(archive)
    }
}

impl parser::Parser for Parser {
    fn parse_next(&mut self, input: &mut Input) -> Result<Option<ReadPosition>> {
        ensure!(
            input.number == 0,
            "{} is a second OTF2 archive; import each on its own",
            input.name
        );
        let Some(archive) = &mut self.archive else {
            self.archive = Some(self.open(input)?);
            // A second archive gets its turn now, and is refused before anything is imported.
            return Ok(Some(ReadPosition { steps: 0, ns: 1 }));
        };
        Ok(archive.read_round().map(|share| {
            input.position.set((share * input.size.unwrap_or(0) as f64) as u64);
            ReadPosition::default()
        }))
    }

    fn finish(&mut self, diagnostics: &mut Diagnostics) {
        self.archive.take().into_iter().for_each(|archive| archive.finish(diagnostics));
    }
}
