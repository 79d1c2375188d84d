//! Budgets that refill at some rate, up to a limit.

#[derive(Clone, Copy)]
pub struct TokenBucket {
    tokens: f64,
    capacity: f64,
}

impl TokenBucket {
    pub fn full(capacity: f64) -> Self {
        Self { tokens: capacity, capacity }
    }

    pub fn refill(&mut self, tokens: f64) {
        self.tokens = (self.tokens + tokens).min(self.capacity);
    }

    /// It stays as full as it was.
    fn resize(&mut self, capacity: f64) {
        *self = Self { tokens: self.tokens * capacity / self.capacity, capacity };
    }

    /// The bucket may be overdrawn, and then has nothing available until the debt has been refilled.
    pub fn take(&mut self, tokens: u64) {
        self.tokens -= tokens as f64;
    }

    pub fn available(&self) -> u64 {
        self.tokens as u64
    }
}

/// A bucket of spans with reservations.
///
/// One rank decides to keep a step for all ranks of the node, which are read later. Without reserving
/// what they will take, it could keep many more steps before any of those spans had been taken.
pub struct SpanBucket {
    actual: TokenBucket,
    with_reservations: TokenBucket,
    was_used: bool,
}

impl SpanBucket {
    pub fn full(capacity: f64) -> Self {
        let full = TokenBucket::full(capacity);
        Self { actual: full, with_reservations: full, was_used: false }
    }

    /// Call it once a round. After a round in which no span was taken, the reservations are dropped.
    pub fn refill(&mut self, spans: f64) {
        if !std::mem::take(&mut self.was_used) {
            self.with_reservations = self.actual;
        }
        self.actual.refill(spans);
        self.with_reservations.refill(spans);
    }

    pub fn resize(&mut self, capacity: f64) {
        self.actual.resize(capacity);
        self.with_reservations.resize(capacity);
    }

    pub fn reserve(&mut self, spans: u64) {
        self.with_reservations.take(spans);
    }

    pub fn take(&mut self, spans: u64) {
        self.actual.take(spans);
        self.was_used = true;
    }

    /// What the steps that are being kept may take.
    pub fn available(&self) -> u64 {
        self.actual.available()
    }

    /// What further steps may take.
    pub fn unreserved(&self) -> u64 {
        self.available().min(self.with_reservations.available())
    }
}
