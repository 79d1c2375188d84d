//! Regions from the layer around calls through the `mpi` crate.

use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Source};
use tracing_subscriber::prelude::*;

fn main() {
    tracing_subscriber::registry().with(rankspan::layer()).init();
    let universe = tracing::info_span!("start").in_scope(mpi::initialize).unwrap();
    let world = universe.world();
    for iteration in 0..3 {
        let _region = tracing::info_span!("iteration", iteration).entered();
        match world.rank() {
            0 => world.process_at_rank(1).send(&[1.0_f64; 4][..]),
            _ => drop(world.any_process().receive_vec::<f64>()),
        }
        world.barrier();
    }
}
