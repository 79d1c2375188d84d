//! The output folder: `*.jsonl` files, plain or gzipped, with one OTLP/JSON request on each line.

use super::Request;
use super::wire::metrics::ResourceMetrics;
use super::wire::trace::ResourceSpans;
use super::wire::{self, InstrumentationScope, any_value};
use anyhow::{Context, Result, anyhow, bail};
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// No request of ours comes near this, and no receiver takes one that does.
pub(super) const LONGEST_LINE: u64 = 64 << 20;

/// The beginning and the end of the name of a file with stack samples. The run's id follows the beginning.
pub(super) const STACKS: [&str; 2] = ["stacks-", ".json.gz"];

const TORN: &str =
    "it is cut short, as when its writer is killed; the lines before it are complete";

/// A line of a file, not yet parsed.
pub(super) struct RawLine<'a> {
    path: &'a Path,
    number: u64,
    pub text: &'a [u8],
    has_end: bool,
}

impl RawLine<'_> {
    pub fn parse(&self) -> Result<Request> {
        let parsed = parse(self.text).map_err(|error| match self.has_end {
            true => error,
            false => anyhow!(TORN),
        });
        parsed.with_context(|| format!("line {} of {}", self.number, self.path.display()))
    }
}

/// Opens a file to append to. Someone else may have put a link in its place, in a shared folder.
pub(super) fn append_to(path: &Path) -> io::Result<File> {
    let no_links = rustix::fs::OFlags::NOFOLLOW.bits() as i32;
    File::options().create(true).read(true).append(true).custom_flags(no_links).open(path)
}

/// Like [`append_to`], in a folder that may not exist yet.
pub(super) fn create_and_append_to(path: &Path) -> io::Result<File> {
    let create =
        || path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| append_to(path));
    // Another writer may clear the folder away just as it is made.
    create().or_else(|_| create())
}

/// Replaces a file atomically, and gives the new one for appending.
pub(super) fn replace(path: &Path, content: &[u8]) -> io::Result<File> {
    let draft = path.with_added_extension("new");
    let mut file = create_and_append_to(&draft)?;
    let written = file.set_len(0).and_then(|()| file.write_all(content));
    let renamed = written.and_then(|()| std::fs::rename(&draft, path));
    renamed.inspect_err(|_| drop(std::fs::remove_file(&draft))).map(|()| file)
}

/// The words are the same for all files, so that the error is reported once.
pub(super) fn explain_write(folder: &Path, error: &io::Error) -> String {
    format!(
        "cannot write in {}: {error}; name a folder with room, that you may write to, in --out",
        folder.display()
    )
}

/// The files in a folder and below it that may hold this run's stack samples.
pub fn stacks_files(folder: &Path, run: &str) -> impl Iterator<Item = PathBuf> {
    let start = format!("{}{}", STACKS[0], file_name(run));
    let entries = walkdir::WalkDir::new(folder).follow_links(true).into_iter().flatten();
    let is_wanted = move |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.file_type().is_file() && name.starts_with(&start) && name.ends_with(STACKS[1])
    };
    entries.filter(is_wanted).map(walkdir::DirEntry::into_path)
}

/// Text made safe to be part of a file's name.
pub fn file_name(text: &str) -> String {
    let safe = |c: char| if c.is_alphanumeric() || "-_.".contains(c) { c } else { '_' };
    text.chars().take(100).map(safe).collect()
}

/// The request files in a folder and below it, by name.
pub fn files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in walkdir::WalkDir::new(folder).follow_links(true).sort_by_file_name() {
        // The walker's own message holds the path and the cause, and its source has the cause again.
        let entry = entry.map_err(|error| {
            let path = error.path().unwrap_or(folder).display();
            let cause = error.io_error().map_or(error.to_string(), ToString::to_string);
            anyhow::anyhow!(
                "cannot read {path}: {cause}; name a folder that `rankspan run` or `import` wrote"
            )
        })?;
        let name = entry.file_name().to_string_lossy();
        if entry.file_type().is_file() && (name.ends_with(".jsonl") || name.ends_with(".jsonl.gz"))
        {
            found.push(entry.into_path());
        }
    }
    if found.is_empty() {
        bail!(
            "{} holds no *.jsonl files; name a folder that `rankspan run` or `import` wrote",
            folder.display()
        );
    }
    Ok(found)
}

/// Gives each of a file's requests to `each`, or why its line is none.
pub fn read(path: &Path, mut each: impl FnMut(Result<Request>)) -> Result<()> {
    read_lines(path, |line| each(line.parse()))
}

pub(super) fn read_lines(path: &Path, mut each: impl FnMut(RawLine<'_>)) -> Result<()> {
    let context = || format!("cannot read {}", path.display());
    let file = File::open(path).with_context(context)?;
    let is_gzip = path.extension().is_some_and(|extension| extension == "gz");
    let bytes: Box<dyn Read> =
        if is_gzip { Box::new(flate2::read::MultiGzDecoder::new(file)) } else { Box::new(file) };
    let (mut reader, mut line) = (BufReader::new(bytes), Vec::new());
    for number in 1.. {
        line.clear();
        match reader.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line) {
            Ok(0) => break,
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                bail!("line {number} of {}: {TORN}", path.display())
            }
            read => read.with_context(context)?,
        };
        if line.len() as u64 == LONGEST_LINE {
            bail!(
                "line {number} of {} is longer than 64 MiB, so it cannot be an OTLP request",
                path.display()
            );
        }
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        if !text.is_empty() {
            each(RawLine { path, number, text, has_end: line.ends_with(b"\n") });
        }
    }
    Ok(())
}

pub(super) fn parse(text: &[u8]) -> Result<Request> {
    #[derive(serde::Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Line {
        resource_spans: Option<Vec<ResourceSpans>>,
        resource_metrics: Option<Vec<ResourceMetrics>>,
    }
    match serde_json::from_slice(text).context("it is cut short, or is not OTLP/JSON")? {
        Line { resource_spans: Some(resource_spans), .. } => {
            check_format(
                resource_spans
                    .iter()
                    .flat_map(|of| &of.scope_spans)
                    .filter_map(|of| of.scope.as_ref()),
            )?;
            Ok(Request::Traces(ExportTraceServiceRequest { resource_spans }))
        }
        Line { resource_metrics: Some(resource_metrics), .. } => {
            check_format(
                resource_metrics
                    .iter()
                    .flat_map(|of| &of.scope_metrics)
                    .filter_map(|of| of.scope.as_ref()),
            )?;
            Ok(Request::Metrics(ExportMetricsServiceRequest { resource_metrics }))
        }
        _ => bail!("it holds neither spans nor metrics"),
    }
}

fn check_format<'a>(scopes: impl Iterator<Item = &'a InstrumentationScope>) -> Result<()> {
    let stated = scopes
        .flat_map(|scope| &scope.attributes)
        .filter(|attribute| attribute.key == wire::FORMAT_KEY);
    for value in stated.filter_map(|attribute| attribute.value.as_ref()?.value.as_ref()) {
        if let any_value::Value::IntValue(format) = value
            && *format > wire::FORMAT
        {
            bail!(
                "it has format {format}, and this rankspan reads up to {}; install a newer one",
                wire::FORMAT
            );
        }
    }
    Ok(())
}
