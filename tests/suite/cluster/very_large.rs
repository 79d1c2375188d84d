//! A few ranks that take themselves for two nodes of a job with 1,088 ranks.

use crate::support::linked::{build, libs};
use crate::support::{Finished, Sandbox, Telemetry, repository};
use std::collections::{BTreeMap, BTreeSet};

const WORLD: u32 = 17 * 64;

#[test]
fn all_nodes_keep_the_same_steps_with_the_calls_of_one_group_and_a_span_for_each_other_rank() {
    let sandbox = Sandbox::new();
    let source = repository().join("benches/programs/rank.c");
    build(&sandbox, "cc", &format!("{} {}", source.display(), libs(&sandbox, "shared")));
    // Each group has one rank here, on one of the two nodes.
    let script = format!(
        r#"export PMIX_NAMESPACE=$$ OMPI_COMM_WORLD_SIZE={WORLD} OMPI_COMM_WORLD_LOCAL_SIZE=9 START=$(($(date +%s) + 2))
        mkdir 0 1
        for group in $(seq 0 16); do
          OMPI_COMM_WORLD_RANK=$((64 * group)) RANKSPAN_SHM=$((group % 2)) {} run --out $((group % 2))/out -- ./app 20 20 17 &
        done; wait"#,
        env!("CARGO_BIN_EXE_rankspan")
    );
    let finished = Finished::of(sandbox.command("sh").args(["-c", &script])).expect_code(0);
    finished.says_once("17 of 1088 ranks").says("(13,600 calls").does_not_say("dropped");

    let mut both = Telemetry::of_folder(&sandbox.path("0/out"));
    both.spans.extend(Telemetry::of_folder(&sandbox.path("1/out")).spans);
    let mut steps: BTreeMap<_, [BTreeSet<u32>; 3]> = BTreeMap::new();
    for span in both.spans.iter().filter(|span| !span.parent.is_empty()) {
        let kind = match (span.get("hpc.category"), span.get("hpc.step.summarized")) {
            (Some(_), _) => 0,
            (None, None) => 1,
            (None, Some(_)) => 2,
        };
        steps.entry(&span.trace[16..]).or_default()[kind].insert(span.rank());
    }
    // The first step holds the wait for the start, and may be cut into parts.
    let whole = steps.values().filter(|[calls, in_detail, summarized]| {
        calls.len() == 1 && calls == in_detail && summarized.len() == 16
    });
    assert!(whole.count() >= 8, "{steps:#?}");
    let slow = both.spans.iter().filter(|span| span.get("hpc.step.kept") == Some("slow"));
    let slow =
        BTreeSet::from_iter(slow.map(|span| (span.get("hpc.step.number"), &span.trace[16..])));
    let (_, id) = slow.iter().find(|(number, _)| *number == Some("17")).unwrap();
    assert_eq!(steps[id].each_ref().map(BTreeSet::len), [1, 1, 16]);
    assert!(steps.values().all(|[calls, ..]| calls.len() <= 1), "{steps:#?}");
}
