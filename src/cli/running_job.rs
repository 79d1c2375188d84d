//! Finds the job that `ctl` and `top` are about.

use super::WrongUsage;
use crate::control::client::Client;
use crate::launch;
use anyhow::{Result, bail};

#[derive(clap::Args)]
pub struct Job {
    /// The id of the job, or of one of its runs [default: your only job on this node]
    #[arg(long, value_name = "ID", global = true)]
    job: Option<String>,
}

impl Job {
    /// Connects to each of the job's runs on this node.
    pub fn runs(&self) -> Result<Vec<Client>> {
        // A run that was killed leaves a folder where nobody answers.
        let all = Vec::from_iter(
            launch::own_folders().iter().filter_map(|(folder, _)| Client::connect(folder).ok()),
        );
        let names = list(&all);
        let is_meant = |run: &Client| {
            self.job.as_ref().is_none_or(|id| [&run.settings.job, &run.settings.run].contains(&id))
        };
        let runs = Vec::from_iter(all.into_iter().filter(is_meant));
        match (&runs[..], &self.job) {
            ([], Some(id)) if !names.is_empty() => {
                bail!("job {id} does not run on this node, which has {names}")
            }
            ([], _) => bail!(
                "no job of yours runs under rankspan on this node; \
                 try one of its nodes, for example with `srun --overlap --jobid JOB -N1 rankspan …`"
            ),
            ([first, ..], _) if runs.iter().any(|run| run.settings.job != first.settings.job) => {
                Err(ambiguous(&runs))
            }
            _ => Ok(runs),
        }
    }

    pub fn only_run(&self) -> Result<Client> {
        <[Client; 1]>::try_from(self.runs()?).map(|[run]| run).map_err(|runs| ambiguous(&runs))
    }
}

fn ambiguous(runs: &[Client]) -> anyhow::Error {
    WrongUsage(format!("this node has {}; name one with --job", list(runs))).into()
}

fn list(runs: &[Client]) -> String {
    let name = |run: &Client| match &run.settings {
        settings if settings.job == settings.run => format!("job {}", settings.job),
        settings => format!("job {} (run {})", settings.job, settings.run),
    };
    Vec::from_iter(runs.iter().map(name)).join(" and ")
}
