//! Calls that were meant for each other, and do not match.

use crate::model::hash;
use crate::model::mpi::{self, Shape};
use crate::report::figures::{Figures, Stuck};
use crate::report::site::Site;
use crate::report::steps::Sampled;

/// A sentence that names the two calls, and what to do about it.
pub struct Mismatch(pub String, pub &'static str);

fn hung(figures: &Figures) -> impl Iterator<Item = (u32, &Stuck)> {
    let stuck =
        figures.ranks.iter().filter_map(|(number, rank)| Some((*number, rank.stuck.as_deref()?)));
    stuck.filter(|(_, stuck)| !stuck.has_recovered)
}

fn has_shape(site: &Site, shape: Shape) -> bool {
    mpi::named(&site.operation.name).is_some_and(|function| function.shape == shape)
}

pub fn find(figures: &Figures, sampled: &Sampled) -> Option<Mismatch> {
    hung(figures)
        .find_map(|(rank, stuck)| of_message(rank, stuck, figures, sampled))
        .or_else(|| of_collectives(figures))
}

/// The send is the call that the peer is stuck in, or the last that it made and that nobody received.
fn of_message(
    rank: u32,
    receive: &Stuck,
    figures: &Figures,
    sampled: &Sampled,
) -> Option<Mismatch> {
    let peer = receive.peer.filter(|_| has_shape(&receive.site, Shape::Receive))?;
    let open = figures.ranks.get(&peer)?.stuck.as_deref();
    let open = open.filter(|send| send.peer == Some(rank) && has_shape(&send.site, Shape::Send));
    let name = |stuck: &Stuck| stuck.message_communicator.as_deref().map(hash::text);
    let (site, tag, communicator) =
        open.map(|send| (&send.site, send.tag, name(send))).or_else(|| {
            let send = sampled.unreceived.0.get(&(peer, rank))?;
            Some((&figures.sites[send.site], send.tag, send.communicator))
        })?;
    let tags = receive.tag.zip(tag).filter(|(wanted, sent)| wanted != sent);
    let is_elsewhere = name(receive)? != communicator?;
    let (wanted, sent, advice) = match (tags, is_elsewhere) {
        (Some((wanted, sent)), false) => (
            format!("tag {wanted}"),
            format!("tag {sent}"),
            "Give the send and the receive the same tag.",
        ),
        (None, true) => (
            format!("a message on {}", receive.message_communicator.as_ref()?),
            "it on another communicator".into(),
            "Give the send and the receive the same communicator.",
        ),
        _ => return None,
    };
    Some(Mismatch(
        format!(
            "Rank {rank} waits for {wanted} in {}, but rank {peer} sends {sent}, in {site}.",
            receive.site
        ),
        advice,
    ))
}

fn of_collectives(figures: &Figures) -> Option<Mismatch> {
    let mut first_by_communicator = std::collections::BTreeMap::new();
    hung(figures).find_map(|(rank, stuck)| {
        let communicator = stuck.communicator.as_ref()?;
        let (other, first): (u32, &Stuck) = *first_by_communicator.entry(communicator).or_insert((rank, stuck));
        (first.site.operation != stuck.site.operation).then(|| {
            let text = format!("The ranks are in different collectives on {communicator}: rank {other} in {}, and rank {rank} in {}.", first.site, stuck.site);
            Mismatch(text, "Make all ranks call the same collectives in the same order.")
        })
    })
}
