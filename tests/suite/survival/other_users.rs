//! Other users on the same node.

use super::only_agent;
use crate::support::job::{Job, steady};
use crate::support::mpi::Mpi;
use crate::support::{Finished, Sandbox};
use std::os::unix::fs::{PermissionsExt, symlink};

#[test]
fn buffers_and_the_probe_are_private_whatever_the_umask_and_no_port_is_open() {
    for umask in ["000", "277"] {
        let sandbox = steady();
        std::fs::create_dir(sandbox.path("out")).unwrap();
        let line = format!("umask {umask}; exec \"$0\" run --out out -- ./app");
        let mut run = sandbox.command("sh");
        run.args(["-c", &line, env!("CARGO_BIN_EXE_rankspan")])
            .env("XDG_DATA_HOME", sandbox.path("data/share"));
        let job = Job::start(&mut run);
        let all = ["shm", "data"].into_iter().flat_map(|top| {
            walkdir::WalkDir::new(sandbox.path(top)).min_depth((top == "shm").into())
        });
        let all = Vec::from_iter(all.flatten().filter(|entry| !entry.path_is_symlink()));
        assert!(
            ["buffer", "so"].iter().all(|kind| all
                .iter()
                .any(|entry| entry.path().extension() == Some(kind.as_ref())))
        );
        for entry in all.iter().filter(|entry| entry.path().exists()) {
            let mode = entry.metadata().unwrap().permissions().mode();
            // A socket is reached only through its folder.
            let is_socket = mode & 0o170000 == 0o140000;
            assert!(
                is_socket || mode & 0o677 == 0o600,
                "{} has mode {mode:o}",
                entry.path().display()
            );
        }
        let ports = ["tcp", "tcp6", "udp", "udp6"]
            .map(|kind| std::fs::read_to_string(format!("/proc/net/{kind}")).unwrap_or_default());
        for pid in [job.id(), only_agent(&sandbox), job.said.parse().unwrap()] {
            let open = std::fs::read_dir(format!("/proc/{pid}/fd"))
                .unwrap()
                .flatten()
                .flat_map(|entry| entry.path().read_link());
            let mut sockets = open.filter_map(|target| {
                Some(target.to_str()?.strip_prefix("socket:[")?.replace(']', ""))
            });
            assert!(sockets.all(|inode| {
                ports
                    .iter()
                    .flat_map(|table| table.lines())
                    .all(|row| row.split_whitespace().nth(9) != Some(&inode))
            }));
        }
        job.stop(&sandbox);
    }
}

#[test]
fn a_link_or_an_open_folder_in_the_runs_place_is_refused() {
    let sandbox = steady();
    // Inside a launcher the run's id can be foreseen.
    let step = [("SLURM_STEP_ID", "0"), ("SLURM_PROCID", "0"), ("SLURM_STEP_NUM_TASKS", "2")];
    let run = |words| Finished::of(sandbox.rankspan(words).envs(step)).expect_code(0);
    let place = run("run -- printenv RANKSPAN_BUFFERS").stdout.trim().to_owned();
    run("run --out out -- ./app 1");
    for file in
        Vec::from_iter(sandbox.path("out").read_dir().unwrap().map(|file| file.unwrap().path()))
    {
        std::fs::remove_file(&file).unwrap();
        symlink(sandbox.write("thesis", "years of work"), file).unwrap();
    }
    run("run --out out -- ./app 1").says_once("cannot write in out");
    assert_eq!(std::fs::read_to_string(sandbox.path("thesis")).unwrap(), "years of work");

    let trap = sandbox.path("trap");
    std::fs::create_dir(&trap).unwrap();
    symlink(&trap, &place).unwrap();
    run("run -- ./app 1")
        .says_once("it is a link, belongs to another user, or is writable by others");
    std::fs::remove_file(&place).unwrap();
    std::fs::set_permissions(&trap, PermissionsExt::from_mode(0o777)).unwrap();
    std::fs::rename(&trap, &place).unwrap();
    run("run -- ./app 1").says_once("the job runs untraced");
    assert_eq!(std::fs::read_dir(&place).unwrap().count(), 0);

    let mut preloading = sandbox.rankspan("run -- printenv LD_PRELOAD");
    Finished::of(preloading.env("RANKSPAN_PROBE_DIR", &place))
        .expect_code(1)
        .says("writable by others");
}

#[test]
fn a_probe_in_the_temporary_folder_is_not_named_to_other_nodes() {
    let sandbox = Sandbox::new();
    let homeless = [("XDG_DATA_HOME", sandbox.write("file", "")), ("TMPDIR", sandbox.path(""))];
    let mut run = sandbox.rankspan("run -- env printenv LD_PRELOAD");
    Finished::of(run.envs(homeless.clone())).expect_code(0);
    Finished::of(run.env("SLURM_JOB_NUM_NODES", "2")).expect_code(1).says("RANKSPAN_PROBE_DIR");
    Finished::of(sandbox.rankspan("env").envs(homeless)).expect_code(1).says("RANKSPAN_PROBE_DIR");
}

#[test]
#[ignore = "needs Open MPI"]
fn the_contents_of_messages_are_never_recorded() {
    let (sandbox, mpi) = (Sandbox::new(), Mpi::OpenMpi);
    let program = r#"
        #include <mpi.h>
        #include <stdlib.h>
        int main(void) {
            char sent[] = "confidential", received[sizeof sent];
            MPI_Init(NULL, NULL);
            MPI_Sendrecv(sent, sizeof sent, MPI_CHAR, 0, 0, received, sizeof sent, MPI_CHAR, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
            MPI_Bcast(sent, sizeof sent, MPI_CHAR, 0, MPI_COMM_WORLD);
            MPI_Finalize();
            return system("cp $RANKSPAN_BUFFERS/*.buffer out0/");
        }"#;
    mpi.compile(&sandbox, &sandbox.write("app.c", program), "");
    std::fs::create_dir(sandbox.path("out0")).unwrap();
    let (telemetry, _) =
        sandbox.export("run --level verbose", |run| mpi.launch(run.arg("--"), "-n 1 ./app"));
    assert_eq!(telemetry.only("MPI_Bcast").show("hpc.bytes"), "13");
    Finished::of(sandbox.command("grep").args(["-r", "confiden", "out0"])).expect_code(1);
}

mod as_root {
    use super::*;

    #[test]
    #[ignore = "needs root"]
    fn another_users_settings_file_is_refused_unless_it_is_named() {
        let sandbox = Sandbox::new();
        std::os::unix::fs::chown(
            sandbox.write("rankspan.toml", "job = 'theirs'"),
            Some(65534),
            None,
        )
        .unwrap();
        let mut run = sandbox.rankspan("run -- printenv RANKSPAN_JOB");
        Finished::of(&mut run).expect_code(2).says("belongs to another user");
        assert_eq!(Finished::of(run.env("RANKSPAN_CONFIG", "rankspan.toml")).stdout, "theirs\n");
    }
}
