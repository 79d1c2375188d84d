"""Builds rankspan with Spack 1.0 or later. docs/install.md has the commands."""

from pathlib import Path

from spack.package import (
    Executable,
    bash_completion_path,
    depends_on,
    fish_completion_path,
    license,
    requires,
    run_after,
    version,
    zsh_completion_path,
)
from spack_repo.builtin.build_systems.cargo import CargoPackage


class Rankspan(CargoPackage):
    """Shows why a parallel job is slow or stuck: which rank, which function and line, and what a
    fix would save. Exports MPI calls and the trace files of HPC runtimes to OpenTelemetry."""

    # The sources come from the clone that holds this file.
    git = Path(__file__).resolve().parents[6].as_uri()

    license("MIT OR Apache-2.0")

    version("main", branch="main")

    requires("platform=linux", msg="rankspan runs only on Linux")

    # MPI is no dependency, because the probe finds the job's own MPI at run time.
    depends_on("c", type="build")
    depends_on("rust@1.95:", type="build")

    @property
    def build_args(self):
        return ["--locked"]

    @run_after("install")
    def install_manual_and_completions(self):
        rankspan = Executable(self.prefix.bin.rankspan)
        arguments_by_file = {
            Path(self.prefix.share.man.man1, "rankspan.1"): ["man"],
            bash_completion_path(self.prefix) / "rankspan": ["completions", "bash"],
            zsh_completion_path(self.prefix) / "_rankspan": ["completions", "zsh"],
            fish_completion_path(self.prefix) / "rankspan.fish": ["completions", "fish"],
        }
        for file, arguments in arguments_by_file.items():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(rankspan(*arguments, output=str), encoding="utf-8")
