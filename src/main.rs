//! The `rankspan` command.

/// Rust's runtime changes what a job must inherit, so this runs before it.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = rankspan::cli::record_inherited;

fn main() -> std::process::ExitCode {
    rankspan::cli::main()
}
