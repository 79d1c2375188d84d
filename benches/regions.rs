//! What a C or GASP region costs under an agent, beside a `fastrace` span with no fields, and what an
//! event costs that both masks exclude.
//!
//! `fastrace` gets its cheapest kind of span, and a reporter that discards them.

mod support;

use fastrace::collector::{Config, Reporter, SpanContext, SpanRecord};
use fastrace::{Span, local::LocalSpan};
use std::hint::black_box;
use std::process::Command;
use std::time::Instant;
use support::{Spread, interleave};

const RANKSPAN: &str = env!("CARGO_BIN_EXE_rankspan");
const PROGRAM: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/bench-regions");
const TURNS: u32 = 300_000;
/// Well under the number at which `fastrace` drops a trace's further spans.
const SPANS_A_TRACE: u32 = 1000;

struct Discard;

impl Reporter for Discard {
    fn report(&mut self, _: Vec<SpanRecord>) {}
}

fn output(command: &mut Command) -> String {
    let output = command.output().expect("the command starts");
    assert!(output.status.success(), "{command:?} failed: {output:?}");
    String::from_utf8_lossy(&output.stdout).into()
}

fn in_c(what: &str) -> f64 {
    output(Command::new(PROGRAM).arg(what)).parse().expect("it prints a number")
}

fn in_fastrace() -> f64 {
    let began = Instant::now();
    for _ in 0..TURNS / SPANS_A_TRACE {
        let root = Span::root("step", SpanContext::random());
        let _parent = root.set_local_parent();
        (0..SPANS_A_TRACE).for_each(|_| drop(LocalSpan::enter_with_local_parent("relax")));
    }
    let cost = began.elapsed().as_nanos() as f64 / f64::from(TURNS);
    fastrace::flush();
    cost
}

fn masked_macro() -> f64 {
    let began = Instant::now();
    for turn in 0..TURNS {
        rankspan::value!(gasnet, "P", "PUT_NB", black_box(turn));
    }
    began.elapsed().as_nanos() as f64 / f64::from(TURNS)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    if std::env::var_os("RANKSPAN_BUFFERS").is_none() {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/programs/regions.c");
        let flags = output(Command::new(RANKSPAN).arg("libs"));
        output(
            Command::new("cc").args(["-O2", "-o", PROGRAM, source]).args(flags.split_whitespace()),
        );
        let (out, mut run) = (tempfile::tempdir()?, Command::new(RANKSPAN));
        run.args(["run", "--sample", "1e-9", "--out"]).arg(out.path()).arg("--");
        print!("{}", output(run.arg(std::env::current_exe()?)));
        return Ok(());
    }
    fastrace::set_reporter(Discard, Config::default());
    rankspan::set_mask("-put")?;
    rankspan::set_stats_mask("-put")?;
    let [fastrace, c, gasp, masked_c, masked_rust] = interleave(
        21,
        [
            &mut in_fastrace,
            &mut || in_c("c"),
            &mut || in_c("gasp"),
            &mut || in_c("masked"),
            &mut masked_macro,
        ],
    );
    println!("ns a span, fastrace        {:.0}", Spread::of(fastrace.clone()));
    println!("ns a region, C             {:.0}", Spread::of(c.clone()));
    println!("ns a region, GASP          {:.0}", Spread::of(gasp.clone()));
    println!("C / fastrace               {:.2}", Spread::of_ratios(&c, &fastrace));
    println!("GASP / fastrace            {:.2}", Spread::of_ratios(&gasp, &fastrace));
    println!("ns a masked region, C      {:.2}", Spread::of(masked_c));
    println!("ns a masked event, Rust    {:.2}", Spread::of(masked_rust));
    Ok(())
}
