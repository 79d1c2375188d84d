//! `rankspan ctl`

use super::{WrongUsage, exit_code, print, running_job::Job};
use crate::control::{Change, proto};
use crate::model::{printable, quantity, say, settings::Key};
use std::process::ExitCode;
use std::time::Duration;

/// Read or change the settings of a running job
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  rankspan ctl get\n  rankspan ctl set sample=all mask=p2p,sync --for 60s"
)]
pub struct Arguments {
    #[command(flatten)]
    job: Job,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print the settings in force on this node
    Get,
    /// Change settings on all of the job's nodes
    Set {
        #[arg(required = true, value_name = "KEY=VALUE", value_parser = pair)]
        #[arg(help = format!("The keys are {}", Key::live_names()))]
        values: Vec<(String, String)>,
        /// Undo the change after this long, such as 60s
        #[arg(long = "for", value_name = "DURATION", value_parser = positive_duration)]
        lasts: Option<Duration>,
    },
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it like sample=all")?;
    Ok((key.into(), value.into()))
}

fn positive_duration(text: &str) -> Result<Duration, String> {
    Some(quantity::duration(text)?)
        .filter(|time| !time.is_zero())
        .ok_or("it must be more than zero".into())
}

pub fn execute(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    if let Action::Set { values, .. } = &arguments.action {
        Change::new(values.iter().map(|(key, value)| (key.as_str(), value.as_str())), None)
            .map_err(WrongUsage)?;
    }
    let (runs, mut is_everywhere) = (arguments.job.runs()?, true);
    let has_several = runs.len() > 1;
    for mut run in runs {
        if let Action::Set { values, lasts } = &arguments.action {
            let response = run.set(values, *lasts)?;
            run.settings = response.settings.unwrap_or_default();
            if let Some(reason) = response.not_relayed {
                say(format_args!(
                    "the change does not reach other nodes: {reason}; edit rankspan.toml for those"
                ));
                is_everywhere = false;
            }
        }
        let heading = if has_several {
            format!("# run {}\n", printable(&run.settings.run))
        } else {
            String::new()
        };
        print(heading + &lines(&run.settings))?;
    }
    Ok(exit_code(is_everywhere))
}

fn lines(settings: &proto::Settings) -> String {
    let line = |key: &Key| {
        let left = settings
            .seconds_left
            .get(key.name)
            .map(|left| format!("  # for {} s more", left.ceil()));
        Some(format!(
            "{}={}{}\n",
            key.name,
            printable(settings.values.get(key.name)?),
            left.unwrap_or_default()
        ))
    };
    Key::live().filter_map(line).collect()
}
