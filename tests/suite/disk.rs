//! The output folder leaves the disk to the job.

use crate::support::job::steady;
use crate::support::linked::{build, libs};
use crate::support::{Finished, Sandbox, Telemetry, example_traces, repository};

/// Runs a shell's line, in which `$0` is rankspan. Metrics come so often that they need much space.
fn shell(sandbox: &Sandbox, words: &[&str], line: &str) -> Finished {
    let mut command = sandbox.command(words[0]);
    command.args(&words[1..]).args(["-c", line, env!("CARGO_BIN_EXE_rankspan")]);
    Finished::of(command.env("OTEL_METRIC_EXPORT_INTERVAL", "10")).expect_code(0)
}

#[test]
fn an_import_under_a_limit_on_file_size_keeps_its_totals_and_counts_the_rest() {
    let sandbox = Sandbox::new();
    let puts = String::from_iter((1..3_000).map(|second| format!("{second} (P) PUT: sz = 8\n")));
    sandbox.write("trace", crate::gasnet::trace(0, 1, &puts));
    shell(&sandbox, &["bash"], "ulimit -f 32; $0 import --out out trace; [ $? = 1 ]")
        .says_once("raise `ulimit -f`")
        .says("spans lost");
    assert_eq!(Telemetry::of_folder(&sandbox.path("out")).count("PUT"), 2_999);

    let line = format!(
        "ulimit -f 1; $0 import --start now - <{}; [ $? = 1 ]",
        example_traces()[0].display()
    );
    shell(&sandbox, &["bash"], &line).says("File too large");
}

mod as_root {
    use super::*;
    use crate::support::{mpi::Mpi, scenario::scenario_sandbox};

    const MIB: u64 = 1 << 20;

    /// The same, with a file system of this size on `disk`. The folder `disk/out` is copied to `out`.
    fn on_disk(sandbox: &Sandbox, size: u64, line: &str) -> Finished {
        let line = format!(
            "mkdir disk && mount -t tmpfs -o size={size} tmpfs disk && {{ {line}; }} && cp -r disk/out out"
        );
        shell(sandbox, &["unshare", "--mount", "bash"], &line)
    }

    fn folder_bytes(sandbox: &Sandbox) -> u64 {
        let files = sandbox.path("out").read_dir().unwrap();
        files.map(|file| file.unwrap().metadata().unwrap().len()).sum()
    }

    /// A shell's line that runs the program until rankspan has written these words to `log`.
    fn app_until(words: &str) -> String {
        format!("./app & until grep -q \"{words}\" log; do sleep 0.1; done; touch stop; wait")
    }

    fn assert_totals_are_kept(sandbox: &Sandbox, finished: &Finished) {
        let steps = finished.stdout.lines().filter_map(|line| line.parse::<u64>().ok());
        assert_eq!(Telemetry::of_folder(&sandbox.path("out")).count("work"), steps.sum::<u64>());
    }

    #[test]
    #[ignore = "needs root"]
    fn on_a_nearly_full_disk_the_job_has_room_for_its_result_and_the_totals_are_kept() {
        let sandbox = steady();
        let job = format!("{}; head -c 900K /dev/zero >disk/result", app_until("its share"));
        let line =
            format!("$0 run --sample all --out disk/out -- sh -c '{job}' 2>log && cat log >&2");
        let finished = on_disk(&sandbox, MIB, &line);
        finished.says_once("its share of the free space").says("thinned out of the folder");
        assert_totals_are_kept(&sandbox, &finished);
    }

    #[test]
    #[ignore = "needs root"]
    fn many_agents_together_take_one_share_of_the_disk() {
        let sandbox = steady();
        let line = "for agent in 1 2 3 4 5 6; do $0 run --out disk/out -- ./app 2>log$agent & done
            until [ $(cat log? | grep -c 'its share') = 6 ]; do sleep 0.1; done; touch stop; wait";
        let finished = on_disk(&sandbox, 16 * MIB, line);
        assert!(folder_bytes(&sandbox) < 16 * MIB / 10, "{}", folder_bytes(&sandbox));
        assert_totals_are_kept(&sandbox, &finished);
    }

    #[test]
    #[ignore = "needs root"]
    fn space_is_given_back_when_the_job_fills_the_disk_and_the_loss_is_counted() {
        let sandbox = steady();
        // The job leaves less than the metrics have, and then needs more than it has left. It does that
        // before they reach their share, and while the agent is stopped, since thinning would free space too.
        sandbox.write(
            "job",
            "./app & until [ $(cat disk/out/metrics-*.gz 2>/dev/null | wc -c) -gt 300000 ]; do sleep 0.02; done
            agent=$(pgrep -P $PPID -x rankspan) && kill -STOP $agent || exit
            fallocate -l $(($(stat -f -c %a*%S disk) - 200000)) disk/result; kill -CONT $agent
            until grep -q 'has been removed' log; do sleep 0.1; done
            head -c 400000 /dev/zero >>disk/result || exit; touch stop; wait",
        );
        let line = "$0 run --sample all --out disk/out -- bash job 2>log && cat log >&2";
        let finished = on_disk(&sandbox, 16 * MIB, line);
        assert_totals_are_kept(&sandbox, &finished);
        let points = Telemetry::of_folder(&sandbox.path("out")).points.len();
        finished
            .says_once("has been removed to leave it to the job")
            .says("metric points lost")
            .says(&format!("{} metric points in disk/out", indicatif::HumanCount(points as u64)));
    }

    /// Runs a script with an ext4 file system on `disk`, which it may freeze. A frozen one blocks every write.
    fn on_freezable_disk(sandbox: &Sandbox, script: &str) -> Finished {
        let line = format!(
            "truncate -s 1G image && mkfs.ext4 -q image && mkdir disk && mount -o loop image disk || exit
            timeout 100 bash -ec '{script}' $0; status=$?
            fsfreeze -u disk; cp -r disk/out out; cat log >&2; exit $status"
        );
        shell(sandbox, &["unshare", "--mount", "bash"], &line)
    }

    fn steps(finished: &Finished) -> usize {
        finished.stdout.lines().last().unwrap().parse().unwrap()
    }

    #[test]
    #[ignore = "needs root"]
    fn a_hung_folder_holds_up_neither_the_endpoint_nor_top_nor_the_end() {
        let (sandbox, receiver) = (steady(), crate::support::receiver::Receiver::accepting());
        let script = format!(
            "mkdir disk/out disk/text; fsfreeze -f disk
            $0 run --job 1 --sample all --out disk/out --textfile disk/text {} -- ./app 2>log &
            until $0 top --json --job 1 2>/dev/null | grep -q pid; do sleep 0.1; done
            sleep 1; touch stop; wait $!",
            receiver.options()
        );
        let finished = on_freezable_disk(&sandbox, &script);
        finished.says_once("hangs or does not keep up").says("missing from the folder");
        finished.says("in --textfile");
        assert_eq!(receiver.telemetry().named("work").len(), steps(&finished));
    }

    #[test]
    #[ignore = "needs root and Open MPI"]
    fn large_slow_steps_are_kept_whole_and_can_wait_for_the_disk() {
        let sandbox = scenario_sandbox(Mpi::OpenMpi);
        let script = "mkdir disk/out; fsfreeze -f disk; unset OTEL_METRIC_EXPORT_INTERVAL
            $0 run --out disk/out -- mpiexec.openmpi --allow-run-as-root -n 1 ./app large_slow_steps >said 2>log &
            until grep -qs done said; do sleep 0.1; done; sleep 2; fsfreeze -u disk; touch stop; wait $!
            zcat disk/out/traces-*.gz | grep -o hpc.category | wc -l";
        let finished = on_freezable_disk(&sandbox, script);
        finished.does_not_say("lost").does_not_say("node's budget");
        assert!(steps(&finished) >= 175_000, "{}", finished.stdout);
    }

    #[test]
    #[ignore = "needs root"]
    fn with_when_full_wait_a_slow_disk_loses_nothing() {
        let sandbox = Sandbox::new();
        let (source, libs) =
            (repository().join("benches/programs/rank.c"), libs(&sandbox, "shared"));
        build(&sandbox, "cc", &format!("{} {libs}", source.display()));
        // The disk is frozen most of the time, and the 400,000 calls are more than the default queue holds.
        let script = "mkdir disk/out; fsfreeze -f disk; unset OTEL_METRIC_EXPORT_INTERVAL
            $0 run --sample all --when-full wait --out disk/out -- ./app 2000 2>log &
            while kill -0 $! 2>/dev/null; do sleep 0.4; fsfreeze -u disk; sleep 0.05; fsfreeze -f disk; done; wait $!
            zcat disk/out/traces-*.gz | grep -o hpc.category | wc -l";
        let finished = on_freezable_disk(&sandbox, script);
        finished.does_not_say("lost").does_not_say("dropped");
        assert!(steps(&finished) >= 400_000, "{}", finished.stdout);
    }
}
