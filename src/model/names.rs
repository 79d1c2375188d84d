//! The names of attributes and metrics. Users' dashboards depend on them, so none may change.

pub const SCOPE: &str = "rankspan";

pub const SERVICE_NAME: &str = "service.name";
/// What OpenTelemetry calls a service that has no name.
pub const UNKNOWN_SERVICE: &str = "unknown_service";
pub const SERVICE_INSTANCE: &str = "service.instance.id";
pub const HOST: &str = "host.name";
pub const PID: &str = "process.pid";
pub const OWNER: &str = "process.owner";
pub const JOB: &str = "hpc.job.id";
pub const RUN: &str = "hpc.run.id";
pub const RANK: &str = "hpc.rank";
pub const WORLD_SIZE: &str = "hpc.world.size";

pub const OPERATION: &str = "hpc.operation.name";
pub const RUNTIME: &str = "hpc.runtime.name";
pub const CATEGORY: &str = "hpc.category";
pub const CLASS: &str = "hpc.class";
pub const PEER: &str = "hpc.peer.rank";
pub const BYTES: &str = "hpc.bytes";
pub const TAG: &str = "hpc.tag";
pub const COMMUNICATOR: &str = "hpc.comm.name";
pub const FILE: &str = "code.file.path";
pub const LINE: &str = "code.line.number";
pub const FUNCTION: &str = "code.function.name";
pub const THREAD: &str = "thread.id";
pub const ERROR_TYPE: &str = "error.type";
pub const DIRECTION: &str = "network.io.direction";
pub const OVERFLOW: &str = "otel.metric.overflow";
pub const DROP_REASON: &str = "rankspan.drop.reason";

pub const SWITCH_TYPE: &str = "process.context_switch.type";
pub const CORE_LIST: &str = "hpc.cpu.list";
pub const LIBRARY: &str = "hpc.library.name";
pub const GASNET_HANDLER: &str = "gasnet.handler.id";
pub const POLL_COUNT: &str = "hpc.poll.count";
pub const AWAITED: &str = "hpc.awaited.ranks";
pub const DEADLOCK: &str = "hpc.deadlock";
/// That of a stuck send or receive. [`COMMUNICATOR`] would say that all of its ranks are waited for.
pub const MESSAGE_COMMUNICATOR: &str = "hpc.message.comm.name";
pub const TIME_CLASS: &str = "hpc.time.class";
pub const DISK_DIRECTION: &str = "disk.io.direction";
pub const EXIT_CODE: &str = "process.exit.code";
pub const EXIT_SIGNAL: &str = "hpc.exit.signal";
pub const EXIT_IN_CALL: &str = "hpc.exit.in_call";
pub const FINDING_KIND: &str = "hpc.finding.kind";
/// The name of a finding's log record.
pub const FINDING_EVENT: &str = "hpc.finding";

pub const STEP_KEPT: &str = "hpc.step.kept";
pub const STEP_NUMBER: &str = "hpc.step.number";
pub const STEP_PARTIAL: &str = "hpc.step.partial";
pub const STEP_SUMMARIZED: &str = "hpc.step.summarized";
pub const STEP_COMPUTE_TIME: &str = "hpc.step.compute.time";
pub const STEP_SUSPENDED_TIME: &str = "hpc.step.suspended.time";
pub const STEP_DROPPED: &str = "rankspan.span.dropped";

/// The `error.type` of a call that was still open when its rank died.
pub const UNFINISHED: &str = "unfinished";
/// The `error.type` of a failure that names no type of its own.
pub const OTHER_ERROR: &str = "_OTHER";

#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Metric {
    pub name: &'static str,
    pub unit: &'static str,
    pub description: &'static str,
}

const fn metric(name: &'static str, unit: &'static str, description: &'static str) -> Metric {
    Metric { name, unit, description }
}

pub const OPERATIONS: Metric = metric("hpc.operations", "{operation}", "Completed operations");
pub const OPERATION_TIME: Metric =
    metric("hpc.operation.time", "s", "Time in operations, without those nested in them");
pub const OPERATION_IO: Metric = metric("hpc.operation.io", "By", "Payload moved by operations");
pub const OPERATION_DURATION: Metric =
    metric("hpc.operation.duration", "s", "How long single operations took");
pub const OPERATION_SIZE: Metric =
    metric("hpc.operation.size", "By", "Payload of single operations");
pub const SITE_TIME: Metric = metric("hpc.site.time", "s", "Time in operations, by source line");
pub const FUNCTION_TIME: Metric = metric("hpc.function.time", "s", "Sampled time, by function");
pub const PEER_IO: Metric = metric("hpc.peer.io", "By", "Payload moved, by the other rank");
pub const COMPUTE_TIME: Metric = metric("hpc.compute.time", "s", "Time outside the runtime");
pub const SUSPENDED_TIME: Metric =
    metric("hpc.suspended.time", "s", "Time in which the rank was stopped or frozen");
pub const PENDING_AGE: Metric = metric("hpc.pending.age", "s", "Time spent in the current call");
pub const SPANS_DROPPED: Metric =
    metric("rankspan.span.dropped", "{span}", "Sampled spans that were lost");
pub const LINKS_DROPPED: Metric =
    metric("rankspan.link.dropped", "{link}", "Received messages in kept steps that have no link");
pub const STEPS: Metric = metric("hpc.steps", "{step}", "Steps that the rank has ended");
pub const STUCK_TIME: Metric =
    metric("hpc.stuck.time", "s", "Time without progress, once reported");
pub const TIME: Metric = metric("hpc.time", "s", "The rank's wall time, by what it was spent on");
pub const WORKERS: Metric = metric("hpc.workers", "{thread}", "Further threads that compute");
pub const WORKER_TIME: Metric =
    metric("hpc.worker.time", "s", "Those threads' time on a core, outside the runtime");
pub const WORKER_WAIT_TIME: Metric =
    metric("hpc.worker.wait.time", "s", "Those threads' time waiting for a core");
pub const THREADS: Metric = metric("process.thread.count", "{thread}", "All of the rank's threads");
pub const MEMORY: Metric = metric("process.memory.usage", "By", "Resident memory");
pub const PEAK_MEMORY: Metric = metric("hpc.memory.peak", "By", "The most resident memory so far");
pub const MEMORY_GROWTH: Metric =
    metric("hpc.memory.growth", "By/s", "How fast the memory grows, if it does so steadily");
pub const MEMORY_LEFT: Metric =
    metric("hpc.memory.left", "By", "What the job's limit or the node still has room for");
pub const DISK_IO: Metric = metric("process.disk.io", "By", "Bytes that went to or from storage");
pub const IO_BYTES: Metric = metric("hpc.io", "By", "Bytes in read and write system calls");
pub const IO_CALLS: Metric = metric("hpc.io.calls", "{call}", "Read and write system calls");
pub const ALLOCATED_CORES: Metric =
    metric("hpc.cpu.allocated", "{cpu}", "Cores that the scheduler has given the rank");
pub const LAUNCHED_ALONE: Metric = metric(
    "hpc.launch.mismatch",
    "{process}",
    "Processes that the launcher started, where MPI has made each a world of its own",
);
pub const DEATH: Metric =
    metric("hpc.death.time", "s", "When the rank ended without finalizing, since 1970");
pub const CPU_TIME: Metric = metric("process.cpu.time", "s", "Time on a core");
pub const CONTEXT_SWITCHES: Metric =
    metric("process.context_switches", "{switch}", "Times that the kernel took the core away");
pub const ALLOWED_CORES: Metric = metric("hpc.cpu.allowed", "{cpu}", "Cores that the rank may use");
pub const UNSEEN_LIBRARY: Metric =
    metric("hpc.library.unseen", "{library}", "A loaded library whose communication is not traced");
pub const FINDING_LOSS: Metric =
    metric("hpc.finding.loss", "s", "The wall time that fixing a finding would have saved");
pub const FINDING_ORDER: Metric =
    metric("hpc.finding.order", "{finding}", "A finding's place from 1, or 0 once it is withdrawn");
pub const CORE_TIME: Metric = metric("hpc.job.core.time", "s", "The job's cores times its length");
pub const WASTED_TIME: Metric =
    metric("hpc.job.wasted.time", "s", "The part of the job's core time that did not compute");
pub const SETTINGS: Metric = metric("rankspan.settings", "{setting}", "The settings in force");
pub const SPANS_EXPORTED: Metric =
    metric("rankspan.span.exported", "{span}", "Spans that the node's agent has made");
pub const AGENT_CPU_TIME: Metric =
    metric("rankspan.agent.cpu.time", "s", "The agent's time on a core");
pub const AGENT_MEMORY: Metric =
    metric("rankspan.agent.memory", "By", "The agent's resident memory");
