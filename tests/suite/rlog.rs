//! RLOG files, written here in both byte orders.

use crate::import_files::gzip;
use crate::support::{Finished, Sandbox, Telemetry};

const STATES: [&str; 5] = ["MPI_Send", "MPI_Recv", "MPI_Allreduce", "MPIR_Localcopy", "RLOG_DISK"];
const ROUNDS: i32 = 300;

#[derive(Clone, Copy)]
struct Writer {
    is_big: bool,
}

/// State, depth, start and end. Each round takes 100 microseconds, and rank 1's clock is 7 behind.
fn events(rank: i32, round: i32) -> [(i32, i32, i32, i32); 4] {
    let [send, receive] = if rank == 0 { [(10, 20), (20, 60)] } else { [(40, 50), (5, 30)] };
    let mut events =
        [(0, 0, send.0, send.1), (1, 0, receive.0, receive.1), (3, 1, 75, 80), (2, 0, 70, 90)];
    events.sort_by_key(|event| event.3);
    let shift = 100 * round + 7 - 7 * rank;
    events.map(|(state, depth, start, end)| (state, depth, start + shift, end + shift))
}

/// When a rank stamps its send or its receive.
fn stamp(rank: i32, round: i32, state: i32) -> i32 {
    events(rank, round).iter().find(|event| event.0 == state).unwrap().3
}

impl Writer {
    fn pack(self, integers: &[i32], microseconds: &[i32]) -> Vec<u8> {
        let ordered = |mut bytes: Vec<u8>| {
            if self.is_big {
                bytes.reverse();
            }
            bytes
        };
        let integers = integers.iter().map(|number| number.to_le_bytes().to_vec());
        let times = microseconds.iter().map(|time| (f64::from(*time) / 1e6).to_le_bytes().to_vec());
        integers.chain(times).flat_map(ordered).collect()
    }

    fn states(self) -> impl Iterator<Item = Vec<u8>> {
        let text = |name| format!("{:\0<24}{name:\0<40}", "0 0 255").into_bytes();
        STATES
            .iter()
            .zip(0..)
            .map(move |(name, id)| [self.pack(&[id, 77], &[]), text(name)].concat())
    }

    fn irlog(self, rank: i32, wanted_source: i32) -> Vec<u8> {
        let record =
            |kind, body: Vec<u8>| [self.pack(&[kind, body.len() as i32 + 8], &[]), body].concat();
        let mut bytes: Vec<_> = self.states().flat_map(|state| record(5, state)).collect();
        bytes.extend(record(9, vec![1; 12]));
        for round in 0..ROUNDS {
            for (state, depth, start, end) in events(rank, round) {
                let peer = if state == 0 { 1 - rank } else { wanted_source };
                if state < 2 {
                    bytes.extend(record(
                        4,
                        self.pack(&[1 - state, rank, peer, round % 3, 16, 77], &[end]),
                    ));
                }
                bytes.extend(record(2, self.pack(&[rank, state, 77, depth], &[start, end])));
            }
        }
        [bytes, record(1, Vec::new())].concat()
    }

    fn rlog(self) -> Vec<u8> {
        let section =
            |kind, body: Vec<u8>| [self.pack(&[kind, body.len() as i32], &[]), body].concat();
        let arrow = |(round, from)| {
            let mut times = [stamp(from, round, 0), stamp(1 - from, round, 1)];
            let backward = times[0] > times[1];
            times.sort_unstable();
            self.pack(&[from, 1 - from, round % 3, 16, backward.into(), 77], &times)
        };
        let of_rank = |rank| {
            let mut all: Vec<_> = (0..ROUNDS).flat_map(|round| events(rank, round)).collect();
            all.sort_by_key(|event| event.1);
            let event =
                |(state, depth, start, end)| self.pack(&[rank, state, 77, depth], &[start, end]);
            let head = self.pack(&[rank, 2, 3 * ROUNDS, ROUNDS], &[]);
            section(3, head.into_iter().chain(all.into_iter().flat_map(event)).collect())
        };
        let arrows = (0..ROUNDS).flat_map(|round| [(round, 0), (round, 1)]).flat_map(arrow);
        let (range, states) = (self.pack(&[0, 1], &[]), self.states().flatten().collect());
        [
            section(0, range),
            section(1, states),
            section(2, arrows.collect()),
            of_rank(0),
            of_rank(1),
        ]
        .concat()
    }
}

const LITTLE: Writer = Writer { is_big: false };

fn import(files: &[Vec<u8>]) -> (Telemetry, Finished) {
    let sandbox = Sandbox::new();
    let write = |(number, bytes)| sandbox.write(&format!("log{number}"), bytes);
    sandbox.import("", &Vec::from_iter(files.iter().enumerate().map(write)))
}

#[test]
fn states_become_spans_and_arrows_links_in_both_kinds_of_file_and_both_byte_orders() {
    let mut outlines = Vec::new();
    for writer in [LITTLE, Writer { is_big: true }] {
        let of_ranks = vec![writer.irlog(0, 1), gzip(&writer.irlog(1, 0))];
        for files in [of_ranks, vec![writer.rlog()], vec![gzip(&writer.rlog())]] {
            let (telemetry, finished) = import(&files);
            finished.does_not_say("cut").does_not_say("skipped").does_not_say("no link");
            telemetry.assert_whole_traces();
            assert_eq!(telemetry.steps().len(), ROUNDS as usize);
            assert_eq!(telemetry.count("MPI_Recv"), 2 * ROUNDS as u64);
            assert_eq!(
                telemetry.parent_name(telemetry.named("MPIR_Localcopy")[9]),
                "MPI_Allreduce"
            );
            for receive in telemetry.named("MPI_Recv") {
                let send = telemetry.by_id(&receive.links[0].0);
                assert_eq!((&*send.name, &send.trace), ("MPI_Send", &receive.trace));
                assert_eq!(send.rank(), 1 - receive.rank());
                assert_eq!(receive.show("rlog.count hpc.bytes hpc.peer.rank"), "16 - -");
            }
            outlines.push(telemetry.outline());
        }
    }
    assert!(outlines.iter().all(|outline| *outline == outlines[0]));
}

#[test]
fn a_wildcard_receive_has_no_link() {
    let (telemetry, finished) = import(&[LITTLE.irlog(0, -2), LITTLE.irlog(1, 0)]);
    assert!(
        telemetry.named("MPI_Recv").iter().all(|span| span.links.len() == span.rank() as usize)
    );
    finished.says("300 messages have no link");
}

#[test]
fn a_cut_file_gives_its_whole_records_and_says_so() {
    for (bytes, whole) in [(LITTLE.irlog(0, 1), ROUNDS), (LITTLE.rlog(), 2 * ROUNDS)] {
        let (telemetry, finished) = import(&[bytes[..bytes.len() - 20].into()]);
        let last_records = telemetry.count("MPI_Allreduce") + telemetry.count("MPIR_Localcopy");
        assert_eq!(last_records, 2 * whole as u64 - 1);
        finished.says("log0 is cut short");
    }
}

#[test]
fn a_length_that_cannot_be_true_is_refused() {
    let first_rank = 16 + 8 + 72 * STATES.len() + 8 + 80 * ROUNDS as usize;
    let places = [(LITTLE.irlog(0, 1), 84), (LITTLE.rlog(), 20), (LITTLE.rlog(), first_rank + 4)];
    for (bytes, place) in places {
        for length in [i32::MAX, 72 << 24, -8, 3] {
            let (sandbox, mut bytes) = (Sandbox::new(), bytes.clone());
            bytes[place..place + 4].copy_from_slice(&length.to_le_bytes());
            Finished::of(sandbox.rankspan("import").arg(sandbox.write("log", bytes)))
                .expect_code(1)
                .says(&format!("at byte {} cannot be {length} bytes long", place - 4));
        }
    }
}

#[test]
fn a_damaged_file_is_read_or_refused() {
    let (sandbox, mut read) = (Sandbox::new(), 0);
    for seed in 0..24 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut bytes = if seed % 2 == 0 { LITTLE.rlog() } else { LITTLE.irlog(0, 1) };
        for _ in 0..random.usize(1..12) {
            let place = random.usize(24..bytes.len());
            bytes[place] = random.u8(..);
        }
        let finished =
            Finished::of(sandbox.rankspan("import --mask p2p").arg(sandbox.write("log", bytes)));
        match finished.status.code() {
            Some(0) => read += 1,
            _ => drop(finished.expect_code(1).says("cannot be")),
        }
    }
    assert!(read >= 12);
}
