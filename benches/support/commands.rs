//! Starts the programs that are measured, and asks the kernel what an agent has used.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

pub const RANKSPAN: &str = env!("CARGO_BIN_EXE_rankspan");

pub fn program(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/programs").join(name)
}

/// `line` is split at spaces, and the word `rankspan` is the one that was just built.
pub fn command(folder: &Path, line: &str) -> Command {
    let mut words = line.split(' ').map(|word| if word == "rankspan" { RANKSPAN } else { word });
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words).current_dir(folder).env("OMPI_MCA_btl", "self,vader");
    command.env("OMPI_ALLOW_RUN_AS_ROOT", "1").env("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1");
    command.env("XDG_STATE_HOME", folder).env("UCX_TLS", "self,sm");
    command.env("GMX_MAXBACKUP", "-1").env("OPENBLAS_NUM_THREADS", "1");
    command
}

/// Runs a command that must succeed, and returns its standard output.
pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

/// Builds `NAME.c` against the C API, as `NAME` in the folder.
pub fn build_with_api(folder: &Path, name: &str) {
    let flags = output(&mut command(folder, "rankspan libs"));
    let mut compile = command(folder, &format!("cc -O2 -o {name}"));
    output(compile.arg(program(&format!("{name}.c"))).args(flags.split_whitespace()));
}

pub struct Agent(pub u32);

impl Agent {
    /// The agent whose working folder this is.
    pub fn of(folder: &Path) -> Option<Self> {
        let is_it = |path: &Path| {
            std::fs::read_link(path.join("cwd")).is_ok_and(|cwd| cwd == folder)
                && std::fs::read_to_string(path.join("cmdline"))
                    .is_ok_and(|line| line.contains("\0agent\0"))
        };
        let found =
            std::fs::read_dir("/proc").ok()?.flatten().find(|entry| is_it(&entry.path()))?;
        found.file_name().to_str()?.parse().ok().map(Self)
    }

    pub fn cpu_seconds(&self) -> Result<f64> {
        self.cpu_seconds_of("")
    }

    /// Of the threads whose names begin like this.
    pub fn cpu_seconds_of(&self, name: &str) -> Result<f64> {
        let of_thread = |task: std::io::Result<std::fs::DirEntry>| -> Result<f64> {
            let task = task?.path();
            let counts = std::fs::read_to_string(task.join("comm"))?.starts_with(name);
            let figures = std::fs::read_to_string(task.join("schedstat"))?;
            Ok(figures.split(' ').next().unwrap_or_default().parse::<f64>()?
                * 1e-9
                * f64::from(counts))
        };
        std::fs::read_dir(format!("/proc/{}/task", self.0))?.map(of_thread).sum()
    }

    /// A size from the agent's `/proc` status, such as `VmHWM`.
    pub fn mib(&self, key: &str) -> Option<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0)).ok()?;
        let kib =
            status.lines().find_map(|line| line.strip_prefix(key)?.split_whitespace().nth(1))?;
        Some(kib.parse::<f64>().ok()? / 1024.0)
    }
}
