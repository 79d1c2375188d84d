//! What a C or GASP region costs under an agent, beside a `fastrace` span with no fields, and what an
//! event costs that both masks exclude.
//!
//! `fastrace` has two kinds of span, and gets a reporter that discards them. Neither its collector's work
//! nor the agent's is counted.

mod support;

use fastrace::collector::{Config, Reporter, SpanContext, SpanRecord};
use fastrace::{Span, local::LocalSpan};
use std::hint::black_box;
use std::process::Command;
use std::time::Instant;
use support::commands::{build_with_api, command, output};
use support::{Spread, interleave};

const TURNS: u32 = 300_000;
/// Well under the number at which `fastrace` drops a trace's further spans.
const SPANS_A_TRACE: u32 = 1000;

struct Discard;

impl Reporter for Discard {
    fn report(&mut self, _: Vec<SpanRecord>) {}
}

fn in_c(what: &str) -> f64 {
    output(Command::new("./regions").arg(what)).parse().expect("it prints a number")
}

fn in_fastrace(span: impl Fn(&Span)) -> f64 {
    let began = Instant::now();
    for _ in 0..TURNS / SPANS_A_TRACE {
        let root = Span::root("step", SpanContext::random());
        let _parent = root.set_local_parent();
        (0..SPANS_A_TRACE).for_each(|_| span(&root));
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
        let folder = tempfile::tempdir()?;
        build_with_api(folder.path(), "regions");
        let mut run = command(folder.path(), "rankspan run --sample 1e-9 --");
        print!("{}", output(run.arg(std::env::current_exe()?)));
        return Ok(());
    }
    fastrace::set_reporter(Discard, Config::default());
    rankspan::set_mask("-put")?;
    rankspan::set_stats_mask("-put")?;
    let [shared, local, clock, c, gasp, masked_c, masked_rust] = interleave(
        21,
        [
            &mut || in_fastrace(|root| drop(Span::enter_with_parent("relax", root))),
            &mut || in_fastrace(|_| drop(LocalSpan::enter_with_local_parent("relax"))),
            &mut || in_c("clock"),
            &mut || in_c("c"),
            &mut || in_c("gasp"),
            &mut || in_c("masked"),
            &mut masked_macro,
        ],
    );
    println!("ns a fastrace Span         {:.0}", Spread::of(shared.clone()));
    println!("ns a fastrace LocalSpan    {:.0}", Spread::of(local.clone()));
    for (name, times) in [("two clock reads", clock), ("a C region", c), ("a GASP region", gasp)] {
        println!("{name}\n  ns                       {:.0}", Spread::of(times.clone()));
        println!("  / a Span                 {}", Spread::of_ratios(&times, &shared));
        println!("  / a LocalSpan            {}", Spread::of_ratios(&times, &local));
    }
    println!("ns a masked region, C      {:.2}", Spread::of(masked_c));
    println!("ns a masked event, Rust    {:.2}", Spread::of(masked_rust));
    Ok(())
}
