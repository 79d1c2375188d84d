//! Builds and launches programs with a real MPI.

use super::{Finished, Sandbox, Telemetry, repository};
use std::path::{Path, PathBuf};
use std::process::Command;

#[derive(Clone, Copy, PartialEq)]
#[allow(clippy::enum_variant_names, reason = "that is Open MPI's name")]
pub enum Mpi {
    Mpich,
    OpenMpi,
    Intel,
    Mvapich,
}

/// Makes a test under MPICH and one under Open MPI of each function that takes an [`Mpi`].
macro_rules! under_both {
    ($($test:ident,)*) => {
        $(crate::support::mpi::under!($test: mpich Mpich, open_mpi OpenMpi);)*
    };
}

/// Makes a test under each [`Mpi`] of each function that takes one.
macro_rules! under_every_mpi {
    ($($test:ident,)*) => {
        $(crate::support::mpi::under!($test: mpich Mpich, open_mpi OpenMpi, intel Intel, mvapich Mvapich);)*
    };
}

macro_rules! under {
    ($test:ident: $($name:ident $mpi:ident),*) => {
        mod $test {
            $(
                #[test]
                #[ignore = "needs the MPI that it is named after"]
                fn $name() {
                    super::$test(crate::support::mpi::Mpi::$mpi);
                }
            )*
        }
    };
}
pub(crate) use {under, under_both, under_every_mpi};

/// The prefix that `scripts/install-tools` has given a package from conda-forge or PyPI.
pub fn installed(package: &str) -> PathBuf {
    let cache = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let cache = cache.unwrap_or_else(|| std::env::home_dir().unwrap().join(".cache"));
    let prefix = cache.join("rankspan").join(package);
    assert!(prefix.exists(), "{} is missing; scripts/test installs it", prefix.display());
    prefix
}

pub fn source(name: &str) -> PathBuf {
    repository().join("tests/programs/mpi").join(name)
}

impl Mpi {
    /// `None` for Debian's. `RANKSPAN_TEST_MPICH` and `RANKSPAN_TEST_OPENMPI` name others in their place.
    pub fn prefix(self) -> Option<PathBuf> {
        match self {
            Self::Mpich => std::env::var_os("RANKSPAN_TEST_MPICH").map(Into::into),
            Self::OpenMpi => std::env::var_os("RANKSPAN_TEST_OPENMPI").map(Into::into),
            Self::Intel => Some(installed("intel-mpi")),
            Self::Mvapich => Some(installed("mvapich")),
        }
    }

    pub fn tool(self, name: &str) -> String {
        match self.prefix() {
            Some(prefix) => format!("{}/bin/{name}", prefix.display()),
            None if self == Self::Mpich => format!("{name}.mpich"),
            None => format!("{name}.openmpi"),
        }
    }

    /// `flags` come last, and may name another output than `app`.
    pub fn compile(self, sandbox: &Sandbox, source: &Path, flags: &str) {
        let compiler = match source.extension().unwrap().to_str() {
            Some("c") => "mpicc",
            Some("cpp") => "mpicxx",
            _ => "mpif90",
        };
        let mut command = sandbox.command(self.tool(compiler));
        command
            .args(["-g", "-Wall", "-Wextra", "-Werror", "-o", "app"])
            .arg(source)
            .args(flags.split_whitespace());
        if let Some(prefix) = self.prefix() {
            command.arg(format!("-Wl,-rpath,{}/lib", prefix.display()));
        }
        // conda-forge's wrappers would look for its own compilers.
        command.envs([("MPICH_CC", "gcc"), ("MPICH_CXX", "g++"), ("MPICH_FC", "gfortran")]);
        command.envs([("OMPI_CC", "gcc"), ("OMPI_CXX", "g++"), ("OMPI_FC", "gfortran")]);
        Finished::of(self.configure(&mut command)).expect_code(0);
    }

    /// Adds `mpiexec` and its options to a command. The ranks talk through shared memory alone.
    pub fn launch<'a>(self, command: &'a mut Command, words: &str) -> &'a mut Command {
        self.configure(command.arg(self.tool("mpiexec")).args(words.split_whitespace()))
    }

    pub fn configure(self, command: &mut Command) -> &mut Command {
        let settings = "OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1 \
                        PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_pml=ob1 OMPI_MCA_btl=^tcp,ofi,uct,openib \
                        OMPI_MCA_oob_tcp_if_include=lo UCX_TLS=self,sm FI_PROVIDER=shm HYDRA_IFACE=lo \
                        I_MPI_FABRICS=shm I_MPI_HYDRA_IFACE=lo";
        if self == Self::Intel {
            let prefix = installed("intel-mpi");
            command.env("LD_LIBRARY_PATH", prefix.join("lib")).env("I_MPI_ROOT", prefix);
        }
        command.envs(settings.split_whitespace().filter_map(|setting| setting.split_once('=')))
    }

    /// `rankspan run --sample all -- mpiexec WORDS`
    pub fn trace(self, sandbox: &Sandbox, words: &str) -> (Telemetry, Finished) {
        let result = sandbox.export("run --sample all", |run| self.launch(run.arg("--"), words));
        sandbox.assert_no_shared_memory_is_left();
        result
    }
}

/// Checks the comments `= RANK: PEER TAG BYTES LINKS` or `= RANK: ERROR` of a program against the last
/// span of their lines, and that every link leads to a send that fits it.
#[track_caller]
pub fn assert_as_commented(telemetry: &Telemetry, source: &Path) {
    let text = std::fs::read_to_string(source).unwrap();
    let comments = (1..).zip(text.lines()).filter_map(|(number, line)| {
        Some((number, line.split_once("// = ").or(line.split_once("! = "))?))
    });
    let (mut expected, mut found) = (Vec::new(), Vec::new());
    for (number, (code, comment)) in comments {
        for (rank, facts) in comment.split("; ").filter_map(|part| part.split_once(": ")) {
            let here = format!("{} {number}", source.display());
            let span = telemetry.calls().into_iter().rfind(|span| {
                span.resource["hpc.rank"] == rank
                    && span.show("code.file.path code.line.number") == here
            });
            let shown = span
                .filter(|span| code.replace("_c(", "(").contains(&format!("{}(", span.name)))
                .map(|span| match span.failed {
                    true => span.show("error.type"),
                    false => format!(
                        "{} {}",
                        span.show("hpc.peer.rank hpc.tag hpc.bytes"),
                        span.links.len()
                    ),
                });
            expected.push(format!("line {number}, rank {rank}: {facts}"));
            found
                .push(format!("line {number}, rank {rank}: {}", shown.unwrap_or("no span".into())));
        }
    }
    let wrong: Vec<_> =
        found.iter().zip(&expected).filter(|(found, expected)| found != expected).collect();
    assert!(!expected.is_empty() && wrong.is_empty(), "found, and expected: {wrong:#?}");
    assert_links_fit(telemetry);
}

/// Gives the number of links.
#[track_caller]
pub fn assert_links_fit(telemetry: &Telemetry) -> usize {
    let calls = telemetry.calls();
    let links: Vec<_> = calls
        .iter()
        .flat_map(|receive| receive.links.iter().map(move |link| (receive, link)))
        .collect();
    for (receive, (id, link)) in &links {
        let send = telemetry.by_id(id);
        let expected = format!(
            "{} {} {} {}",
            receive.rank(),
            link["hpc.tag"],
            link["hpc.bytes"],
            receive.show("hpc.comm.name")
        );
        assert_eq!(
            (
                &send.resource["hpc.rank"],
                send.show("hpc.peer.rank hpc.tag hpc.bytes hpc.comm.name")
            ),
            (&link["hpc.peer.rank"], expected)
        );
        assert!(
            send.start < receive.end,
            "rank {} receives {} ns before rank {} sends",
            receive.rank(),
            send.start - receive.end,
            send.rank()
        );
    }
    assert_eq!(
        std::collections::BTreeSet::from_iter(links.iter().map(|(_, (id, _))| id)).len(),
        links.len()
    );
    links.len()
}
