//! Programs that use the layer, for the tests to run. The first argument picks one.

use opentelemetry::trace::{
    SpanContext, SpanId, TraceContextExt, TraceFlags, TraceId, TraceState, TracerProvider,
};
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider};
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use tracing::{Instrument, debug_span, field::Empty, info, info_span, instrument, trace_span};
use tracing_subscriber::{EnvFilter, prelude::*};

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if arguments[0].starts_with("composed") {
        return composed(arguments[0] == "composed-first");
    }
    let _guard = rankspan::init();
    match arguments[0].as_str() {
        "mixed" => mixed(),
        "classes" => classes(&arguments[1..]),
        "moving" => moving(),
        "in-context" => in_context(),
        "replay" => replay(),
        "steps" => steps(arguments[1..].iter().map(|word| word.parse().unwrap()).collect()),
        "flood" => {
            (0..400_000).for_each(|_| info!(target: "gasnet", op = "PUT", class = "P", bytes = 8))
        }
        "stuck" => {
            mixed();
            let _region = info_span!("solve").entered();
            let _call = info_span!(target: "mpi", "MPI_Recv", peer = 3).entered();
            println!("{}", std::process::id());
            std::thread::sleep(Duration::from_secs(600));
        }
        other => panic!("no program is called {other}"),
    }
}

#[instrument(err)]
fn load(file: &str, rank: u32, cells: &[u8]) -> Result<(), String> {
    Err(format!("{file} has no rank {rank} in {}", cells.len()))
}

fn mixed() {
    for iteration in 0..3_u64 {
        let _region = info_span!("iteration", iteration, residual = 0.5, label = "é<b>").entered();
        info!(target: "gasnet", op = "PUT_NB", class = "P", peer = 1, bytes = 512, file = "app.c", line = 7);
        info!("a log line is no operation");
        let send = debug_span!(target: "mpich", "MPID_Send", class = "PT2PT", peer = 1, tag = 7, bytes = Empty).entered();
        let _hidden = trace_span!(target: "mpich", "MPIDI_inner", class = "CH3_MSG").entered();
        info_span!(target: "gasp", "upc_memget", class = "GASP_UPC_MEMGET", bytes = 64)
            .in_scope(|| {});
        send.record("bytes", 100 * iteration);
        rankspan::step();
    }
    assert!(load("grid", 5, &[0; 100_000]).is_err());
}

/// Each argument is `runtime:class`.
fn classes(arguments: &[String]) {
    for (runtime, class) in arguments.iter().filter_map(|argument| argument.split_once(':')) {
        match runtime {
            "gasnet" => info!(target: "gasnet", op = class, class),
            "mpich" => info!(target: "mpich", op = class, class),
            "gasp" => info!(target: "gasp", op = class, class),
            "picl" => info!(target: "picl", op = class, class),
            "mpi" => info!(target: "mpi", op = class),
            _ => info_span!("region", op = class, category = runtime).in_scope(|| {}),
        }
    }
}

fn moving() {
    let mut polled = false;
    let yield_once = std::future::poll_fn(move |_| {
        if std::mem::replace(&mut polled, true) { Poll::Ready(()) } else { Poll::Pending }
    });
    let span = info_span!("task", state = "new");
    let work = async {
        info_span!("before").in_scope(|| {});
        yield_once.await;
        info_span!("after").in_scope(|| {});
        tracing::Span::current().record("state", "done");
    };
    let mut task = Box::pin(work.instrument(span.clone()));
    assert!(task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    info_span!("meanwhile").in_scope(|| std::thread::sleep(Duration::from_millis(200)));
    let finish = move || {
        info_span!(parent: &span, "adopted").in_scope(|| {});
        assert!(task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready());
    };
    std::thread::spawn(finish).join().unwrap();
}

fn in_context() {
    let parent = SpanContext::new(
        TraceId::from(0xabc),
        SpanId::from(0xdef),
        TraceFlags::SAMPLED,
        true,
        TraceState::NONE,
    );
    let _attached = opentelemetry::Context::new().with_remote_span_context(parent).attach();
    info_span!("inside").in_scope(|| {});
}

fn replay() {
    for (rank, start_ns) in [(4, 1_000_000_000_u64), (6, 2_000_000_000)] {
        info!(target: "gasnet", op = "WAIT_SYNCNB", class = "S", rank, start_ns, end_ns = start_ns + 500);
    }
}

/// Steps of 10 ms by their recorded times, so that the machine's load changes nothing. Each ends up
/// to 3 ms late, by an amount that differs from rank to rank.
fn steps(numbers: Vec<u64>) {
    let [rank, steps, calls] = numbers[..] else {
        panic!("give the rank, the steps and the calls")
    };
    let (mut random, mut start_ns) = (fastrand::Rng::with_seed(rank), 1_000_000_000_000_u64);
    for step in 1..=steps {
        let end_ns = 1_000_000_000_000 + step * 10_000_000 + random.u64(..3_000_000);
        for start_ns in start_ns..start_ns + calls {
            info!(target: "gasnet", op = "PUT", class = "P", rank, start_ns, end_ns = start_ns + 1);
        }
        info!(target: "gasnet", op = "BARRIER", class = "B", rank, start_ns = end_ns - 1_000, end_ns);
        rankspan::step();
        start_ns = end_ns;
    }
}

/// Beside other layers. Prints each of the application's own spans with its `hpc.*` attributes.
fn composed(is_first: bool) {
    let exporter = InMemorySpanExporter::default();
    let provider = SdkTracerProvider::builder().with_simple_exporter(exporter.clone()).build();
    let (ours, theirs) = (
        rankspan::layer().boxed(),
        tracing_opentelemetry::layer().with_tracer(provider.tracer("app")).boxed(),
    );
    let layers = if is_first { vec![ours, theirs] } else { vec![theirs, ours] };
    tracing_subscriber::registry()
        .with(layers)
        .with(tracing_subscriber::fmt::layer())
        .with(EnvFilter::new("debug,gasp=off"))
        .init();
    mixed();
    for span in exporter.get_finished_spans().unwrap() {
        let ours = span.attributes.iter().filter(|pair| pair.key.as_str().starts_with("hpc."));
        let ours: std::collections::BTreeMap<_, _> =
            ours.map(|pair| (pair.key.as_str(), pair.value.to_string())).collect();
        println!("own span {} {ours:?}", span.name);
    }
}
