//! The `rankspan` command.

fn main() -> std::process::ExitCode {
    rankspan::cli::main()
}
