//! The bridge as a process: `rankspan bridge`, which only `run` starts.
//!
//! A byte on its standard input says that the job has ended. If that closes without one, `run` was
//! killed, and the job is served for as long as it writes. Its standard error goes to `run`.

use super::drain::{Drain, NewSource};
use super::{FINISHED, HEARTBEAT};
use crate::buffer::local;
use crate::import::{Format, Live};
use crate::launch::daemon;
use crate::model::say;
use anyhow::Result;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(20);
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(100);
/// How long a job whose `run` was killed may take to begin writing.
const START_TIMEOUT: Duration = Duration::from_secs(600);
/// Processes that the job left behind may write without end.
const LAST_ROUNDS: usize = 256;

pub fn serve(
    folder: PathBuf,
    format: Format,
    program: String,
    is_beside_probe: bool,
) -> Result<()> {
    daemon::detach()?;
    let drain = Drain::open(folder.clone())?;
    let (on_new_source, new_sources) = mpsc::channel();
    let draining = std::thread::Builder::new()
        .spawn(move || drain_until_job_ends(drain, &folder, on_new_source))?;
    // The pipes stay drained whatever becomes of the parser.
    let parsing = std::thread::Builder::new().spawn(move || {
        parse(Live::new(format, local::settings(), program, is_beside_probe), &new_sources)
    })?;
    match parsing.join() {
        Ok(Ok(notes)) => notes.iter().for_each(say),
        Ok(Err(error)) => say(format_args!("the runtime's own trace ends here: {error:#}")),
        Err(_) => say("the runtime's own trace ends here, which is a bug; the job is not affected"),
    }
    let _ = io::stderr().write_all(&[FINISHED]);
    let _ = draining.join();
    Ok(())
}

fn parse(mut live: Live, new_sources: &Receiver<NewSource>) -> Result<Vec<String>> {
    let mut more = false;
    loop {
        let first = new_sources.recv_timeout(if more { Duration::ZERO } else { POLL });
        let is_last = matches!(first, Err(RecvTimeoutError::Disconnected));
        for NewSource { name, queue, file } in first.into_iter().chain(new_sources.try_iter()) {
            live.add(name, Box::new(queue), file);
        }
        more = live.round()?;
        if is_last && !more {
            return Ok(live.finish());
        }
    }
}

fn drain_until_job_ends(mut drain: Drain, folder: &Path, new_sources: Sender<NewSource>) {
    let (sender, job_end) = mpsc::channel();
    let listen = move || sender.send(io::stdin().read_exact(&mut [0]).is_ok());
    let _ = std::thread::Builder::new().spawn(listen);
    let on_new_source = move |source| drop(new_sources.send(source));
    let (mut said, mut orphaned) = (Instant::now(), None);
    loop {
        match job_end.try_recv() {
            Ok(true) => break,
            Ok(false) => orphaned = Some(Instant::now()),
            Err(_) => {}
        }
        let bytes = drain.round(Some(&on_new_source));
        let has_begun = |since: Instant| drain.has_read() || since.elapsed() > START_TIMEOUT;
        if orphaned.is_some_and(has_begun) && !drain.has_writers() {
            break;
        }
        if said.elapsed() > HEARTBEAT_INTERVAL {
            let _ = io::stderr().write_all(&[HEARTBEAT]);
            said = Instant::now();
        }
        drain.wait_for_input(bytes);
    }
    let _ = drain.scan();
    (0..LAST_ROUNDS).find(|_| drain.round(Some(&on_new_source)) == 0);
    drain.close_queues();
    if drain.dropped_lines > 0 {
        say(format_args!(
            "dropped {} lines of the runtime's own trace, which came faster than they were read; narrow --mask or --level",
            drain.dropped_lines
        ));
    }
    let _ = std::fs::remove_dir_all(folder);
    drop(on_new_source);
    while drain.has_writers() {
        let bytes = drain.round(None);
        drain.wait_for_input(bytes);
    }
}
