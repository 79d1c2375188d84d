//! `rankspan top`

mod rows;
mod screen;

use super::{WrongUsage, print, running_job::Job};
use crate::control::proto::{RankStatus, Status};
use crate::model::say;
use anyhow::{Context, Result};
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use screen::Screen;
use serde_json::json;
use std::io::IsTerminal;
use std::process::ExitCode;
use std::sync::mpsc;

/// Watch the ranks of a running job on this node
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  rankspan top\n  rankspan top --job 4711 --json")]
pub struct Arguments {
    #[command(flatten)]
    job: Job,
    /// Print one snapshot for a program, and exit
    #[arg(long)]
    json: bool,
}

enum Input {
    /// `None` once the job has ended.
    Status(Option<Box<Status>>),
    Terminal(Event),
    Quit,
}

pub fn execute(arguments: &Arguments) -> Result<ExitCode> {
    let mut statuses = arguments.job.only_run()?.watch()?;
    let first = statuses.next().context("the job has just ended")?;
    if arguments.json {
        print(format!("{}\n", snapshot(&first)))?;
        return Ok(ExitCode::SUCCESS);
    }
    if !std::io::stdout().is_terminal() {
        return Err(WrongUsage(
            "`top` draws on a terminal; add --json for a pipe or a file".into(),
        )
        .into());
    }
    let mut terminal = ratatui::try_init()?;
    let has_ended = show(&mut terminal, Screen::new(first), statuses);
    ratatui::restore();
    if has_ended? {
        say("the job has ended");
    }
    Ok(ExitCode::SUCCESS)
}

/// Draws until the user quits or the job ends. Returns whether the job ended.
fn show(
    terminal: &mut ratatui::DefaultTerminal,
    mut screen: Screen,
    mut statuses: impl Iterator<Item = Status> + Send + 'static,
) -> Result<bool> {
    let (sender, inputs) = mpsc::channel();
    let forward = |mut next: Box<dyn FnMut() -> Input + Send>| {
        let sender = sender.clone();
        std::thread::spawn(move || while sender.send(next()).is_ok() {});
    };
    let mut signals = signal_hook::iterator::Signals::new([signal_hook::consts::SIGTERM])?;
    forward(Box::new(move || Input::Status(statuses.next().map(Box::new))));
    forward(Box::new(|| event::read().map_or(Input::Quit, Input::Terminal)));
    forward(Box::new(move || signals.forever().next().map_or(Input::Quit, |_| Input::Quit)));
    loop {
        terminal.draw(|frame| screen.draw(frame))?;
        match inputs.recv()? {
            Input::Status(Some(status)) => screen.update(*status),
            Input::Status(None) => return Ok(true),
            Input::Terminal(Event::Key(key)) => match key.code {
                KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => return Ok(false),
                KeyCode::Char('q') | KeyCode::Esc => return Ok(false),
                other => screen.press(other),
            },
            Input::Terminal(_) => {}
            Input::Quit => return Ok(false),
        }
    }
}

fn snapshot(status: &Status) -> serde_json::Value {
    let rank = |rank: &RankStatus| {
        json!({
            "rank": rank.rank,
            "pid": rank.pid,
            "operation": rank.operation,
            "peer": rank.peer,
            "place": rank.place,
            "function": rank.function,
            "seconds": rank.seconds,
            "polling": rank.is_polling,
            "stuck": rank.is_stuck,
            "awaited": rank.awaited,
            "lifetime_seconds": rank.lifetime_seconds,
            "compute_seconds": rank.compute_seconds,
            "steps": rank.steps,
            "operations": rank.operations,
            "sent_bytes": rank.sent_bytes,
            "received_bytes": rank.received_bytes,
        })
    };
    json!({
        "format": 1,
        "job": status.settings.as_ref().map(|settings| &settings.job),
        "run": status.settings.as_ref().map(|settings| &settings.run),
        "ranks": Vec::from_iter(status.ranks.iter().map(rank)),
        "deadlock": status.deadlock,
    })
}
