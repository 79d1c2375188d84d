//! A budget that fills up as time passes.

pub struct Allowance {
    left: f64,
    a_second: f64,
    most: f64,
}

impl Allowance {
    /// It starts full.
    pub fn new(a_second: f64, most: f64) -> Self {
        Self { left: most, a_second, most }
    }

    pub fn earn(&mut self, seconds: f64) {
        self.left = (self.left + seconds * self.a_second).min(self.most);
    }

    /// It may be overdrawn, and then has to be earned back.
    pub fn spend(&mut self, amount: u64) {
        self.left -= amount as f64;
    }

    pub fn left(&self) -> u64 {
        self.left as u64
    }
}
