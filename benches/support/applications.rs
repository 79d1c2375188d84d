//! Inputs for Debian's LAMMPS, GROMACS and Quantum ESPRESSO.

use super::commands::{Result, command, output, program};
use std::path::Path;

/// Leaves `melt.lammps`, `water.tpr` and `silicon.in` in the folder. The water is a slab at one end of its box.
pub fn prepare(folder: &Path) -> Result<()> {
    for name in ["melt.lammps", "water.mdp", "water.top", "silicon.in"] {
        std::fs::copy(program(name), folder.join(name))?;
    }
    for line in [
        "gmx solvate -cs spc216 -box 5 3 3 -o slab.gro -p water.top",
        "gmx editconf -f slab.gro -noc -translate 0 0 0.5 -box 5 3 8 -o water.gro",
        "gmx grompp -f water.mdp -c water.gro -p water.top -o water.tpr -maxwarn 2",
    ] {
        output(&mut command(folder, line));
    }
    Ok(())
}
