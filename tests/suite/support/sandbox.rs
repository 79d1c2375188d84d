//! A folder of a test's own, and commands that run in it with none of the user's settings.

use super::Telemetry;
use super::watchdog::{COMMAND_LIMIT, ProcessTag, Watchdog};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;
use tempfile::TempDir;

/// Ends a test that waits for a process by other means than the helpers'.
const TEST_LIMIT: Duration = COMMAND_LIMIT.saturating_mul(3);

/// When it is dropped, all processes that came from its commands are killed.
pub struct Sandbox {
    folder: TempDir,
    /// Stands for the user's state folder.
    pub state: TempDir,
    outputs: AtomicU32,
    pub(super) tag: ProcessTag,
    watchdog: Option<Watchdog>,
}

pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The four ranks' files of the GASNet example.
pub fn example_traces() -> Vec<PathBuf> {
    (0..4).map(|rank| repository().join(format!("examples/gasnet/trace.{rank}"))).collect()
}

/// A Rust program that `cargo test` has built as an example.
pub fn example_program(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_BIN_EXE_rankspan")).with_file_name("examples").join(name);
    assert!(path.exists(), "{} is missing; run `cargo build --examples`", path.display());
    path
}

impl Sandbox {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        std::fs::create_dir(folder.path().join("shm")).unwrap();
        let tag = ProcessTag::new();
        let watchdog = Some(Watchdog::start(&tag, TEST_LIMIT));
        Self { folder, state: TempDir::new().unwrap(), outputs: AtomicU32::new(0), tag, watchdog }
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        let kept = ["PATH", "HOME", "USER"]
            .into_iter()
            .filter_map(|name| Some((name, std::env::var_os(name)?)));
        command.current_dir(self.folder.path()).stdin(Stdio::null()).env_clear().envs(kept);
        command.env("TZ", "UTC").env("RANKSPAN_SHM", self.path("shm"));
        command.env("XDG_DATA_HOME", env!("CARGO_TARGET_TMPDIR"));
        command.env("XDG_STATE_HOME", self.state.path());
        self.tag.apply(&mut command);
        command
    }

    /// Waits for the end of a process that one of its commands has started.
    #[track_caller]
    pub fn wait(&self, child: Child) -> Finished {
        Finished::within(&self.tag, COMMAND_LIMIT, || child.wait_with_output().unwrap())
    }

    /// `words` is split at spaces.
    pub fn rankspan(&self, words: &str) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_rankspan"));
        command.args(words.split_whitespace());
        command
    }

    /// Runs `rankspan WORDS --out FOLDER`, as `complete` goes on, and reads the folder. It must succeed.
    pub fn export(
        &self,
        words: &str,
        complete: impl FnOnce(&mut Command) -> &mut Command,
    ) -> (Telemetry, Finished) {
        let (telemetry, finished) = self.try_export(words, complete);
        (telemetry, finished.expect_code(0))
    }

    pub fn try_export(
        &self,
        words: &str,
        complete: impl FnOnce(&mut Command) -> &mut Command,
    ) -> (Telemetry, Finished) {
        let out = format!("out{}", self.outputs.fetch_add(1, Ordering::Relaxed));
        let finished = Finished::of(complete(self.rankspan(words).args(["--out", &out])));
        (Telemetry::of_folder(&self.path(out)), finished)
    }

    pub fn import(&self, options: &str, paths: &[PathBuf]) -> (Telemetry, Finished) {
        self.export(&format!("import {options}"), |command| command.args(paths))
    }

    pub fn assert_no_shared_memory_is_left(&self) {
        let left: Vec<_> = self.path("shm").read_dir().unwrap().collect();
        assert!(left.is_empty(), "{left:?}");
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.tag.kill_all();
        self.watchdog.take().unwrap().stop(|| "not captured".into());
    }
}

impl Finished {
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        Self::within(&ProcessTag::of(command), COMMAND_LIMIT, || {
            command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"))
        })
    }

    /// Fails with the output so far if `wait` takes longer than `limit`.
    #[track_caller]
    pub(super) fn within(tag: &ProcessTag, limit: Duration, wait: impl FnOnce() -> Output) -> Self {
        let watchdog = Watchdog::start(tag, limit);
        let finished = Self::from(wait());
        watchdog.stop(|| format!("{}{}", finished.stdout, finished.stderr));
        finished
    }

    #[track_caller]
    pub fn expect_code(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(&self, words: &str) -> &Self {
        assert!(self.stderr.contains(words), "expected `{words}` in:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn says_once(&self, words: &str) -> &Self {
        assert_eq!(self.stderr.matches(words).count(), 1, "`{words}` in:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn does_not_say(&self, words: &str) -> &Self {
        assert!(!self.stderr.contains(words), "did not expect `{words}` in:\n{}", self.stderr);
        self
    }
}

impl From<Output> for Finished {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status, stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}
