//! Settings that change while a job runs.
