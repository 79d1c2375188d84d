//! Opens the paths that the user named, and finds the one format that they are in.

use super::input::{Input, Origin};
use super::parser::FormatMatch;
use super::{Diagnostics, Format, otf2};
use anyhow::{Context, Result, bail};
use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// A job's own output may come before its trace. This much of a file is searched for a record.
pub const SEARCHED_BYTES: usize = 4 << 20;
/// The total size of all inputs' read buffers, and the size range of one buffer.
const BUFFER_BYTES: usize = 4 << 20;
const BUFFER_RANGE: (usize, usize) = (16 << 10, 128 << 10);

pub struct Sources {
    candidates: Vec<Candidate>,
    folders: Vec<PathBuf>,
    format: Option<Format>,
    /// When the inputs were opened, in nanoseconds since 1970.
    pub opened_at: u64,
    copies: Vec<NamedTempFile>,
}

struct Candidate {
    origin: Origin,
    name: String,
    /// True if the user named the file. A file that was only found in a folder need not be a trace.
    is_named: bool,
}

impl Sources {
    pub fn find(paths: &[PathBuf], format: Option<Format>) -> Result<Self> {
        let (mut candidates, mut folders, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        let mut add = |path: &Path, is_named: bool| -> Result<bool> {
            let name = path.display().to_string();
            let metadata = match path.metadata() {
                Ok(metadata) => metadata,
                // A folder may hold a link that leads nowhere.
                Err(_) if !is_named => return Ok(false),
                Err(error) => return Err(error).with_context(|| format!("cannot read {name}")),
            };
            if !metadata.is_dir()
                && (is_named || metadata.is_file())
                && seen.insert((metadata.dev(), metadata.ino()))
            {
                let origin = if metadata.is_file() {
                    Origin::File(path.into())
                } else {
                    Origin::Stream(path.into())
                };
                candidates.push(Candidate { origin, name, is_named });
            }
            Ok(metadata.is_dir())
        };
        for path in paths.iter().filter(|path| *path != Path::new("-")) {
            if add(path, true)? {
                folders.push(path.clone());
            }
        }
        for folder in &folders {
            for entry in walkdir::WalkDir::new(folder).min_depth(1).max_depth(1).sort_by_file_name()
            {
                add(
                    entry.with_context(|| format!("cannot read {}", folder.display()))?.path(),
                    false,
                )?;
            }
        }
        if paths.iter().any(|path| path == Path::new("-")) {
            candidates.push(Candidate {
                origin: Origin::StandardInput,
                name: "standard input".into(),
                is_named: true,
            });
        }
        Ok(Self {
            candidates,
            folders,
            format,
            opened_at: crate::buffer::clock::unix_ns(),
            copies: Vec::new(),
        })
    }

    /// Copies pipes to temporary files, so that they can be read twice.
    pub fn copy_streams_to_files(&mut self) -> Result<()> {
        for candidate in self
            .candidates
            .iter_mut()
            .filter(|candidate| !matches!(candidate.origin, Origin::File(_)))
        {
            let context = || {
                format!(
                    "--start needs a temporary copy of {}; set TMPDIR to a folder with room",
                    candidate.name
                )
            };
            let mut copy = NamedTempFile::new().with_context(context)?;
            std::io::copy(&mut candidate.origin.open()?, &mut copy).with_context(context)?;
            candidate.origin = Origin::File(copy.path().into());
            self.copies.push(copy);
        }
        Ok(())
    }

    pub fn open(&self, diagnostics: &mut Diagnostics) -> Result<(Format, Vec<Input>)> {
        let capacity =
            (BUFFER_BYTES / self.candidates.len().max(1)).clamp(BUFFER_RANGE.0, BUFFER_RANGE.1);
        let (mut inputs, mut passed_over, mut format) = (Vec::<Input>::new(), Vec::new(), None);
        for Candidate { origin, name, is_named } in &self.candidates {
            let opened = Input::open(origin, name.clone(), capacity).and_then(|mut input| {
                let found = self.recognise(&mut input, *is_named);
                input.error.take_if(|_| found.is_none()).map_or(Ok((input, found)), Err)
            });
            match opened {
                Ok((input, Some(found))) if *format.get_or_insert(found) == found => {
                    inputs.push(input)
                }
                Ok((_, Some(_))) => bail!(
                    "{} and {name} are in different formats; import each on its own",
                    inputs[0].name
                ),
                // A rank that was killed early leaves an empty file among the others.
                Ok((input, None))
                    if !is_named || (input.size == Some(0) && self.candidates.len() > 1) =>
                {
                    passed_over.push(name.clone())
                }
                Ok((input, None)) if input.size == Some(0) => {
                    bail!("{name} is empty: tracing was off, or its rank died before it wrote")
                }
                Ok((_, None)) if let Some(advice) = otf2::advice_for_part(name.as_ref()) => {
                    bail!(advice)
                }
                Ok((_, None)) => {
                    bail!("{name} is not a trace: {}", Format::all_expected(self.format))
                }
                Err(error) if *is_named => {
                    return Err(error).with_context(|| format!("cannot read {name}"));
                }
                Err(error) => diagnostics.notes.push(format!("cannot read {name}: {error}")),
            }
        }
        let Some(format) = format else {
            if let Some(advice) =
                passed_over.iter().find_map(|it| otf2::advice_for_part(it.as_ref()))
            {
                bail!(advice);
            }
            let places = self
                .folders
                .iter()
                .map(|folder| folder.display().to_string())
                .chain(passed_over.into_iter().take(3));
            bail!(
                "found no trace in {}: {}",
                Vec::from_iter(places).join(", "),
                Format::all_expected(self.format)
            );
        };
        // An archive's other files are read through its anchor file, and tracers put notes beside them.
        if format != Format::Otf2 {
            diagnostics.pass_over(&passed_over);
        }
        inputs.iter_mut().enumerate().for_each(|(number, input)| input.number = number);
        Ok((format, inputs))
    }

    /// Leaves the input at or just before its first record.
    fn recognise(&self, input: &mut Input, is_named: bool) -> Option<Format> {
        let enough = if is_named { FormatMatch::Weak } else { FormatMatch::Clear };
        let limit = if is_named && self.format.is_some() { usize::MAX } else { SEARCHED_BYTES };
        let mut searched = 0;
        while searched < limit && input.fill() {
            if let Some(format) = Format::find(input.ahead(), self.format, enough) {
                return Some(format);
            }
            searched += input.skip_ahead();
        }
        None
    }
}
