//! Budgets that are earned bit by bit, up to a limit.

#[derive(Clone, Copy)]
pub struct Allowance {
    left: f64,
    most: f64,
}

impl Allowance {
    /// It starts full.
    pub fn new(most: f64) -> Self {
        Self { left: most, most }
    }

    pub fn earn(&mut self, amount: f64) {
        self.left = (self.left + amount).min(self.most);
    }

    /// It may be overdrawn, and then has to be earned back.
    pub fn spend(&mut self, amount: u64) {
        self.left -= amount as f64;
    }

    pub fn left(&self) -> u64 {
        self.left as u64
    }
}

/// One rank decides to keep a step for all of the node's, which are read later. So what it expects
/// them to take is set aside, or it could choose many more steps before any of that has been spent.
pub struct SpanBudget {
    spent: Allowance,
    promised: Allowance,
    is_being_spent: bool,
}

impl SpanBudget {
    pub fn new(most: f64) -> Self {
        let full = Allowance::new(most);
        Self { spent: full, promised: full, is_being_spent: false }
    }

    /// Once a round. After one in which no rank has spent anything, the estimates have served.
    pub fn earn(&mut self, spans: f64) {
        if !std::mem::take(&mut self.is_being_spent) {
            self.promised = self.spent;
        }
        self.spent.earn(spans);
        self.promised.earn(spans);
    }

    pub fn promise(&mut self, spans: u64) {
        self.promised.spend(spans);
    }

    pub fn spend(&mut self, spans: u64) {
        self.spent.spend(spans);
        self.is_being_spent = true;
    }

    /// For the steps that have been chosen.
    pub fn left(&self) -> u64 {
        self.spent.left()
    }

    /// For further steps.
    pub fn unpromised(&self) -> u64 {
        self.left().min(self.promised.left())
    }
}
