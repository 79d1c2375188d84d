//! Makes a command-line option of each setting in [`KEYS`].

use crate::control::standard_sampler;
use crate::model::settings::{Group, KEYS, Key, Sample, Settings};
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};

/// The settings that were given, each with a value that its parser has accepted.
pub struct SettingOptions<const IS_JOB: bool>(Vec<(&'static Key, String)>);

pub type JobSettings = SettingOptions<true>;
/// Without the settings that only a running job has.
pub type ImportSettings = SettingOptions<false>;

impl<const IS_JOB: bool> SettingOptions<IS_JOB> {
    fn keys() -> impl Iterator<Item = &'static Key> {
        KEYS.iter().filter(|key| IS_JOB || key.group == Group::Selection)
    }

    /// OpenTelemetry's sampler variables count only when `--sample` is not given.
    pub fn settings(self, default_sample: Sample) -> Settings {
        let mut settings = Settings { sample: default_sample, ..Settings::default() };
        if self.0.iter().all(|(key, _)| key.name != "sample") {
            let (sample, strategies) = standard_sampler();
            settings.sample = sample.unwrap_or(default_sample);
            settings.strategies = strategies.unwrap_or(settings.strategies);
        }
        self.0.iter().for_each(|(key, value)| _ = settings.set(key, value));
        settings
    }
}

fn option(key: &'static Key) -> Arg {
    let help = match key.help.contains("[default: ") {
        true => key.help.to_owned(),
        false => format!("{} [default: {}]", key.help, Settings::default().get(key)),
    };
    let heading = if key.group == Group::Stuck { "When a rank is stuck" } else { "What is kept" };
    Arg::new(key.name)
        .long(key.name)
        .value_name(key.value_name)
        .help(help)
        .help_heading(heading)
        // A list may begin by taking something away, as in `-lock`.
        .allow_hyphen_values(key.value_name == "LIST")
        .value_parser(|value: &str| Settings::default().set(key, value).map(|()| value.to_owned()))
}

impl<const IS_JOB: bool> Args for SettingOptions<IS_JOB> {
    fn augment_args(command: Command) -> Command {
        command.args(Self::keys().map(option))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const IS_JOB: bool> FromArgMatches for SettingOptions<IS_JOB> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |key: &'static Key| Some((key, matches.get_one::<String>(key.name)?.clone()));
        Ok(Self(Self::keys().filter_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|given| self.0.extend(given.0))
    }
}
