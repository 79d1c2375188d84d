//! What an agent is started with. Its options are variables, which keeps them out of the process list.

use super::run_dir::NodeRunDir;
use crate::model::CARRIER;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::Command;

const FILE: &str = "config";
const FORMAT: u32 = 1;
/// The beginnings of the names of rankspan's variables, and of the standard ones that it reads.
const OPTIONS: [&str; 4] = ["RANKSPAN_", "OTEL_", "TRACEPARENT", "TRACESTATE"];
const ALLOCATION: [&str; 2] = ["SLURM_JOB_", "SLURM_CLUSTER_NAME"];

#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct AgentConfig {
    format: u32,
    /// Relative paths in the options start here.
    pub folder: PathBuf,
    variables: BTreeMap<String, OsString>,
}

pub fn is_option(name: &str) -> bool {
    OPTIONS.iter().any(|beginning| name.starts_with(beginning))
}

fn inherited() -> impl Iterator<Item = (String, OsString)> {
    let is_ours = |name: &String| {
        is_option(name.trim_start_matches(CARRIER))
            || ALLOCATION.iter().any(|of| name.starts_with(of))
    };
    std::env::vars_os()
        .filter_map(move |(name, value)| Some((name.into_string().ok().filter(is_ours)?, value)))
}

fn is_secret(name: &str) -> bool {
    name.ends_with("_HEADERS")
}

impl AgentConfig {
    /// This process's own variables and working folder, with `options` on top.
    pub fn new(options: &[(String, OsString)]) -> Self {
        let variables = inherited().chain(options.iter().cloned()).collect();
        Self { format: FORMAT, folder: std::env::current_dir().unwrap_or_default(), variables }
    }

    pub fn apply_to(&self, agent: &mut Command) {
        for (name, _) in inherited() {
            agent.env_remove(name);
        }
        agent.envs(&self.variables);
        if self.folder.is_dir() {
            agent.current_dir(&self.folder);
        }
    }

    /// Saves the configuration without the header variables, which hold secrets. The file outlasts a
    /// killed job.
    pub fn save(mut self, run_dir: &NodeRunDir) -> io::Result<()> {
        self.variables.retain(|name, _| !is_secret(name));
        let mut file = run_dir.open(FILE)?;
        file.set_len(0)?;
        file.write_all(&serde_json::to_vec(&self)?)
    }

    /// Loads a dead run's configuration. It gets this run's headers only if it names the same
    /// endpoints.
    pub fn saved_in(&self, run_dir: &NodeRunDir) -> Option<Self> {
        let mut saved: Self = serde_json::from_str(&run_dir.read(FILE)).ok()?;
        if saved.endpoints().eq(self.endpoints()) {
            let secrets = self.variables.iter().filter(|(name, _)| is_secret(name));
            saved.variables.extend(secrets.map(|(name, value)| (name.clone(), value.clone())));
        }
        // A relative path in the saved variable may mean another folder by now.
        saved.variables.insert("RANKSPAN_SHM".into(), super::run_dir::shared_memory().into());
        // A dead run's ranks must not be reported as stuck.
        saved.variables.insert("RANKSPAN_STUCK_AFTER".into(), "off".into());
        (saved.format == FORMAT).then_some(saved)
    }

    fn endpoints(&self) -> impl Iterator<Item = (&String, &OsString)> {
        self.variables.iter().filter(|(name, _)| name.ends_with("_ENDPOINT"))
    }
}
