//! Has the kernel copy a thread's registers and stack into a ring, on its CPU clock or at a breakpoint.

use super::registers::{self, Registers, Snapshot};
use perf_event::data::Record;
use perf_event::events::{Breakpoint, Software};
use perf_event::{Builder, Clock, SampleFlag};
use std::io;
use std::os::fd::AsRawFd;

/// A record has at most 64 KiB, and about this many of them besides the stack.
const LARGEST_RECORD: usize = (1 << 16) - 8;
const RECORD_OVERHEAD: usize = 504;
pub const SMALLEST_RING: usize = 1 << 14;
pub const LARGEST_RING: usize = 1 << 19;
/// `PERF_EVENT_IOC_REFRESH` and `PERF_EVENT_IOC_PERIOD`, for which the crate has no methods.
const REFRESH: libc::Ioctl = libc::_IO(b'$' as u32, 2);
const SET_PERIOD: libc::Ioctl = libc::_IOW::<u64>(b'$' as u32, 4);

pub struct PerfEvent {
    sampler: perf_event::Sampler,
    /// How many samples the ring holds.
    pub slots: usize,
    /// Without privileges, the CPU clock gives no samples while the thread is in the kernel.
    pub sees_kernel: bool,
    period_ns: u64,
}

pub enum PerfRecord<'a> {
    Sample {
        monotonic_ns: u64,
        seconds: f64,
        snapshot: Box<Snapshot<'a>>,
    },
    /// The thread has loaded code, or started another thread.
    NewCode,
    NewThread,
    /// This many samples found the ring full.
    Lost(u64),
}

fn period_ns(rate: f64) -> u64 {
    (1e9 / rate) as u64
}

impl PerfEvent {
    /// The ring is smaller than `ring_bytes` where the limit on locked memory demands it.
    pub fn on_cpu_clock(thread: u32, rate: f64, ring_bytes: usize) -> io::Result<Self> {
        let mut builder = Builder::new(Software::CPU_CLOCK);
        builder.sample_period(period_ns(rate)).mmap(true).task(true).enabled(true);
        let mut open = |sees_kernel: bool, ring_bytes| {
            let event = Self::open(builder.exclude_kernel(!sees_kernel), thread, ring_bytes, 2)?;
            Ok(Self { sees_kernel, period_ns: period_ns(rate), ..event })
        };
        let mut open =
            |ring_bytes| open(true, ring_bytes).or_else(|_: io::Error| open(false, ring_bytes));
        open(ring_bytes).or_else(|_| open(SMALLEST_RING))
    }

    /// It takes no sample until [`Self::allow_samples`].
    pub fn at_breakpoint(thread: u32, address: u64, slots: usize) -> io::Result<Self> {
        let mut builder = Builder::new(Breakpoint::execute(address));
        Self::open(builder.sample_period(1), thread, LARGEST_RING / 4, slots)
    }

    fn open(
        builder: &mut Builder<'_>,
        thread: u32,
        ring_bytes: usize,
        slots: usize,
    ) -> io::Result<Self> {
        let record_bytes = (ring_bytes / slots).min(LARGEST_RECORD);
        builder
            .observe_pid(thread as i32)
            .sample(SampleFlag::TIME | SampleFlag::REGS_USER | SampleFlag::STACK_USER)
            .sample_regs_user(registers::sampled().map(|(number, _)| 1 << number).sum())
            .sample_stack_user((record_bytes - RECORD_OVERHEAD) as u32)
            .clockid(Clock::MONOTONIC);
        let sampler = builder.build()?.sampled(ring_bytes)?;
        Ok(Self { sampler, slots: ring_bytes / record_bytes, sees_kernel: false, period_ns: 0 })
    }

    /// Call it after [`Self::drain`], because a sample stands for the period in force when it is read.
    pub fn set_rate(&mut self, rate: f64) {
        let period = period_ns(rate);
        if period != self.period_ns {
            // SAFETY: the descriptor is this event's, and the request only reads the one number.
            let status =
                unsafe { libc::ioctl(self.sampler.as_raw_fd(), SET_PERIOD, &raw const period) };
            self.period_ns = if status == 0 { period } else { self.period_ns };
        }
    }

    /// The event switches itself off after this many more samples, so a breakpoint cannot slow a loop.
    pub fn allow_samples(&mut self, count: usize) {
        if count > 0 {
            // SAFETY: the descriptor is this event's, and the request takes a plain number.
            unsafe { libc::ioctl(self.sampler.as_raw_fd(), REFRESH, count) };
        }
    }

    pub fn drain(&mut self, mut each: impl FnMut(PerfRecord<'_>)) {
        let seconds = self.period_ns as f64 * 1e-9;
        // The kernel may fill the ring as fast as it is read.
        for _ in 0..self.slots * 1_000 {
            let Some(record) = self.sampler.next_record() else { break };
            match record.parse_record() {
                Ok(Record::Sample(sample)) => {
                    let mut registers: Registers = [None; _];
                    let values = sample.regs_user().into_iter().flat_map(|it| it.regs.iter());
                    registers::sampled()
                        .zip(values)
                        .for_each(|((_, own), value)| registers[own] = Some(*value));
                    let snapshot =
                        Snapshot { registers, stack: sample.stack_user().unwrap_or_default() };
                    let monotonic_ns = sample.time().unwrap_or(0);
                    each(PerfRecord::Sample {
                        monotonic_ns,
                        seconds,
                        snapshot: Box::new(snapshot),
                    });
                }
                Ok(Record::Mmap(_)) => each(PerfRecord::NewCode),
                Ok(Record::Fork(task)) if task.pid == task.ppid => each(PerfRecord::NewThread),
                Ok(Record::Lost(lost)) => each(PerfRecord::Lost(lost.lost)),
                _ => {}
            }
        }
    }
}
