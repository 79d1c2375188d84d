//! A region of an archive: an MPI function, or else a part of the program.

use crate::import::mpi::{self, StepRole};
use crate::model::Category;
use crate::model::mpi::{Shape, function_named};

/// The names of `OTF2_Paradigm`'s values, from zero.
const PARADIGMS: &str = "unknown user compiler openmp mpi cuda measurement pthread hmpp ompss \
    hardware gaspi upc shmem winthread qtthread acethread tbbthread openacc opencl mtapi sampling \
    none hip kokkos";

pub struct Region {
    pub name: String,
    /// What the tracer instrumented to get the region.
    pub paradigm: Option<&'static str>,
    /// The file and the line where the region begins.
    pub place: Option<(String, u32)>,
    /// `None` unless the region is an MPI function.
    pub mpi_category: Option<Category>,
    pub may_end_step: bool,
    pub is_send_receive: bool,
}

impl Region {
    pub fn new(name: &str, paradigm: u8, place: Option<(String, u32)>) -> Self {
        let paradigm = PARADIGMS.split_whitespace().nth(paradigm.into());
        let function = mpi_name(name, paradigm);
        let shape = function.as_deref().and_then(function_named).map(|it| it.shape);
        Self {
            paradigm,
            place,
            mpi_category: function
                .as_deref()
                .map(|it| mpi::category(it).unwrap_or(Category::Internal)),
            may_end_step: function.as_deref().is_some_and(|it| StepRole::of(it) == StepRole::Ends),
            is_send_receive: matches!(shape, Some(Shape::SendReceive { .. })),
            name: function.unwrap_or_else(|| name.into()),
        }
    }

    /// False for a wait, in which EZTrace records the end of a non-blocking collective with no sizes.
    pub fn is_collective(&self) -> bool {
        matches!(self.mpi_category, Some(Category::Collective | Category::Barrier | Category::Comm))
    }
}

/// The plain C name, if the region is an MPI function. Not every tracer gives those their paradigm,
/// and some spell them `mpi_send_` or `MPI_Send()`.
fn mpi_name(name: &str, paradigm: Option<&str>) -> Option<String> {
    let (prefix, rest) = name.split(['(', ' ']).next()?.split_once('_')?;
    let upper = ["MPI", "MPIX"].into_iter().find(|known| known.eq_ignore_ascii_case(prefix))?;
    let plain = mpi::plain_name(&format!("{upper}_"), rest.trim_end_matches('_'));
    let is_mpi = match paradigm {
        Some("mpi") => true,
        Some("compiler") => false,
        _ => prefix == upper || mpi::category(&plain).is_some(),
    };
    is_mpi.then_some(plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_mpi_function_is_known_in_every_spelling_and_a_function_of_the_program_is_not() {
        for name in ["MPI_Allreduce", "mpi_allreduce_", "MPI_Allreduce() C", "MPI_ALLREDUCE"] {
            assert_eq!(mpi_name(name, Some("user")).as_deref(), Some("MPI_Allreduce"));
        }
        assert_eq!(mpi_name("mpi_setup", Some("user")), None);
        assert_eq!(mpi_name("MPI_Helper(int)", Some("compiler")), None);
    }
}
