//! Tells the user's own code from libraries and runtimes, by the paths of its files.

use crate::model::attributes::Location;
use std::path::Path;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Program,
    /// Somebody else's code that does the program's work, such as a solver.
    Library,
    /// The C library, and the runtime libraries of languages.
    System,
    /// It only passes calls on to MPI.
    Binding,
    OpenMp,
    /// MPI itself, the libraries beneath it, and the probe.
    Runtime,
}

/// By parts of a module's path. The first match counts.
const MODULES: [(Origin, &str); 5] = [
    (
        Origin::Binding,
        "/mpi4py/ /libboost_mpi /libmpicxx /libmpichcxx /libmpi_cxx /libcaf_ /libPstream",
    ),
    (
        Origin::Runtime,
        "/librankspan /libmpi. /libmpi_ /libmpich /libmpifort /libopen-pal /libopen-rte /mca_ /libmca_ \
         /libpmix /libucp. /libucs. /libuct /libfabric. /libpsm /liboshmem. /libsma.",
    ),
    (Origin::OpenMp, "/libgomp /libomp. /libiomp /libnvomp /libcraymp"),
    (
        Origin::System,
        "/libc.so /libc-2. /libm.so /libm-2. /libmvec /ld-linux /ld-2. /libpthread /librt. /libdl. /libgcc_s \
         /libstdc++ /libc++ /libgfortran /libifcore /libintlc /libimf /libevent /lib-dynload/ /libpython /bin/python",
    ),
    (
        Origin::Library,
        "/libpetsc /libslepc /libHYPRE /libtrilinos /libOpenFOAM /libhdf5 /libnetcdf /libpnetcdf /libadios \
         /libblas /libopenblas /liblapack /libscalapack /libmkl /libsci_ /libfftw /site-packages/ /dist-packages/",
    ),
];
/// What a system has installed here is not the user's, unless it is the program itself.
const SYSTEM_FOLDERS: [&str; 4] = ["/usr/lib/", "/usr/lib64/", "/lib/", "/lib64/"];

/// By parts of a source file's path, for what is compiled or imported into the program.
const SOURCES: [(Origin, &str); 3] = [
    (Origin::Binding, "/ompi/mpi/cxx/ /mpicxx.h /boost/mpi/ /mpi4py/ /mpi-0."),
    (Origin::Library, "/site-packages/ /dist-packages/ /.cargo/registry/ /petsc/src/"),
    (
        Origin::System,
        "/usr/include/ /include/c++/ /lib/gcc/ /rustc/ /library/core/ /lib/python3 <frozen",
    ),
];
/// By the beginnings of functions' names, for bindings that are linked into the program. OpenCoarrays jumps to
/// the last three, so that its own entry points are not on the stack.
const BINDING_FUNCTIONS: [&str; 7] = [
    "mpi::",
    "<mpi::",
    "MPI::",
    "_gfortran_caf_",
    "sync_images_internal",
    "finalize_internal",
    "internal_co_reduce",
];

fn find(table: &[(Origin, &str)], path: &str) -> Option<Origin> {
    let is_match = |parts: &str| parts.split_whitespace().any(|part| path.contains(part));
    table.iter().find(|(_, parts)| is_match(parts)).map(|(origin, _)| *origin)
}

impl Origin {
    pub fn of_module(path: &Path) -> Self {
        let path = path.to_string_lossy();
        let is_installed =
            SYSTEM_FOLDERS.iter().any(|it| path.starts_with(it)) && path.contains(".so");
        find(&MODULES, &path).unwrap_or(if is_installed { Self::Library } else { Self::Program })
    }

    /// The origin of one function in a module that has this origin.
    pub fn of_function(self, Location { file, function, .. }: &Location) -> Self {
        let name = function.as_deref().unwrap_or_default();
        match file {
            _ if self > Self::Library => self,
            _ if BINDING_FUNCTIONS.iter().any(|it| name.starts_with(it)) => Self::Binding,
            None if name == "_start" => Self::System,
            _ => file.as_deref().and_then(|file| find(&SOURCES, file)).unwrap_or(self),
        }
    }

    /// Whether it is MPI, or only stands between the program and MPI.
    pub fn is_mpi(self) -> bool {
        matches!(self, Self::Binding | Self::Runtime)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_that_is_inlined_into_the_program_is_not_the_users() {
        let origin = |module: &str, file: &str| {
            let location = Location { file: Some(file.into()), ..Location::default() };
            Origin::of_module(module.as_ref()).of_function(&location)
        };
        assert_eq!(origin("/home/a/solver", "/home/a/mesh.cpp"), Origin::Program);
        assert_eq!(origin("/home/a/solver", "/usr/include/c++/12/vector"), Origin::System);
        assert_eq!(origin("/home/a/lib/libpetsc.so.3", "/home/a/rvector.c"), Origin::Library);
        assert_eq!(origin("/usr/lib/libmpi.so.40", "/usr/include/string.h"), Origin::Runtime);
    }
}
