//! Regions from the layer and from the C library around calls through the `mpi` crate.

use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Source};
use tracing_subscriber::prelude::*;

unsafe extern "C" {
    safe fn rankspan_begin(name: &[u8; 9]) -> u64;
    safe fn rankspan_end(region: u64);
}

fn main() {
    tracing_subscriber::registry().with(rankspan::layer()).init();
    let universe = tracing::info_span!("start").in_scope(mpi::initialize).unwrap();
    let world = universe.world();
    for iteration in 0..3 {
        let _region = tracing::info_span!("iteration", iteration).entered();
        let exchange = rankspan_begin(b"exchange\0");
        match world.rank() {
            0 => world.process_at_rank(1).send(&[1.0_f64; 4][..]),
            _ => drop(world.any_process().receive_vec::<f64>()),
        }
        rankspan_end(exchange);
        world.barrier();
    }
}
