// Five steps, each a region with two kernels.
#include <Kokkos_Core.hpp>
#include <cstdio>

int main(int argc, char **argv) {
    Kokkos::ScopeGuard kokkos(argc, argv);
    Kokkos::View<double *> field(Kokkos::ViewAllocateWithoutInitializing("field"), 1000);
    double sum = 0;
    for (int step = 0; step < 5; step++) {
        Kokkos::Profiling::pushRegion("time step");
        Kokkos::parallel_for("fill", 1000, KOKKOS_LAMBDA(int place) { field(place) = step; });
        Kokkos::parallel_reduce("norm", 1000, KOKKOS_LAMBDA(int place, double &own) { own += field(place); }, sum);
        Kokkos::Profiling::popRegion();
    }
    std::printf("%.0f\n", sum);
}
