//! The latest message between each two ranks that no receive has taken. A hang may be due to one.

use super::step::Step;
use crate::agent::data::record::Call;
use crate::model::mpi::{self, Shape};
use crate::report::figures::Figures;
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;

/// By sender and receiver. Only messages to ranks that were stuck are kept.
#[derive(Default)]
pub struct Unreceived(pub BTreeMap<(u32, u32), Call>);

impl Unreceived {
    pub fn add(&mut self, step: &Step, figures: &Figures) {
        let is_stuck = |rank: &u32| figures.ranks.get(rank).is_some_and(|it| it.stuck.is_some());
        let is_send = |call: &Call| {
            mpi::named(&figures.sites[call.site].operation.name)
                .is_some_and(|it| it.shape == Shape::Send)
        };
        for call in step.calls.iter().filter(|call| call.tag.is_some()) {
            if let Some(peer) = call.peer.filter(is_stuck).filter(|_| is_send(call)) {
                self.0.insert((call.rank, peer), call.clone());
            }
        }
        if !self.0.is_empty() {
            let received = FxHashSet::from_iter(step.calls.iter().flat_map(|call| &call.sends));
            self.0.retain(|_, send| !received.contains(&send.id));
        }
    }
}
