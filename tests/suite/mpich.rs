//! MPICH's debug log: the recorded example, and small logs that are written here.

use crate::import_files::gzip;
use crate::support::{Finished, Sandbox, Telemetry, repository};
use std::path::PathBuf;

pub fn example_logs() -> Vec<PathBuf> {
    (0..2).map(|rank| repository().join(format!("examples/mpich/log.{rank}"))).collect()
}

/// A log of MPICH 4 on ch3. A line is `>NAME`, `<NAME`, or a class number and a message. Each takes
/// 10 microseconds. The line `rank` ends the records of rank -1, and `thread N` changes the thread.
pub fn log(rank: u32, script: &str) -> String {
    let (mut shown, mut thread) = (if script.contains("rank\n") { -1 } else { rank as i32 }, "1");
    let mut text = String::new();
    for (number, line) in script.lines().map(str::trim).enumerate() {
        let (class, message) = match (line.split_at(1), line.split_once(' ')) {
            ((">", name), _) => ("1", format!("Entering {name}")),
            (("<", name), _) => ("2", format!("Leaving {name}")),
            (_, Some(("thread", id))) => {
                thread = id;
                continue;
            }
            (_, Some((class, message))) => (class, message.into()),
            (_, None) => {
                shown = rank as i32;
                continue;
            }
        };
        let (pid, seconds) = (500 + rank, (number + 1) as f64 * 1e-5);
        let file = "src/mpid/ch3/channels/nemesis/src/ch3.c";
        text += &format!(
            "0\t{shown}\t7f{thread}[{pid}]\t{class}\t{seconds:.6}\t{file}\t9\t{message}\n"
        );
    }
    text
}

/// The same in the numbering and spelling of MPICH 3.1.
fn of_3_1(text: &str) -> String {
    let line = |line: &str| {
        let mut fields: Vec<String> = line.split('\t').map(Into::into).collect();
        let class = match &*fields[3] {
            "1" => 16,
            "2" => 32,
            "64" => 1 << 16,
            "128" => 1 << 17,
            "4096" => 1,
            _ => 1 << 23,
        };
        if let Some((verb, name)) = fields[7].split_once(' ').filter(|_| matches!(class, 16 | 32)) {
            fields[7] =
                format!("{verb} MPID_STATE_{}", name.replace("internal", "MPI").to_uppercase());
        }
        fields[3] = class.to_string();
        fields.join("\t") + "\n"
    };
    text.lines().map(line).collect()
}

fn import(options: &str, logs: &[String]) -> (Telemetry, Finished) {
    let sandbox = Sandbox::new();
    let write = |(number, text)| sandbox.write(&format!("log.{number}"), text);
    let (telemetry, finished) =
        sandbox.import(options, &Vec::from_iter(logs.iter().enumerate().map(write)));
    telemetry.assert_whole_traces();
    (telemetry, finished)
}

fn names(telemetry: &Telemetry) -> String {
    Vec::from_iter(telemetry.calls().iter().map(|span| &*span.name)).join(" ")
}

fn transfer(name: &str, tag: u32, context: u32, peer: u32, bytes: u32) -> String {
    format!("128 {name}: vc=0x5a, tag={tag}, context={context}, dest={peer}, datasz={bytes}")
}

const FACTS: &str = "hpc.peer.rank hpc.tag hpc.bytes";

#[test]
fn the_example_has_its_calls_steps_bytes_and_links() {
    let (telemetry, finished) = Sandbox::new().import("", &example_logs());
    telemetry.assert_whole_traces();
    finished.does_not_say("skipped").does_not_say("dropped").does_not_say("inside a call");
    let counts = ["MPI_Init", "MPI_Send", "MPI_Recv", "MPI_Allreduce", "MPI_Finalize"];
    assert_eq!(counts.map(|name| telemetry.count(name)), [2, 6, 6, 6, 2]);
    assert_eq!(telemetry.steps()[2].name, "step to MPI_Allreduce");
    assert_eq!(telemetry.steps().len(), 4);
    assert_eq!(telemetry.total("hpc.operation.io", "hpc.operation.name=MPI_Send"), 6.0 * 32.0);
    assert_eq!(telemetry.named("MPI_Send")[2].show(FACTS), "1 2 32");
    assert_eq!(telemetry.parent_name(telemetry.named("MPID_Send")[0]), "MPI_Send");
    let linked = telemetry.calls().into_iter().filter(|span| !span.links.is_empty());
    for receive in linked.clone() {
        let send = telemetry.by_id(&receive.links[0].0);
        assert_eq!((&*send.name, send.get("hpc.tag")), ("MPI_Send", receive.get("hpc.tag")));
    }
    assert_eq!(linked.count(), 6);
    assert!(
        telemetry.spans.iter().all(|span| !span.failed && span.get("code.file.path").is_none())
    );
}

#[test]
fn saved_in_any_usual_way_a_log_gives_the_same_result() {
    let texts: Vec<_> =
        example_logs().iter().map(|path| std::fs::read_to_string(path).unwrap()).collect();
    let (clean, _) = import("", &texts);
    let mut lines: Vec<_> = texts.iter().flat_map(|text| text.lines().enumerate()).collect();
    lines.sort_by_key(|(number, _)| *number);
    let mixed: String =
        lines.iter().map(|(_, line)| format!("[7] round 10[9] {line}\r\nsum\t3\t1\n")).collect();
    let sandbox = Sandbox::new();
    let ways = [
        vec![sandbox.write("mixed", mixed)],
        vec![
            sandbox.write("a.gz", gzip(texts[1].as_bytes())),
            sandbox.write("b", format!("\u{feff}{}", texts[0])),
        ],
        [example_logs(), vec![sandbox.path("a.gz")]].concat(),
    ];
    for paths in ways {
        let (telemetry, _) = sandbox.import("", &paths);
        assert_eq!(
            (telemetry.outline(), telemetry.counters()),
            (clean.outline(), clean.counters())
        );
    }
}

#[test]
fn classes_have_their_names_in_each_family_and_masks_and_levels_select() {
    let script = format!(
        ">internal_Send\n>MPID_Send\n64 eager\n{}\n4096 IN: errflag = 0\n<MPID_Send\n<internal_Send",
        transfer("EagerShort", 7, 0, 1, 4)
    );
    for text in [log(0, &script), of_3_1(&log(0, &script))] {
        let names = |options| {
            names(&import(options, std::slice::from_ref(&text)).0).replace("SEND", "Send")
        };
        assert_eq!(names("--level terse"), "MPI_Send");
        assert_eq!(names(""), "MPI_Send MPID_Send EagerShort");
        assert_eq!(names("--level verbose"), "MPI_Send MPID_Send CH3_OTHER EagerShort PT2PT");
        assert_eq!(names("--level verbose --mask mpich:CH3"), "CH3_OTHER EagerShort");
    }
    let ch4 = |script| import("--level verbose", &[log(0, script).replace("ch3", "ch4")]).0;
    assert_eq!(names(&ch4(">a\n<a\n16 x\n256 y\n128 IN: errflag = 0")), "a CH4_COMM THREAD PT2PT");
    // Nothing shows where the core's classes begin.
    assert_eq!(names(&ch4(">a\n<a\n16 x\n256 y\n-1 z")), "a CH4_COMM 256 -1");
}

#[test]
fn routines_nest_by_thread_and_unbalanced_ones_do_no_harm() {
    let script =
        ">MPID_Init\n>lost\n>inner\n<inner\nrank\n<MPID_Init\n<internal_Init_thread\n<stray
        >internal_Recv\n>MPID_Request_create_hook\nthread 2\n>internal_Send\nthread 1\n>a\n<a
        1 Entering; this is prose\n<internal_Recv\nthread 2\n>b\n<b\n<internal_Send";
    let (telemetry, finished) = import("", &[log(3, script)]);
    finished.says("dropped 1 routines");
    assert_eq!(names(&telemetry), "MPI_Init_thread MPID_Init inner MPI_Recv MPI_Send a b");
    let parents =
        ["inner", "MPID_Init", "a", "b"].map(|name| telemetry.parent_name(telemetry.only(name)));
    assert_eq!(parents, ["MPID_Init", "MPI_Init_thread", "MPI_Recv", "MPI_Send"]);
    assert_eq!(telemetry.only("inner").resource["process.pid"], "503");
    assert_ne!(telemetry.only("a").get("thread.id"), telemetry.only("b").get("thread.id"));
}

#[test]
fn a_thread_in_a_file_of_its_own_has_its_calls_in_the_right_steps() {
    let round = "thread 2\n>internal_Send\n<internal_Send\nthread 1\n>internal_Barrier\n<internal_Barrier\n";
    let text = log(0, &round.repeat(700));
    let file = |thread| text.split_inclusive('\n').filter(|line| line.contains(thread)).collect();
    let (telemetry, _) = import("", &[file("7f1["), file("7f2[")]);
    let (sends, barriers) = (telemetry.named("MPI_Send"), telemetry.named("MPI_Barrier"));
    assert_eq!(sends.len(), 700);
    assert!(sends.iter().zip(barriers).all(|(send, barrier)| send.trace == barrier.trace));
}

#[test]
fn wait_loops_are_counted_and_folded_into_their_parent() {
    let turn =
        ">MPIDI_progress_test\n>MPIDI_NM_progress\n<MPIDI_NM_progress\n<MPIDI_progress_test\n";
    let script = format!(">internal_Recv\n{}<internal_Recv", turn.repeat(500));
    let (telemetry, _) = import("--level verbose", &[log(0, &script)]);
    assert_eq!(names(&telemetry), "MPI_Recv");
    assert_eq!(telemetry.only("MPI_Recv").get("mpich.polls"), Some("500"));
    assert_eq!(telemetry.count("MPIDI_NM_progress"), 500);
}

#[test]
fn failed_and_unfinished_calls_have_error_status() {
    let script =
        ">internal_Send\n262144 MPIR_Err_return_comm(comm_ptr=0x1, fcname=f, errcode=134882310)
        <internal_Send\n>internal_Ssend\n<internal_Ssend\n>internal_Recv\n>MPID_Recv\n<MPID_Recv";
    let text = log(0, script);
    let (telemetry, finished) = import("", &[text[..text.len() - 1].into()]);
    let errors = Vec::from_iter(telemetry.calls().iter().map(|span| span.show("error.type")));
    assert_eq!(errors, ["MPI_ERR_RANK", "-", "unfinished", "unfinished"]);
    assert_eq!([telemetry.count("MPI_Send"), telemetry.count("MPI_Recv")], [1, 0]);
    finished.says("inside a call on rank 0").says("cut short");
}

#[test]
fn an_arrival_belongs_only_to_a_receive_that_it_must_be_for() {
    let call = |name: &str, lines: &[String]| {
        format!(">internal_{name}\n{}\n<internal_{name}\n", lines.join("\n"))
    };
    let sends: String =
        (1..=5).map(|tag| call("Send", &[transfer("EagerShort", tag, 0, 1, tag)])).collect();
    let arrival = |tag| transfer("ReceivedEagerShort", tag, 0, 0, tag);
    let wants_5 = ">MPID_Recv\n64 rank=-2, tag=5, context=0\n<MPID_Recv".into();
    let receives = [
        call("Wait", &[arrival(1)]),
        call("Recv", &[arrival(2), arrival(3)]),
        call("Recv", &[wants_5, arrival(4), arrival(5)]),
        call("Recv", &[transfer("ReceivedEager", 6, 32, 0, 6)]),
        call("Send", &[transfer("Rndv", 7, 0, 1, 900_000)]),
    ];
    let (telemetry, _) = import("", &[log(0, &sends), log(1, &receives.concat())]);
    let public = telemetry
        .calls()
        .into_iter()
        .filter(|span| span.rank() == 1 && span.name.starts_with("MPI_"));
    let facts =
        Vec::from_iter(public.map(|span| format!("{} {}", span.show(FACTS), span.links.len())));
    assert_eq!(facts, ["- - - 0", "- - - 0", "0 5 5 1", "- 6 6 0", "- 7 900000 0"]);
    for span in telemetry.calls().into_iter().filter(|span| !span.links.is_empty()) {
        assert_eq!(telemetry.by_id(&span.links[0].0).get("hpc.tag"), span.get("hpc.tag"));
    }
    assert_eq!(telemetry.total("hpc.peer.io", "hpc.rank=1"), 15.0);
}

#[test]
fn sendrecv_counts_and_links_both_of_its_messages() {
    let script = |peer, sent, received| {
        let (out, into) = (
            transfer("EagerIsend", 1, 0, peer, sent),
            transfer("ReceivedEager", 1, 0, peer, received),
        );
        format!(">internal_Sendrecv\n{out}\n{into}\n<internal_Sendrecv")
    };
    let (telemetry, _) =
        import("--level terse", &[log(0, &script(1, 8, 24)), log(1, &script(0, 24, 8))]);
    let [first, second] = telemetry.named("MPI_Sendrecv")[..] else { panic!() };
    assert_eq!((&first.links[0].0, &second.links[0].0), (&second.id, &first.id));
    assert_eq!(
        telemetry.total("hpc.operation.io", "hpc.rank=0 network.io.direction=receive"),
        24.0
    );
}

#[test]
fn after_a_split_only_collectives_known_to_be_the_worlds_end_steps() {
    let allreduce = |context| {
        format!(
            ">internal_Allreduce\n{}\n<internal_Allreduce\n",
            transfer("EagerIsend", 14, context, 1, 8)
        )
    };
    let script = format!(
        ">internal_Barrier\n<internal_Barrier\n>internal_Bcast\n<internal_Bcast\n>internal_Comm_split\n<internal_Comm_split\n{}{}",
        allreduce(33),
        allreduce(3)
    );
    let (telemetry, finished) = import("", &[log(0, &script)]);
    let steps = Vec::from_iter(telemetry.steps().iter().map(|step| &*step.name));
    assert_eq!(steps, ["step to MPI_Barrier", "step to MPI_Allreduce"]);
    finished.says("1 collectives end no step");
}

#[test]
fn records_without_a_rank_of_this_world_are_dropped_and_counted() {
    let starting = |rank| log(rank, ">MPID_Init\n>a\n<a\nrank\n");
    let labelled: String = starting(1).lines().map(|line| format!("[1] {line}\n")).collect();
    let spawned = log(0, ">b\n<b").replace("0\t0\t", "1\t0\t");
    let (telemetry, finished) = import("", &[labelled + &starting(2) + &spawned]);
    assert_eq!(Vec::from_iter(telemetry.named("a").iter().map(|span| span.rank())), [1]);
    finished
        .says("dropped 3 records whose process never")
        .says("dropped 2 records of another world");

    let (sandbox, text) = (Sandbox::new(), log(0, ">a\n<a\n>a\n<a"));
    let runs =
        [sandbox.write("first", &text), sandbox.write("second", text.replace("[500]", "[9]"))];
    Finished::of(sandbox.rankspan("import").args(runs)).expect_code(1).says("two runs");
}
