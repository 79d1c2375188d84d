//! `rankspan top`

mod json;
mod rows;
mod screen;

use super::{WrongUsage, print, running_job::Job};
use crate::control::client::Client;
use crate::control::proto::Status;
use crate::job::watch::{self, JobStatus};
use crate::model::say;
use anyhow::{Context, Result};
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use screen::Screen;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

/// How long `--json` waits for a shared file system that may hang.
const LOOK_TIMEOUT: Duration = Duration::from_secs(10);
/// All nodes write their digests within this time of each other.
const WRITING_TIME: Duration = Duration::from_millis(400);

/// Watch the ranks of a running job, from any of its nodes
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  rankspan top\n  rankspan top --job 4711 --json")]
pub struct Arguments {
    #[command(flatten)]
    job: Job,
    /// Print the current state as JSON, and exit
    #[arg(long)]
    json: bool,
}

enum Input {
    /// `None` once the job has ended.
    Status(Option<Box<Status>>),
    Job(JobStatus),
    Terminal(Event),
    Quit,
}

pub fn execute(arguments: &Arguments) -> Result<ExitCode> {
    let run = arguments.job.only_run()?;
    let (path, (sender, inputs)) = (run.path.clone(), mpsc::channel());
    let mut statuses = run.watch()?;
    let first = statuses.next().context("the job has just ended")?;
    let (looks, is_once) = (sender.clone(), arguments.json);
    std::thread::spawn(move || watch_job(&path, is_once, &looks));
    if arguments.json {
        drop(sender);
        let job = match inputs.recv_timeout(LOOK_TIMEOUT) {
            Ok(Input::Job(job)) => job,
            _ => JobStatus::default(),
        };
        if first.digest_file.is_some() && job.ranks.is_empty() {
            say(
                "this covers only one node, because the shared folder shows no running ranks on other nodes",
            );
        }
        print(json::snapshot(&first, &job)? + "\n")?;
        return Ok(ExitCode::SUCCESS);
    }
    if !std::io::stdout().is_terminal() {
        return Err(WrongUsage(
            "`top` draws on a terminal; add --json for a pipe or a file".into(),
        )
        .into());
    }
    let mut terminal = ratatui::try_init()?;
    let has_ended = show(&mut terminal, Screen::new(first), statuses, (sender, inputs));
    ratatui::restore();
    if has_ended? {
        say("the job has ended");
    }
    Ok(ExitCode::SUCCESS)
}

/// Analyses the whole job again and again, on a thread that may hang with the shared file system.
fn watch_job(run: &Path, is_once: bool, inputs: &Sender<Input>) -> Result<()> {
    let look = || {
        let status = Client::connect(run)?.watch()?.next().context("the job has ended")?;
        watch::look(&mut Client::connect(run)?, status.digest_file.map(PathBuf::from).as_deref())
    };
    loop {
        let mut job = look()?;
        if !job.is_current {
            std::thread::sleep(WRITING_TIME);
            job = look()?;
        }
        if inputs.send(Input::Job(job)).is_err() || is_once {
            return Ok(());
        }
        std::thread::sleep(watch::pause());
    }
}

/// Draws until the user quits or the job ends. Returns whether the job ended.
fn show(
    terminal: &mut ratatui::DefaultTerminal,
    mut screen: Screen,
    mut statuses: impl Iterator<Item = Status> + Send + 'static,
    (sender, inputs): (Sender<Input>, mpsc::Receiver<Input>),
) -> Result<bool> {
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
            Input::Job(job) => screen.update_job(job),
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
