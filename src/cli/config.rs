//! Gives every option its variable and its key in `rankspan.toml`, so that one parser checks all three.

use super::WrongUsage;
use crate::control::SettingsFile;
use crate::model::{say, settings::variable_name, variable};
use anyhow::Result;
use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, ArgMatches, Command, CommandFactory, Parser};
use std::collections::BTreeMap;
use std::ffi::OsString;

/// These commands serve a job that runs already, whose settings file may be in the middle of an edit.
const IGNORE_BAD_FILE: [&str; 4] = ["ctl", "top", "host", "settle"];

pub fn file<T: CommandFactory>() -> SettingsFile {
    let command = T::command();
    let options = command.get_subcommands().flat_map(Command::get_arguments);
    SettingsFile::new(options.filter_map(Arg::get_long).map(Into::into).collect())
}

/// The arguments, and their options again as variables. Exits, as `clap` does, after help and on wrong usage.
pub fn parse<T: Parser>() -> Result<(T, Vec<(String, OsString)>)> {
    let (command, source) = (T::command(), file::<T>());
    let name = std::env::args_os().nth(1).unwrap_or_default();
    let file = match name.to_str().unwrap_or_default() {
        // Under `rankspan env`, the agent is the first to see the file in the job's folder.
        "agent" => source.read_usable(),
        name if IGNORE_BAD_FILE.contains(&name) => source.read().unwrap_or_default(),
        _ => source.read().map_err(WrongUsage)?,
    };
    let with_fallbacks = |option: Arg| {
        let Some(name) = option.get_long().map(str::to_owned) else { return option };
        let fallback = variable(&variable_name(&name)).or_else(|| file.get(&name).cloned());
        // The value stays out of the help, since an endpoint may hold a password.
        fallback
            .into_iter()
            .fold(option, |option, value| option.default_value(value).hide_default_value(true))
    };
    let parsed =
        command.mut_subcommands(|command| command.mut_args(with_fallbacks)).try_get_matches();
    parsed
        .and_then(|matches| {
            Ok((T::from_arg_matches(&matches)?, as_variables(&T::command(), &matches)))
        })
        .map_err(|error| {
            if matches!(error.kind(), ErrorKind::ValueValidation | ErrorKind::InvalidValue) {
                blame_fallback(&error, &file, &source.path);
            }
            error.exit()
        })
}

fn as_variables(command: &Command, matches: &ArgMatches) -> Vec<(String, OsString)> {
    let Some((name, given)) = matches.subcommand() else { return Vec::new() };
    let variable = |option: &Arg| {
        Some((
            variable_name(option.get_long()?),
            given.get_raw(option.get_id().as_str())?.next()?.to_owned(),
        ))
    };
    command
        .find_subcommand(name)
        .into_iter()
        .flat_map(Command::get_arguments)
        .filter_map(variable)
        .collect()
}

/// Names the variable or the file that a bad value came from. `clap` names only a flag, which the user
/// may never have typed.
fn blame_fallback(error: &clap::Error, file: &BTreeMap<String, String>, path: &str) {
    let context = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    let (flag, value) =
        (context(ContextKind::InvalidArg), Some(context(ContextKind::InvalidValue)));
    let name = flag.trim_start_matches('-').split(' ').next().unwrap_or_default();
    if variable(&variable_name(name)) == value {
        say(format_args!("the variable {} has a bad value", variable_name(name)));
    } else if file.get(name) == value.as_ref() {
        say(format_args!("the key `{name}` in {path} has a bad value"));
    }
}
