//! The order in which a rank posted its receives, which is the order in which MPI matches them.

use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// Beyond this many pending receives, the oldest are taken for ones whose end was not recorded.
const MOST_PENDING: usize = 1 << 12;

#[derive(Default)]
pub struct Receives {
    posted: u64,
    /// The pending receives: the place of each request in posting order, and the reverse.
    places: FxHashMap<u64, u64>,
    requests: BTreeMap<u64, u64>,
    /// How many receives were given up, because their end was not recorded.
    abandoned: u64,
}

impl Receives {
    pub fn begin(&mut self, request: u64) {
        self.posted += 1;
        self.requests.insert(self.posted, request);
        if let Some(earlier) = self.places.insert(request, self.posted) {
            self.requests.remove(&earlier);
            self.abandoned += 1;
        }
        if let Some(oldest) =
            self.requests.values().next().filter(|_| self.places.len() > MOST_PENDING)
        {
            self.cancel(*oldest);
            self.abandoned += 1;
        }
    }

    /// Completes a receive, and gives its place in posting order. A blocking one has no request.
    pub fn end(&mut self, request: Option<u64>) -> u64 {
        request.and_then(|request| self.cancel(request)).unwrap_or_else(|| {
            self.posted += 1;
            self.posted
        })
    }

    pub fn cancel(&mut self, request: u64) -> Option<u64> {
        let place = self.places.remove(&request)?;
        self.requests.remove(&place);
        Some(place)
    }

    /// Whether an earlier receive may have taken a message that is not known yet. An archive does not
    /// say which source and tag a pending receive asks for.
    pub fn is_any_open_before(&self, place: u64) -> bool {
        self.abandoned > 0 || self.requests.keys().next().is_some_and(|first| *first < place)
    }

    pub fn without_end(&self) -> u64 {
        self.abandoned + self.places.len() as u64
    }
}
