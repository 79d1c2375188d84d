//! A budget that is earned bit by bit, up to a limit.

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
