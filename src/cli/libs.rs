//! `rankspan libs`

use super::print;
use crate::launch::linking;
use std::process::ExitCode;

/// Print the compiler and linker flags for the C API and the GASP entry points
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  cc app.c $(rankspan libs)\n  gfortran $(rankspan libs folder)/rankspan.f90 app.f90 $(rankspan libs)"
)]
pub struct Arguments {
    #[arg(value_enum, default_value = "shared")]
    what: What,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum What {
    /// The flags for the shared library
    Shared,
    /// The flags for the static library
    Static,
    /// The folder that has the libraries, the header, the Fortran module and the UPC adapter
    Folder,
}

pub fn execute(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    let folder = linking::unpack()?;
    let line = match arguments.what {
        What::Shared => linking::flags(&folder, false),
        What::Static => linking::flags(&folder, true),
        What::Folder => folder,
    };
    print(line + "\n")?;
    Ok(ExitCode::SUCCESS)
}
