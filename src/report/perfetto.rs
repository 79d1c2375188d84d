//! The kept steps in the JSON trace format that Perfetto's viewer opens.
//!
//! A rank is a process, with a track for its steps and one for each thread. A message is a flow.

use super::Analysis;
use super::figures::Figures;
use super::steps::{Call, Step};
use anyhow::Result;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use std::io::Write;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Track {
    Steps,
    Thread(Option<u32>),
}

struct Writer<'a> {
    out: &'a mut dyn Write,
    figures: &'a Figures,
    /// Times count from here, since microseconds since 1970 would lose the nanoseconds.
    origin: u64,
    /// The viewer wants thread ids that differ across processes.
    tracks: FxHashMap<(u32, Track), usize>,
    flows: u64,
}

impl Analysis {
    pub fn write_perfetto(&mut self, out: &mut dyn Write) -> Result<()> {
        let about = json!({"job": self.report.job, "run": self.report.run});
        write!(out, r#"{{"displayTimeUnit":"ns","otherData":{about},"traceEvents":["#)?;
        let figures = &self.figures;
        let origin = self.sampled_period.as_ref().map_or(0, |period| period.start);
        let mut writer = Writer { out, figures, origin, tracks: FxHashMap::default(), flows: 0 };
        writer.name_processes()?;
        self.steps.for_each(figures, |step| writer.step(step))?;
        Ok(out.write_all(b"\n]}\n")?)
    }
}

/// Process 0 would be the kernel's idle task.
fn process(rank: u32) -> u64 {
    u64::from(rank) + 1
}

impl Writer<'_> {
    fn name_processes(&mut self) -> Result<()> {
        for (place, (number, rank)) in self.figures.ranks.iter().enumerate() {
            let host = rank.host.as_ref().map(|host| format!(" ({host})")).unwrap_or_default();
            let (pid, name) = (process(*number), format!("rank {number}{host}"));
            let named =
                json!({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}});
            write!(self.out, "{}\n{named}", if place == 0 { "" } else { "," })?;
            let order = json!({"sort_index": number});
            self.event(
                &json!({"ph": "M", "name": "process_sort_index", "pid": pid, "args": order}),
            )?;
        }
        Ok(())
    }

    fn event(&mut self, event: &Value) -> Result<()> {
        self.out.write_all(b",\n")?;
        Ok(serde_json::to_writer(&mut self.out, event)?)
    }

    /// Writes an event at a time on a track, which is named when it is first used.
    fn place(&mut self, mut event: Value, (rank, track): (u32, Track), ns: u64) -> Result<()> {
        let (pid, new) = (process(rank), self.tracks.len() + 1);
        let id = *self.tracks.entry((rank, track)).or_insert(new);
        // Thread ids start above the process ids, or the viewer would take them for main threads.
        let tid =
            id as u64 + self.figures.ranks.keys().next_back().map_or(0, |last| process(*last));
        if id == new {
            let name = match track {
                Track::Steps => "steps".into(),
                Track::Thread(None) => "calls".into(),
                Track::Thread(Some(thread)) => format!("thread {thread}"),
            };
            self.event(&json!({"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": name}}))?;
        }
        let time = microseconds(ns.saturating_sub(self.origin));
        (event["pid"], event["tid"], event["ts"]) = (pid.into(), tid.into(), time.into());
        self.event(&event)
    }

    fn step(&mut self, step: &Step) -> Result<()> {
        for (rank, lane) in step.lanes(&self.figures.sites).iter().filter(|_| !step.is_continuation)
        {
            let details = json!({"step": step.key.number, "compute_seconds": lane.compute_seconds});
            let event = slice(step.name(), "step", lane.time.end - lane.time.start, details);
            self.place(event, (*rank, Track::Steps), lane.time.start)?;
        }
        let track = |call: &Call| (call.rank, Track::Thread(call.thread));
        for call in step.calls_by_start() {
            let site = &self.figures.sites[call.site];
            let details = json!({"place": site.place(), "peer": call.peer, "bytes": call.bytes, "error": call.error});
            let operation = &site.operation;
            let event =
                slice(&operation.name, operation.category.name(), call.end - call.start, details);
            self.place(event, track(call), call.start)?;
        }
        for (send, receive) in step.messages() {
            self.flows += 1;
            let id = self.flows;
            let flow = |phase| json!({"ph": phase, "cat": "message", "name": "message", "id": id});
            // The viewer points an arrow at whichever slice starts later, and a receive may have
            // started first. So the flow ends at a slice of its own, at the end of the receive.
            let arrival = receive.end.saturating_sub(1).max(receive.start);
            let details = json!({"from": send.rank, "bytes": send.bytes});
            self.place(flow("s"), track(send), send.start)?;
            self.place(flow("f"), track(receive), arrival)?;
            self.place(slice("arrival", "message", 0, details), track(receive), arrival)?;
        }
        Ok(())
    }
}

fn microseconds(ns: u64) -> f64 {
    ns as f64 / 1e3
}

fn slice(name: &str, category: &str, ns: u64, mut details: Value) -> Value {
    details.as_object_mut().into_iter().for_each(|all| all.retain(|_, value| !value.is_null()));
    json!({"ph": "X", "name": name, "cat": category, "dur": microseconds(ns), "args": details})
}
