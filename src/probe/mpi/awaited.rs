//! Tells the agent whom a call waits for, so that it can explain a hang.

use super::Handle;
use crate::buffer::layout::{Awaited, Word};
use crate::buffer::local;
use crate::model::hash;
use std::sync::atomic::Ordering;

const REMEMBERED_SENDS: usize = 64;

/// The destinations of one thread's latest send requests. One that was forgotten counts as unknown.
pub struct Destinations([(Handle, Option<u32>); REMEMBERED_SENDS]);

impl Destinations {
    pub const fn new() -> Self {
        Self([(0, None); REMEMBERED_SENDS])
    }

    /// Records a new request. Every one must come here, since it may have the handle of an earlier
    /// send.
    #[inline(always)]
    pub fn note(&mut self, request: Handle, destination: Option<u32>) {
        self.0[place(request)] = (request, destination);
    }

    #[inline(always)]
    pub fn of(&self, request: Handle) -> Option<u32> {
        let (known, destination) = self.0[place(request)];
        destination.filter(|_| known == request)
    }
}

#[inline(always)]
fn place(request: Handle) -> usize {
    hash::fold(request as u64) as usize % REMEMBERED_SENDS
}

/// Lists the peers of a wait's requests.
pub struct Peers<'a> {
    list: &'a Awaited,
    count: usize,
    /// The peer, as long as all requests have the same one.
    only: Option<u32>,
}

impl<'a> Peers<'a> {
    #[inline(always)]
    pub fn new(list: &'a Awaited) -> Self {
        Self { list, count: 0, only: None }
    }

    #[inline(always)]
    pub fn add(&mut self, peer: Option<u32>) {
        self.only = peer.filter(|_| self.count == 0 || self.only == peer);
        match peer.zip(self.list.peers.get(self.count)) {
            Some((peer, word)) => {
                word.set(peer.into());
                self.count += 1;
            }
            None => self.count = usize::MAX,
        }
    }

    /// Gives the peer, if there is just one.
    #[inline(always)]
    pub fn publish(self) -> Option<u32> {
        self.list.count.set(self.count as u64);
        self.only
    }
}

/// A communicator's entry in the buffer, which says that this rank belongs to it.
#[derive(Default)]
pub struct CommunicatorEntry(Option<&'static Word>);

impl CommunicatorEntry {
    pub fn new(name: u32) -> Self {
        let claim = |entry: &&Word| {
            entry.0.compare_exchange(0, name.into(), Ordering::Relaxed, Ordering::Relaxed).is_ok()
        };
        Self(local::writer_ref().and_then(|writer| writer.process.communicators.iter().find(claim)))
    }

    /// MPI allows one collective at a time on a communicator, so this has one writer.
    #[inline(always)]
    pub fn count_collective(&self) {
        self.0.inspect(|entry| entry.add(1 << 32));
    }
}

impl Drop for CommunicatorEntry {
    fn drop(&mut self) {
        self.0.inspect(|entry| entry.set(0));
    }
}
