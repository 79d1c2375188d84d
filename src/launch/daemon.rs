//! The agent as a process: `rankspan agent RUN`, which only a member of the run starts.

use super::{agent_config::AgentConfig, run_dir::NodeRunDir};
use crate::agent::{Agent, service::Service};
use crate::control::{Control, SettingsFile};
use crate::export::{Destination, Exporter, Pace, resource::Run};
use crate::job::{JobView, Summary};
use crate::model::{
    launcher,
    settings::{Settings, WhenFull},
};
use anyhow::Result;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CpuSet, sched_setaffinity};
use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{Arc, atomic::AtomicBool};

/// Starts the agent. The lock becomes its standard input, and so is held for as long as the agent
/// lives.
pub(super) fn start(
    run_dir: &NodeRunDir,
    config: &AgentConfig,
    lock: File,
    log: File,
) -> io::Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    config.apply_to(command.args(["agent", run_dir.run_id()]).env_remove("LD_PRELOAD"));
    // In a process group of its own, the agent does not get the signals that terminals and launchers
    // send to the job.
    let mut agent =
        command.stdin(lock).stdout(Stdio::null()).stderr(log).process_group(0).spawn()?;
    let _ = run_dir.announce_agent(agent.id());
    let run_dir = run_dir.clone();
    let collect = move || {
        // With these codes the agent has reported an error, which another agent would only repeat.
        if agent.wait().is_ok_and(|status| matches!(status.code(), Some(1 | 2))) {
            run_dir.stop_electing();
        }
    };
    std::thread::Builder::new().spawn(collect).map(drop)
}

/// Serves the run until every member of it has left this node. `report` gets the summary.
pub fn serve(
    run: Run,
    settings: &Settings,
    file: SettingsFile,
    destination: Destination,
    report: impl FnOnce(Summary),
) -> Result<()> {
    detach()?;
    // Each sampled thread takes a descriptor.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    let (run_dir, writer) = (
        NodeRunDir::of_run(&run.id),
        format!("{}-{}", run.id, launcher::host_name().unwrap_or_default()),
    );
    // If shared memory is full, there will be nothing to recover either.
    let _ = AgentConfig::new(&[("RANKSPAN_JOB".into(), run.job.clone().into())]).save(&run_dir);
    let pace = if settings.when_full == WhenFull::Wait { Pace::Lossless } else { Pace::Live };
    let exporter = Exporter::start(destination, &writer, pace)?;
    let [shared, digests] = super::probe::shared_folders(["changes", "digests"]);
    let mut view = JobView::new(digests.map(|folder| folder.join(&run.id)));
    let control = Control::start(&run, settings, file, run_dir.folder(), shared.clone());
    let agent = Agent::for_job(run, settings, exporter);
    let mut service = Service::new(agent, run_dir.folder(), shared.as_deref(), control);
    let closed = loop {
        service.work_a_while();
        view.update(&mut service);
        // If `run` alone was killed, its job goes on, and is served until that ends.
        match run_dir.try_close() {
            Some(closed) if run_dir.has_task_ended() || service.is_deserted() => {
                break Some(closed);
            }
            None if !run_dir.folder().exists() && service.is_deserted() => break None,
            _ => {}
        }
    };
    let mut last_tries = None;
    let summary = view.finish(service, run_dir.exit_code(), |exporter| {
        // Whoever has typed `run` wants the data. Other launches must not all wait for an endpoint's outage.
        if run_dir.has_run_command() {
            return exporter.finish();
        }
        let (outcome, finish) = exporter.finish_early();
        last_tries = Some(finish);
        outcome
    });
    let traced_nothing = !summary.has_ranks;
    if !traced_nothing {
        report(summary);
    }
    closed.into_iter().for_each(|closed| closed.finish(traced_nothing));
    last_tries.into_iter().for_each(|finish| finish());
    Ok(())
}

/// Closes the descriptors, and undoes the signal handling and CPU affinity, that were inherited from a
/// rank.
pub(super) fn detach() -> io::Result<()> {
    // A launcher learns of a rank's end when its descriptors close.
    let open = std::fs::read_dir("/proc/self/fd")?
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    for descriptor in open.filter(|descriptor: &i32| *descriptor > 2).collect::<Vec<_>>() {
        if std::fs::exists(format!("/proc/self/fd/{descriptor}"))? {
            // SAFETY: it is open, and nothing in this process owns it, since nothing has been opened yet.
            unsafe { rustix::io::close(descriptor) };
        }
    }
    // A scheduler's SIGTERM goes to every process of the job. This process ends by itself, just after
    // the ranks.
    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ};
    for signal in [SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ] {
        signal_hook::flag::register(signal, Arc::new(AtomicBool::new(false)))?;
    }
    if launcher::world_size().is_some() || launcher::is_one_of_many() {
        // On one rank's core this process would make that rank late. The kernel keeps it within the
        // job's cores.
        let mut everywhere = CpuSet::new();
        (0..CpuSet::MAX_CPU).for_each(|core| everywhere.set(core));
        let _ = sched_setaffinity(None, &everywhere);
    }
    Ok(())
}
