//! Three hosts and a login host in namespaces, which share only their files. It needs root.

use super::mpi::{Mpi, source};
use super::watchdog::{COMMAND_LIMIT, Watchdog};
use super::{Finished, Sandbox, Telemetry, eventually, repository};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use std::io::{BufRead, BufReader};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

/// How the hosts reach `login`.
pub const LOGIN_ADDRESS: &str = "10.0.0.9";

pub struct Cluster {
    pub sandbox: Sandbox,
    mpi: Mpi,
    /// Every process in the cluster ends with this one.
    first: Child,
}

fn script(name: &str) -> PathBuf {
    repository().join("tests/programs/cluster").join(name)
}

impl Cluster {
    /// Starts the hosts, with `ends.c` built as `app`.
    pub fn start(mpi: Mpi) -> Self {
        let sandbox = Sandbox::new();
        mpi.compile(&sandbox, &source("ends.c"), "");
        let mut unshare = sandbox.command("unshare");
        unshare.args(["--pid", "--fork", "--mount-proc", "--net", "--uts", "--kill-child"]);
        unshare.arg(script("start")).stdin(Stdio::piped()).stdout(Stdio::piped());
        let (mut first, mut line) = (unshare.spawn().unwrap(), String::new());
        let watchdog = Watchdog::start(&sandbox.tag, COMMAND_LIMIT);
        BufReader::new(first.stdout.take().unwrap()).read_line(&mut line).unwrap();
        watchdog.stop(|| line.clone());
        assert_eq!(line, "ready\n", "cannot make the cluster's namespaces");
        Self { sandbox, mpi, first }
    }

    /// `settings` are further lines of slurm.conf.
    pub fn with_slurm(self, settings: &str) -> Self {
        let start =
            format!("{} {settings} >slurm.log 2>&1 || cat slurm.log", script("slurm").display());
        assert_eq!(self.run(&start).stdout, "");
        eventually("Slurm's nodes", || {
            (self.run("sinfo -h -t idle -o %D,%T").stdout == "3,idle\n").then_some(())
        });
        self
    }

    /// A shell's line on `login`. `$MPIEXEC` puts rank 0 on n1, ranks 1 and 2 on n2, and rank 3 on n3.
    pub fn shell(&self, line: &str) -> Command {
        let (mut command, pid, ssh) =
            (self.sandbox.command("nsenter"), self.first.id(), script("ssh"));
        command
            .args([&format!("--target={pid}"), &format!("--pid=/proc/{pid}/ns/pid_for_children")]);
        command.args([
            "--net", "--uts", "--mount", "--wd", "timeout", "-k", "5", "180", "bash", "-c", line,
        ]);
        let hosts = if self.mpi == Mpi::Mpich { "-hosts" } else { "-H" };
        let own = Path::new(env!("CARGO_BIN_EXE_rankspan")).parent().unwrap();
        command
            .env_remove("RANKSPAN_SHM")
            .env("PATH", format!("{}:{}", own.display(), std::env::var("PATH").unwrap()))
            .env("MPIEXEC", format!("{} {hosts} n1:1,n2:2,n3:1 -n 4", self.mpi.tool("mpiexec")))
            .env("SLURM_MPI_TYPE", if self.mpi == Mpi::Mpich { "pmi2" } else { "pmix" })
            .env("SLURM_CONF", self.sandbox.path("slurm.conf"))
            .env("DEPLOY", repository().join("deploy"))
            .envs(
                ["SSH", "HYDRA_LAUNCHER_EXEC", "OMPI_MCA_plm_rsh_agent", "PRTE_MCA_plm_ssh_agent"]
                    .map(|name| (name, &ssh)),
            );
        // Debian's MPICH often hangs in MPI_Finalize over TCP, traced or not, so its messages go
        // through shared memory.
        let network = "TMPDIR=/run/tmp OMPI_MCA_btl=^ofi,uct,openib OMPI_MCA_mpi_yield_when_idle=1 \
                        OMPI_MCA_oob_tcp_if_include=eth0 UCX_TLS=self,sysv FI_PROVIDER=tcp HYDRA_IFACE=eth0";
        self.mpi
            .configure(&mut command)
            .envs(network.split(' ').filter_map(|pair| pair.split_once('=')));
        // With it, Open MPI 5 would put all ranks on the first host.
        command.env_remove("PRTE_MCA_rmaps_default_mapping_policy");
        command
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Finished {
        Finished::of(&mut self.shell(line)).expect_code(0)
    }

    pub fn telemetry(&self, folder: &str) -> Telemetry {
        Telemetry::of_folder(&self.sandbox.path(folder))
    }

    /// The output of a shell's line on n1, n2 and n3.
    pub fn on_each_host(&self, line: &str) -> [String; 3] {
        ["n1", "n2", "n3"]
            .map(|host| self.run(&format!("$SSH {host} '{line}'")).stdout.trim().into())
    }

    /// What rankspan has in the shared memory of any host.
    pub fn leftovers(&self) -> String {
        self.run(
            "for host in login n1 n2 n3; do $SSH $host 'ls /dev/shm | sed -n /rankspan/p'; done",
        )
        .stdout
    }

    /// Waits until no process of rankspan is left, and checks that no memory is either.
    #[track_caller]
    pub fn assert_all_is_given_back(&self) {
        eventually("agents and hosts to leave", || {
            (!self.run("cat /proc/[0-9]*/comm || true").stdout.contains("rankspan")).then_some(())
        });
        assert_eq!(self.leftovers(), "");
    }

    /// Moves the calling thread, and all that it starts, into `login`'s network.
    pub fn enter_network(&self) {
        let network = std::fs::File::open(format!("/proc/{}/ns/net", self.first.id())).unwrap();
        move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        drop(self.first.stdin.take());
        let watchdog = Watchdog::start(&self.sandbox.tag, COMMAND_LIMIT);
        let _ = self.first.wait();
        watchdog.stop(String::new);
    }
}
