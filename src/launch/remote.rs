//! Gets the probe and the options to ranks on other nodes.
//!
//! Hydra, Slurm and Flux pass the whole environment on. Open MPI passes only what it is told to, and
//! so does a Slurm that is told to pass less. They are given only the options' names: values could show in the
//! process list.

use super::{agent_config, linking, private};
use crate::job::history::{self, History};
use crate::model::{CARRIER, launcher, say, variable};
use anyhow::Result;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

const PRELOADING: [&str; 2] = ["LD_PRELOAD", "ASAN_OPTIONS"];
const EPILOG: &str = "#!/bin/sh\nexec \"${0%/*}/rankspan\" settle\n";
const OPEN_MPI_LIST: &str = "OMPI_MCA_mca_base_env_list";
/// A longer file is no job script.
const MAX_SCRIPT_BYTES: u64 = 1 << 18;

/// Puts what other nodes need beside the probe, and sets the variables that cannot harm any launch.
pub fn prepare(job: &mut Command, library: &Path) -> Result<()> {
    let epilog = library.with_file_name("task-epilog");
    private::install(&epilog, EPILOG.as_bytes())?;
    linking::link_command(library.parent().unwrap_or(library))?;
    if variable("SLURM_TASK_EPILOG").is_none_or(|theirs| epilog == Path::new(&theirs)) {
        job.env("SLURM_TASK_EPILOG", epilog);
    }
    // Only variables of ours reach every node, and all nodes must agree on these two folders.
    if let Some(base) = library.ancestors().nth(2).filter(|_| variable("XDG_DATA_HOME").is_some()) {
        job.env("RANKSPAN_PROBE_DIR", base);
    }
    if let Some(history) = variable("XDG_STATE_HOME").and_then(|_| History::of_user().ok()) {
        job.env(history::FOLDER_VARIABLE, history.folder());
    }
    // For Open MPI 5, with its default first.
    let name = "PMIX_MCA_pmdl_ompi_include_envars";
    let ours = ["RANKSPAN_*", "OTEL_*", "TRACEPARENT", "TRACESTATE"].into_iter().chain(PRELOADING);
    job.env(name, extended(&variable(name).unwrap_or("OMPI_*,OPAL_*".into()), ",", ours));
    Ok(())
}

/// Names each of the job's variables of ours to `srun` and to Open MPI 4, where they need that.
pub fn forward(job: &mut Command, words: &[OsString]) {
    let given = job.get_envs().filter_map(|(name, value)| Some((name.into(), value?.into())));
    let all = std::env::vars_os().chain(given);
    let mut ours: BTreeMap<_, _> = all
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect();
    ours.retain(|name, value| {
        !value.is_empty() && (agent_config::is_option(name) || PRELOADING.contains(&name.as_str()))
    });
    if let Some(list) = variable("SLURM_EXPORT_ENV").filter(|list| !list.starts_with("ALL")) {
        let list = list.strip_prefix("NONE").unwrap_or(&list);
        job.env("SLURM_EXPORT_ENV", extended(list, ",", ours.keys().map(String::as_str)));
    }
    forward_to_open_mpi(job, words, &ours);
}

fn forward_to_open_mpi(job: &mut Command, words: &[OsString], ours: &BTreeMap<String, String>) {
    let mut items = Vec::new();
    // Given the name of a variable whose value is `a=b`, Open MPI 4 sets `a` instead.
    for (name, value) in ours {
        let is_plain =
            || value.chars().all(|letter| letter.is_alphanumeric() || "_=:/.,-".contains(letter));
        if !value.contains('=') {
            items.push(name.clone());
        } else if agent_config::is_option(name) {
            job.env(format!("{CARRIER}{name}"), value);
        } else if is_plain() {
            items.push(format!("{name}={value}"));
        }
    }
    let names = || items.iter().map(String::as_str);
    let delimiter = variable(&format!("{OPEN_MPI_LIST}_delimiter")).unwrap_or(";".into());
    if let Some(list) = variable(OPEN_MPI_LIST) {
        job.env(OPEN_MPI_LIST, extended(&list, &delimiter, names()));
        return;
    }
    // The list that `--tune` fills goes with `-x`, but beside the other list it aborts the job. So it
    // is set only for a launch that is in plain sight.
    let text = what_open_mpi_sees(words);
    let has = |parts: &[&str]| parts.iter().any(|part| text.contains(part));
    if !has(&["mpirun", "mpiexec", "orterun", "oshrun"]) {
        return;
    }
    if !has(&["mca_base_env_list", "mca_base_envar_file", "-tune ", "-am "]) {
        job.env(format!("{OPEN_MPI_LIST}_internal"), extended("", &delimiter, names()));
    } else if may_use_other_nodes(launcher_of(words)) {
        say(format_args!(
            "Open MPI 4 has a list of variables already, so ranks that it starts through ssh are not traced; \
             give the list in {OPEN_MPI_LIST}, or put `rankspan run --` inside the launcher"
        ));
    }
}

fn extended<'a>(list: &'a str, delimiter: &'a str, more: impl Iterator<Item = &'a str>) -> String {
    let mut items: Vec<_> = list.split(delimiter).filter(|item| !item.is_empty()).collect();
    let new: Vec<_> = more.filter(|item| !items.contains(item)).collect();
    items.extend(new);
    items.join(delimiter)
}

/// The command, the scripts that it names, the variables that those use, and the parameter files.
fn what_open_mpi_sees(words: &[OsString]) -> String {
    let found = words.iter().map(|word| which::which(word).unwrap_or_else(|_| word.into()));
    let beside_launcher = found.clone().chain(which::which("mpirun"));
    let of_site = beside_launcher.filter_map(|path| Some(path.parent()?.with_file_name("etc")));
    let of_site = of_site
        .chain([PathBuf::from("/etc/openmpi")])
        .map(|etc| etc.join("openmpi-mca-params.conf"));
    let of_user = std::env::home_dir().map(|home| home.join(".openmpi/mca-params.conf"));
    let texts =
        found.chain(of_site).chain(of_user).filter(|path| path.is_file()).filter_map(|path| {
            let mut text = String::new();
            std::fs::File::open(path)
                .ok()?
                .take(MAX_SCRIPT_BYTES)
                .read_to_string(&mut text)
                .ok()?;
            Some(
                text.lines()
                    .filter(|line| !line.trim_start().starts_with('#'))
                    .collect::<Vec<_>>()
                    .join(" "),
            )
        });
    let words = words.iter().map(|word| word.to_string_lossy().into_owned());
    let text = words.chain(texts).collect::<Vec<_>>().join(" ");
    let variables = std::env::vars_os().filter_map(|(name, value)| {
        let name = name.into_string().ok()?;
        let is_setting = name.starts_with("OMPI_MCA_") && !name.contains("env_list_");
        let is_used =
            [format!("${name}"), format!("${{{name}")].iter().any(|form| text.contains(form));
        (is_setting || is_used).then(|| format!(" {name}={} ", value.display()))
    });
    variables.collect::<String>() + &text
}

/// The launcher's part of a command line: everything before the last argument that is a program.
pub fn launcher_of(words: &[OsString]) -> &[OsString] {
    &words[..words.iter().rposition(|word| which::which(word).is_ok()).unwrap_or(0)]
}

/// Whether ranks may start on other nodes. `launcher` is what stands before the program.
pub fn may_use_other_nodes(launcher: &[OsString]) -> bool {
    const SPAWNERS: [&str; 4] =
        ["GASNET_SSH_SERVERS", "SSH_SERVERS", "GASNET_SSH_NODEFILE", "GASNET_NODEFILE"];
    const HOST_LISTS: [&str; 5] = [
        "HYDRA_HOST_FILE",
        "I_MPI_HYDRA_HOST_FILE",
        "PBS_NODEFILE",
        "LSB_DJOB_HOSTFILE",
        "PE_HOSTFILE",
    ];
    const REMOTE: [&str; 12] = [
        "srun",
        "aprun",
        "jsrun",
        "flux",
        "ssh",
        "H",
        "f",
        "host",
        "hosts",
        "hostfile",
        "machinefile",
        "configfile",
    ];
    let is_set = |names: &[&str]| names.iter().any(|name| variable(name).is_some());
    let is_remote = |word: &OsString| {
        let word = word.to_string_lossy();
        let bare = word.split('=').next().and_then(|word| word.rsplit('/').next());
        bare.is_some_and(|bare| REMOTE.contains(&bare.trim_start_matches('-')))
    };
    let has_nodes =
        is_set(&HOST_LISTS) || variable("SLURM_JOB_NUM_NODES").is_some_and(|nodes| nodes != "1");
    !launcher::is_one_of_many()
        && (is_set(&SPAWNERS)
            || launcher.iter().any(is_remote)
            || (has_nodes && !launcher.is_empty()))
}
