//! Jobs and agents that end badly.
