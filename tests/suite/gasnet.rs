//! What GASNet's lines become.

use crate::support::{Finished, Sandbox, Telemetry, example_traces};
use std::collections::BTreeSet;

/// One rank's file. Each line of `body` is `SECONDS TEXT`, or begins with `>` and is taken as it is.
pub fn trace(rank: u32, ranks: u32, body: &str) -> String {
    let header = format!(
        "> Program /opt/solver (pid={}) starting on node{rank} at: Sun Mar  1 12:00:00 2026\n> gex_System_QueryJobSize(): {ranks}\n",
        100 + rank
    );
    let line = |line: &str| match line.split_once(' ') {
        Some((seconds, text)) if seconds != ">" => {
            format!("{rank} {:.6}s> {text}\n", seconds.parse::<f64>().unwrap())
        }
        _ => format!("{rank}{line}\n"),
    };
    header
        .lines()
        .chain(body.lines().map(str::trim).filter(|line| !line.is_empty()))
        .map(line)
        .collect()
}

/// 12:00 on 1 March 2026.
const ORIGIN: u64 = 1_772_366_400_000_000_000;
const FOOTER: &str = "> Total application run time:   9.000000s";

fn import(options: &str, bodies: &[&str]) -> (Telemetry, Finished) {
    let sandbox = Sandbox::new();
    let file = |(rank, body): (u32, &&str)| {
        sandbox.write(&format!("trace.{rank}"), trace(rank, bodies.len() as u32, body))
    };
    sandbox.import(options, &Vec::from_iter((0..).zip(bodies).map(file)))
}

#[test]
fn the_example_gives_a_trace_for_each_step_and_names_the_slow_rank() {
    let (telemetry, finished) = Sandbox::new().import("--job 4711", &example_traces());
    telemetry.assert_whole_traces();
    let steps = telemetry.steps();
    assert_eq!(steps.len(), 13);
    assert_eq!(steps[5].name, "step to BARRIER_WAIT at heat.c:59");
    for step in steps {
        let ranks = telemetry
            .spans
            .iter()
            .filter(|span| span.parent == step.id)
            .map(|span| span.name.as_str());
        assert_eq!(BTreeSet::from_iter(ranks), ["rank 0", "rank 1", "rank 2", "rank 3"].into());
        assert_eq!(telemetry.by_id(&step.links[0].0).name, "run");
    }
    let put = telemetry.named("PUT_NBI_LOCAL")[12];
    let keys = "hpc.runtime.name hpc.category hpc.class hpc.peer.rank hpc.bytes code.file.path code.line.number";
    assert_eq!(put.show(keys), "gasnet put P 2 512 heat.c 55");
    let resource = ["service.name", "host.name", "hpc.job.id", "hpc.rank", "hpc.world.size"]
        .map(|key| &put.resource[key]);
    assert_eq!(resource, ["heat", "node01", "4711", "1", "4"]);
    assert_eq!(
        telemetry.total("hpc.peer.io", "hpc.rank=1 hpc.peer.rank=2 network.io.direction=transmit"),
        12.0 * 512.0
    );
    finished
        .says("4 ranks, 13 steps")
        .says("longest on rank 2")
        .says("heat.c:59 in BARRIER_WAIT")
        .says("in out0");
    assert_eq!(finished.stdout, "");
}

#[test]
fn only_real_durations_take_time_and_nested_time_counts_once() {
    let body = format!(
        "1.0 [a.c:1] (P) PUT: sz =      8,  peer = TM0:0
         2.0 (L) HSL_UNLOCK: holdtime = 500000.000us
         3.0 (B) BARRIER_NOTIFY(team=GASNET_TEAM_ALL,id=0,flags=1)
         4.0 (B) BARRIER_NOTIFYWAIT: notify-wait interval = 1000000.000us
         5.0 (A) AMREQUEST_SHORT_HANDLER: client='c' src=0 handler=200 args:
         5.1 (A) AMREQUEST_SHORT_HANDLER: handler: name='do it' fnptr=0x1 flags=0x9 cdata=(nil)
         5.2 (A) AMREPLY_SHORT: dest=JOB:0 handler=201 flags=0x0 args:
         5.5 (A) AMREQUEST_SHORT_HANDLER: handler execution complete
         6.5 [a.c:9] (B) BARRIER_WAIT: waittime = 2000000.000us
         {FOOTER}"
    );
    let (telemetry, _) = import("", &[&body]);
    for instant in ["PUT", "HSL_UNLOCK", "BARRIER_NOTIFYWAIT"].map(|name| telemetry.only(name)) {
        assert_eq!(instant.start, instant.end);
        assert!(
            telemetry
                .latest("hpc.operation.duration", &format!("hpc.operation.name={}", instant.name))
                .is_empty()
        );
    }
    let (wait, handler) =
        (telemetry.only("BARRIER_WAIT"), telemetry.only("AMREQUEST_SHORT_HANDLER"));
    assert_eq!((wait.start - ORIGIN, wait.end - ORIGIN), (4_500_000_000, 6_500_000_000));
    assert_eq!((&handler.parent, &telemetry.only("AMREPLY_SHORT").parent), (&wait.id, &handler.id));
    assert_eq!(handler.get("gasnet.handler.name"), Some("do it"));
    assert_eq!(telemetry.total("hpc.operation.time", ""), 2.0);
    assert_eq!(telemetry.total("hpc.site.time", "code.line.number=9"), 1.5);
    assert_eq!(telemetry.total("hpc.compute.time", ""), 7.0);
    assert_eq!(telemetry.count("BARRIER_NOTIFY"), 0);

    let histogram =
        &telemetry.latest("hpc.operation.duration", "hpc.operation.name=BARRIER_WAIT")[0].json;
    assert_eq!([&histogram["min"], &histogram["max"], &histogram["sum"]], [2.0; 3]);
    assert_eq!((&histogram["scale"], &histogram["positive"]["offset"]), (&2.into(), &3.into()));
    assert_eq!(histogram["exemplars"][0]["spanId"], wait.id);
}

#[test]
fn barriers_align_clocks_that_differ_and_drift() {
    let rank = |offset: f64, rate: f64, wait: f64| -> String {
        let line = |step| {
            format!(
                "{} (B) BARRIER_WAIT: waittime = {:.3}us\n",
                offset + rate * f64::from(step),
                wait * 1e6
            )
        };
        (1..=20).map(line).collect()
    };
    let (telemetry, _) =
        import("", &[&rank(0.7, 1.0, 0.3), &rank(0.1, 1.01, 0.001), &rank(0.4, 0.99, 0.2)]);
    assert_eq!(telemetry.steps().len(), 20);
    for (number, step) in telemetry.steps().into_iter().enumerate() {
        let waits: Vec<_> = telemetry
            .in_trace_of(step)
            .into_iter()
            .filter(|span| span.name == "BARRIER_WAIT")
            .collect();
        let (last_in, first_out) =
            (waits.iter().map(|wait| wait.start).max(), waits.iter().map(|wait| wait.end).min());
        assert!(
            waits.len() == 3 && last_in <= first_out,
            "a rank left step {number} before another had arrived"
        );
        assert!(number > 0 || waits.iter().all(|wait| Some(wait.end) == first_out));
    }
}

#[test]
fn every_kind_of_world_barrier_ends_a_step_and_no_other() {
    let body = "1 (B) BARRIER(team=GASNET_TEAM_ALL,id=0,flags=1)
                2 (B) BARRIER: single-phase barrier time = 10.000us
                3 (B) COLL_BARRIER: TM=TM2001 flags=0
                4 (B) BARRIER: single-phase barrier time = 10.000us
                5 (B) BARRIER_TRY: success =      0
                6 (B) BARRIER_TRY: success =      1
                7 (B) BARRIER(team=GASNET_TEAM_ALL,id=0,flags=1)
                8 (P) PUT: sz =      8,  node = 0";
    let names: Vec<_> =
        import("", &[body]).0.steps().iter().map(|step| step.name.clone()).collect();
    assert_eq!(names, ["step to BARRIER", "step to BARRIER_TRY", "step to BARRIER", "step"]);
}

#[test]
fn a_peer_in_a_team_is_its_job_rank_or_is_left_out() {
    let first = "1 (O) gex_TM_Split: parent=TM0:0 result=TM2001:1
                 2 (P) PUT: sz =      7,  peer = TM2001:0
                 3 (G) GET: sz =      7,  peer = TM77:0";
    let filler = "1 (X) AMPOLL\n".repeat(2_000);
    let second = format!("{filler}5 (O) gex_TM_Split: parent=TM0:1 result=TM2001:0");
    let (separate, finished) = import("", &[first, &second]);
    finished.says("have no peer");
    let sandbox = Sandbox::new();
    let (joined, _) =
        sandbox.import("", &[sandbox.write("job.out", trace(0, 2, first) + &trace(1, 2, &second))]);
    for telemetry in [separate, joined] {
        assert_eq!(
            [telemetry.only("PUT"), telemetry.only("GET")].map(|span| span.get("hpc.peer.rank")),
            [Some("1"), None]
        );
    }
}

#[test]
fn threads_have_their_own_handlers() {
    let sandbox = Sandbox::new();
    let lines = "0(aa) 1.000000s> (A) AMREQUEST_SHORT_HANDLER: src=0 handler=200 args:\n\
                 0(bb) 2.000000s> (A) AMREQUEST_SHORT_HANDLER: src=0 handler=201 args:\n\
                 0(aa) 3.000000s> (A) AMREQUEST_SHORT_HANDLER: handler execution complete\n\
                 0(bb) 6.000000s> (A) AMREQUEST_SHORT_HANDLER: handler execution complete\n";
    let (telemetry, finished) = sandbox.import("", &[sandbox.write("trace", lines)]);
    let found = telemetry.calls().into_iter().map(|span| {
        (span.show("thread.id gasnet.handler.id"), (span.end - span.start) / 1_000_000_000)
    });
    assert_eq!(Vec::from_iter(found), [("170 200".into(), 2), ("187 201".into(), 4)]);
    finished.says("no header says when the job ran");
}

#[test]
fn a_killed_rank_keeps_its_whole_lines_and_its_open_barrier_has_error_status() {
    let sandbox = Sandbox::new();
    let body = "1 (P) PUT: sz =      8,  peer = TM0:0\n2 (B) BARRIER_NOTIFYWAIT: notify-wait interval = 1.000us";
    let cut = trace(0, 20, body) + "0 3.000000s> (P) PUT: sz =      8,  peer = TM0:1";
    let (telemetry, finished) = sandbox.import("", &[sandbox.write("trace", cut)]);
    assert_eq!((telemetry.count("PUT"), telemetry.count("BARRIER_WAIT")), (1, 0));
    assert!(telemetry.only("BARRIER_WAIT").failed);
    finished.says("rank 0 has no footer").says("cut short").says("1 of 20 ranks");
}

#[test]
fn statistics_fill_in_what_the_mask_hid_and_count_once() {
    let block = |count: u32| {
        format!(
            ">  PUT:  {count}  avg/min/max/total sz = 8.000/8/8/{}
             >  HSL_UNLOCK:  1  avg/min/max/total holdtime (us) = 9.000/9.000/9.000/9.000
             >  WAIT_SYNCNB:  1  avg/min/max/total waittime (us) = 500000.000/500000.000/500000.000/500000.000
             >  RATOMIC_NB_U64_CPU cnt:  2\n>  RATOMIC_NB_U64_AM cnt:  1\n> Total puts:  99\n",
            count * 8
        )
    };
    let blocks = [
        block(4),
        "2 (U) Stats have been RESET at client request.\n".into(),
        block(1),
        block(6),
        FOOTER.into(),
    ]
    .concat();
    let sandbox = Sandbox::new();
    let statistics = sandbox.write("stats.0", trace(0, 1, &blocks));
    let traced = sandbox
        .write("trace.0", trace(0, 1, &format!("1 (P) PUT: sz =      8,  peer = TM0:0\n{blocks}")));
    for (paths, spans) in
        [(vec![statistics.clone()], 0), (vec![traced.clone()], 1), (vec![statistics, traced], 1)]
    {
        let (telemetry, _) = sandbox.import("", &paths);
        assert_eq!(
            (
                telemetry.count("PUT"),
                telemetry.total("hpc.operation.io", ""),
                telemetry.calls().len()
            ),
            (10, 80.0, spans)
        );
        assert_eq!(
            (telemetry.count("RATOMIC_NB_U64"), telemetry.total("hpc.operation.time", "")),
            (6, 1.0)
        );
    }
}

#[test]
fn application_data_and_the_environment_are_never_exported() {
    let sandbox = Sandbox::new();
    let body = "> Command-line: ./solver SECRET
                1 [a.c:3] (D) PUT: (TM0:0,0x0 0) <- 0x0 0 (6 bytes): SECRET
                2 (H) gasnet_getenv(TOKEN) => 'SECRET'
                3 (A) AMREQUEST_SHORT: dest=TM0:0 handler=200 flags=0x0 args: SECRET
                4 [a.c:4] (H) round 1
                5 (D) PUT: (TM0:0,0x0 0) <- 0x0 0 (99 bytes): ";
    let dump = "  0x0 :  61 62   0 1.000000s> (P) PUT: sz = 8,  peer = TM0:0\n";
    let (telemetry, finished) =
        sandbox.import("--level verbose", &[sandbox.write("trace", trace(0, 1, body) + dump)]);
    assert!(!format!("{:?}{:?}", telemetry.spans, telemetry.points).contains("SECRET"));
    assert_eq!(
        (telemetry.count("PUT"), telemetry.only("TRACE_PRINTF").get("gasnet.message")),
        (0, Some("round 1"))
    );
    finished.does_not_say("skipped");
}

#[test]
fn a_message_that_carries_a_put_adds_no_bytes_for_the_peer() {
    let body = "1 (P) PUT: sz =    100,  peer = TM0:0
                2 (A) AMREQUEST_MEDIUM: dest=TM0:0 handler=71 source_addr=0x0 0 nbytes=100 flags=0x0 args:";
    let (telemetry, _) = import("", &[body]);
    assert_eq!(
        (telemetry.total("hpc.operation.io", ""), telemetry.total("hpc.peer.io", "")),
        (200.0, 100.0)
    );
}

#[test]
fn lines_that_repeat_count_the_same_with_spans_and_without() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut line = |number: u32| {
        let (name, size) = (
            [("P", "PUT"), ("G", "GET_NB")][random.usize(..2)],
            [8, random.u32(..900)][random.usize(..2)],
        );
        format!(
            "{number} [a.c:{}] ({}) {}: sz = {size},  peer = TM0:{}\n",
            random.u32(1..3),
            name.0,
            name.1,
            random.u32(..2)
        )
    };
    let bodies: [String; 2] = [(); 2].map(|()| (0..4_000).map(&mut line).collect());
    let [with, without] =
        ["", "--sample off"].map(|options| import(options, &[&bodies[0], &bodies[1]]).0);
    assert_eq!(
        (without.counters(), without.total("hpc.operation.size", "")),
        (with.counters(), 8_000.0)
    );
    assert_eq!(without.total("hpc.compute.time", ""), with.total("hpc.compute.time", ""));
}

#[test]
fn active_messages_are_counted_alike_with_and_without_spans() {
    let [with, without] =
        ["", "--sample off"].map(|options| Sandbox::new().import(options, &example_traces()).0);
    assert_eq!((without.counters(), without.count("AMREQUEST_MEDIUM")), (with.counters(), 48));
    let time = |it: &Telemetry| it.total("hpc.operation.time", "hpc.category=am");
    assert!(time(&with) > 0.0 && (time(&with) - time(&without)).abs() < 1e-12);
}

#[test]
fn polls_in_a_row_are_one_span_with_a_count() {
    let polls = "1 (X) AMPOLL\n".repeat(5_000);
    let (telemetry, _) = import("", &[&format!("{polls}2 (P) PUT: sz = 8\n3 (X) AMPOLL")]);
    let counts =
        Vec::from_iter(telemetry.named("AMPOLL").iter().map(|span| span.show("hpc.poll.count")));
    assert_eq!((counts.join(" "), telemetry.count("AMPOLL")), ("5000 -".into(), 5_001));
}

#[test]
fn a_huge_step_is_split_into_traces_that_are_sampled_alike() {
    let body = "1 (P) PUT: sz = 8\n".repeat(35_000) + "2 (B) BARRIER_WAIT: waittime = 1.000us";
    let (telemetry, _) = import("", &[&body, &body]);
    telemetry.assert_whole_traces();
    assert_eq!(telemetry.named("PUT").len(), 70_000);
    assert!(telemetry.steps().iter().all(|step| telemetry.in_trace_of(step).len() <= 4_003));
    assert_eq!(
        BTreeSet::from_iter(telemetry.steps().iter().map(|step| &step.trace[16..])).len(),
        1
    );
    assert_eq!(
        BTreeSet::from_iter(telemetry.named("BARRIER_WAIT").iter().map(|wait| &wait.trace)).len(),
        1
    );
}
