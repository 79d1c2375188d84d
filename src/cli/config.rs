//! Gives every option its variable and its key in `rankspan.toml`, so that one parser checks all three.

use super::WrongUsage;
use crate::model::{say, variable};
use anyhow::Result;
use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, ArgMatches, Command, Parser};
use std::collections::{BTreeMap, BTreeSet};
use std::{ffi::OsString, io::Read};

const FILE_VARIABLE: &str = "RANKSPAN_CONFIG";
const DEFAULT_FILE: &str = "rankspan.toml";
const LONGEST_FILE: u64 = 1 << 20;

/// The arguments, and their options again as variables. Exits, as `clap` does, after help and on wrong usage.
pub fn parse<T: Parser>() -> Result<(T, Vec<(String, OsString)>)> {
    let (command, path) = (T::command(), variable(FILE_VARIABLE));
    let known =
        command.get_subcommands().flat_map(Command::get_arguments).filter_map(Arg::get_long);
    let file = read_file(path.as_deref(), &known.collect()).map_err(WrongUsage)?;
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
                blame_fallback(&error, &file, path.as_deref().unwrap_or(DEFAULT_FILE));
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

fn variable_name(option: &str) -> String {
    format!("RANKSPAN_{}", option.to_uppercase().replace('-', "_"))
}

/// `clap` speaks of a flag, which the user may never have typed.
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

/// Each key's value, as it would be written on the command line.
fn read_file(
    named: Option<&str>,
    known: &BTreeSet<&str>,
) -> Result<BTreeMap<String, String>, String> {
    let (path, mut text) = (named.unwrap_or(DEFAULT_FILE), String::new());
    let read = std::fs::File::open(path).and_then(|file| {
        encoding_rs_io::DecodeReaderBytes::new(file.take(LONGEST_FILE + 1))
            .read_to_string(&mut text)
    });
    match read {
        Err(error) if named.is_none() && error.kind() == std::io::ErrorKind::NotFound => {
            return Ok(BTreeMap::new());
        }
        Err(error) => return Err(format!("cannot read {path}: {error}")),
        Ok(length) if length as u64 > LONGEST_FILE => {
            return Err(format!("{path} is larger than 1 MiB, so it is no settings file"));
        }
        Ok(_) => {}
    }
    let table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
        let line = 1 + text
            .bytes()
            .take(error.span().map_or(0, |span| span.start))
            .filter(|&byte| byte == b'\n')
            .count();
        format!(
            "line {line} of {path}: {}; write each setting like sample = \"all\"",
            error.message()
        )
    })?;
    let entry = |(key, value): (String, toml::Value)| match key.replace('_', "-") {
        name if known.contains(name.as_str()) => Ok((name, as_argument(value))),
        _ => Err(format!(
            "{path} has the unknown key `{key}`; the keys are {}",
            Vec::from_iter(known.iter().copied()).join(", ")
        )),
    };
    table.into_iter().map(entry).collect()
}

fn as_argument(value: toml::Value) -> String {
    match value {
        toml::Value::String(text) => text,
        toml::Value::Array(items) => {
            items.into_iter().map(as_argument).collect::<Vec<_>>().join(",")
        }
        other => other.to_string(),
    }
}
