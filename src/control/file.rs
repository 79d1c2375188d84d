//! `rankspan.toml`: read once for the options, and watched by each node's agent.

use super::Change;
use crate::model::settings::{Key, Sample, Settings};
use crate::model::{say, variable};
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

const VARIABLE: &str = "RANKSPAN_CONFIG";
const DEFAULT_NAME: &str = "rankspan.toml";
const MAX_FILE_BYTES: u64 = 1 << 20;
/// An edit counts once the file has stayed the same for this long. An editor may empty it first.
const DEBOUNCE: Duration = Duration::from_millis(100);

/// Each key's value, as it would be written on the command line.
pub type Values = BTreeMap<String, String>;

pub struct SettingsFile {
    pub path: String,
    is_named: bool,
    /// The names of all commands' options.
    keys: BTreeSet<String>,
}

pub struct FileWatcher {
    file: SettingsFile,
    /// The file's text when it was last read, or why it could not be read.
    text: Result<String, String>,
    last_good: Values,
    /// What a key goes back to when it is taken out.
    fallback: Settings,
}

impl SettingsFile {
    pub fn new(keys: BTreeSet<String>) -> Self {
        let named = variable(VARIABLE);
        Self { is_named: named.is_some(), path: named.unwrap_or(DEFAULT_NAME.into()), keys }
    }

    pub fn read(&self) -> Result<Values, String> {
        self.parse(&self.text_or_empty()?)
    }

    /// Reports what is wrong with the file, and returns the rest. A job that has started already cannot
    /// be refused.
    pub fn read_usable(&self) -> Values {
        match self.text_or_empty().and_then(|text| self.parse_known(&text)) {
            Ok((values, unknown)) => {
                unknown
                    .iter()
                    .for_each(|problem| say(format_args!("ignoring a setting: {problem}")));
                values
            }
            Err(problem) => {
                say(format_args!("ignoring the settings file: {problem}"));
                Values::new()
            }
        }
    }

    fn text_or_empty(&self) -> Result<String, String> {
        match self.text() {
            Err(error) if !self.is_named && error.kind() == io::ErrorKind::NotFound => {
                Ok(String::new())
            }
            read => read.map_err(|error| self.unreadable(&error)),
        }
    }

    fn unreadable(&self, error: &io::Error) -> String {
        format!("cannot read {}: {error}", self.path)
    }

    /// Reads the file. Opening it anew follows a rename and makes NFS ask the server. Opening its
    /// folder does the same for a file that was missing.
    fn text(&self) -> io::Result<String> {
        let folder = Path::new(&self.path).parent().filter(|folder| folder != &Path::new(""));
        let _ = std::fs::File::open(folder.unwrap_or(Path::new(".")));
        // The file can name a command to run, and the working folder may be a shared one.
        let trusted = [0, rustix::process::geteuid().as_raw()];
        if !self.is_named && !trusted.contains(&std::fs::symlink_metadata(&self.path)?.uid()) {
            return Err(io::Error::other(format!(
                "it belongs to another user; to trust it, name it in {VARIABLE}"
            )));
        }
        let (file, mut text) = (std::fs::File::open(&self.path)?, String::new());
        encoding_rs_io::DecodeReaderBytes::new(file.take(MAX_FILE_BYTES + 1))
            .read_to_string(&mut text)?;
        Ok(text)
    }

    fn parse(&self, text: &str) -> Result<Values, String> {
        let (values, unknown) = self.parse_known(text)?;
        unknown.map_or(Ok(values), Err)
    }

    /// The values of the known keys, and a message that names any others.
    fn parse_known(&self, text: &str) -> Result<(Values, Option<String>), String> {
        let path = &self.path;
        if text.len() as u64 > MAX_FILE_BYTES {
            return Err(format!("{path} is larger than 1 MiB, so it cannot be a settings file"));
        }
        let table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
            let before = text.bytes().take(error.span().map_or(0, |span| span.start));
            let line = 1 + before.filter(|&byte| byte == b'\n').count();
            format!(
                "line {line} of {path}: {}; write each setting like sample = \"all\"",
                error.message()
            )
        })?;
        let (mut values, mut unknown) = (Values::new(), Vec::new());
        for (key, value) in table {
            match key.replace('_', "-") {
                name if self.keys.contains(&name) => drop(values.insert(name, as_argument(value))),
                _ => unknown.push(format!("`{key}`")),
            }
        }
        let problem = (!unknown.is_empty()).then(|| {
            let keys = Vec::from_iter(self.keys.iter().map(String::as_str)).join(", ");
            format!("{path} has the unknown key {}; the keys are {keys}", unknown.join(" and "))
        });
        Ok((values, problem))
    }

    /// Starts to watch the file. Its present values are in `launched` already, unless a flag or a
    /// variable overrides them.
    pub(super) fn watch(self, launched: &Settings) -> FileWatcher {
        let text = self.text().map_err(|error| self.unreadable(&error));
        let last_good = text
            .as_ref()
            .ok()
            .and_then(|text| Some(self.parse_known(text).ok()?.0))
            .unwrap_or_default();
        let (default, mut fallback) =
            (Settings { sample: Sample::AUTO, ..Settings::default() }, launched.clone());
        for key in Key::live() {
            let mut own = launched.clone();
            if last_good
                .get(key.name)
                .is_some_and(|value| own.set(key, value).is_ok() && own == *launched)
            {
                let _ = fallback.set(key, &default.get(key));
            }
        }
        FileWatcher { file: self, text, last_good, fallback }
    }
}

/// A `[[rule]]` table becomes its conditions.
fn as_argument(value: toml::Value) -> String {
    match value {
        toml::Value::String(text) => text,
        toml::Value::Array(items) => {
            let separator = if items.iter().any(toml::Value::is_table) { "; " } else { "," };
            Vec::from_iter(items.into_iter().map(as_argument)).join(separator)
        }
        toml::Value::Table(table) => Vec::from_iter(
            table.into_iter().map(|(key, value)| format!("{key}={}", as_argument(value))),
        )
        .join(" "),
        other => other.to_string(),
    }
}

impl FileWatcher {
    /// The keys that have been edited since the last good version. A broken one is reported, once.
    pub fn next_change(&mut self) -> Option<Change> {
        let look = || match self.file.text() {
            // An editor may move the file away for a moment. While it is missing, the settings stay.
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            other => Some(other.map_err(|error| self.file.unreadable(&error))),
        };
        let text = look().filter(|text| *text != self.text)?;
        std::thread::sleep(DEBOUNCE);
        self.text = look().filter(|again| *again == text)?;
        let change = text.and_then(|text| self.change_from(&text));
        change.map_err(|error| say(format_args!("the settings stay as they were: {error}"))).ok()
    }

    fn change_from(&mut self, text: &str) -> Result<Change, String> {
        let (values, path) = (self.file.parse(text)?, &self.file.path);
        let is_edited = |name: &str| values.get(name) != self.last_good.get(name);
        let new_value = |key: &'static Key| {
            (key.name, values.get(key.name).cloned().unwrap_or(self.fallback.get(key)))
        };
        let edited = Vec::from_iter(Key::live().filter(|key| is_edited(key.name)).map(new_value));
        let change = Change::new(edited.iter().map(|(name, value)| (*name, value.as_str())), None);
        let change = change.map_err(|error| format!("in {path}, {error}"))?;
        for name in
            self.file.keys.iter().filter(|name| is_edited(name) && Key::of_live(name).is_err())
        {
            say(format_args!(
                "`{name}` in {path} cannot change while a job runs, so it applies only to the next job"
            ));
        }
        self.last_good = values;
        Ok(change)
    }
}
