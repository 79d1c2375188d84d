//! Jobs on several hosts, and under Slurm.
