//! Arguments and terminal output.

mod bridge;
mod config;
mod ctl;
mod deliveries;
mod doctor;
mod env;
mod grafana;
mod host;
mod import;
mod interrupt;
mod jobs;
mod libs;
mod manual;
mod options;
mod read_otf2;
mod report;
mod run;
mod running_job;
mod selection;
mod send;
mod summary;
mod text;
mod top;

pub use crate::launch::inherited::record as record_inherited;

use crate::model::say;
use anyhow::Context;
use clap::{CommandFactory, Parser, Subcommand};
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

/// Find out why a parallel job is slow or stuck: which rank, which function and line, and what a fix would save
#[derive(Parser)]
#[command(
    version,
    after_help = "Each option also has a RANKSPAN_* variable and a key in rankspan.toml. \
                                 A flag overrides a variable, and a variable overrides the file."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Arguments),
    Import(import::Arguments),
    Send(send::Arguments),
    Report(report::Arguments),
    Jobs(jobs::Arguments),
    Top(top::Arguments),
    Ctl(ctl::Arguments),
    Libs(libs::Arguments),
    Env(env::Arguments),
    Doctor(doctor::Arguments),
    Man(manual::ManArguments),
    Completions(manual::CompletionsArguments),
    #[command(hide = true)]
    Host(host::Arguments),
    #[command(hide = true)]
    Settle,
    #[command(hide = true)]
    Agent(run::AgentArguments),
    #[command(hide = true)]
    Bridge(bridge::Arguments),
    #[command(hide = true)]
    ReadOtf2(read_otf2::Arguments),
}

/// The user asked for something that cannot be done as written. It gives exit status 2.
#[derive(Debug)]
struct WrongUsage(String);

impl std::fmt::Display for WrongUsage {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for WrongUsage {}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let result = config::parse::<Arguments>().and_then(|(arguments, as_variables)| match arguments
        .command
    {
        Command::Run(arguments) => run::execute(arguments, as_variables),
        Command::Import(arguments) => import::execute(arguments),
        Command::Send(arguments) => send::execute(&arguments),
        Command::Report(arguments) => report::execute(&arguments),
        Command::Jobs(arguments) => jobs::execute(&arguments),
        Command::Top(arguments) => top::execute(&arguments),
        Command::Ctl(arguments) => ctl::execute(&arguments),
        Command::Libs(arguments) => libs::execute(&arguments),
        Command::Host(arguments) => host::execute(&arguments),
        Command::Settle => Ok(host::settle()),
        Command::Env(arguments) => env::execute(&arguments, as_variables),
        Command::Doctor(arguments) => doctor::execute(&arguments),
        Command::Man(_) => manual::man(&Arguments::command()),
        Command::Completions(arguments) => manual::completions(&arguments, &Arguments::command()),
        Command::Agent(arguments) => run::serve(arguments),
        Command::Bridge(arguments) => bridge::execute(arguments),
        Command::ReadOtf2(arguments) => read_otf2::execute(&arguments),
    });
    result.unwrap_or_else(|error| {
        say(format_args!("{error:#}"));
        if error.is::<WrongUsage>() { ExitCode::from(2) } else { ExitCode::FAILURE }
    })
}

/// Writes to standard output. A reader that has left, as `head` does, is no error.
fn print(text: impl AsRef<[u8]>) -> anyhow::Result<()> {
    match std::io::stdout().write_all(text.as_ref()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

fn exit_code(succeeded: bool) -> ExitCode {
    if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
