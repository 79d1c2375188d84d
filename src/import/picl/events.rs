//! The system events: their names, and what their data fields mean. [`crate::model::table`] has
//! their categories.

use Data::*;

/// The event that lasts while tracing is on, which is the lifetime of a rank.
pub const TRACING: i32 = -901;
pub const CLOSE: i32 = -12;
/// The events that say that the trace buffer was full, or was overwritten.
pub const LOSSES: [i32; 2] = [-913, -914];

/// The fields on an event's entry, and after the semicolon those on its exit.
#[derive(Clone, Copy, PartialEq)]
pub enum Data {
    /// The meaning of the fields is unknown.
    Unknown,
    /// Length, tag, destination.
    Send,
    /// Wanted tag and source; length, tag, source.
    Receive,
    Probe,
    /// Wanted tag and source; request.
    BeginReceive,
    /// Request; length, tag, source.
    EndReceive,
    /// Request.
    CancelReceive,
    /// Communicator.
    Barrier,
    /// Length at the root and else -1, root, communicator; length.
    Broadcast,
    /// Length, root, communicator.
    Reduce,
    /// Length, communicator.
    AllReduce,
    /// Length of the text, text.
    Text,
    /// The event has no fields, and is nested in other system events.
    State,
}

/// Events that stand for an MPI call have its name. Their number tells the variants apart, such as a
/// receive whose message was there from one that blocked.
#[rustfmt::skip]
pub const SYSTEM: &[(&[i32], &str, Data)] = &[
    (&[-11], "open", Unknown),
    (&[CLOSE], "close", Unknown),
    (&[-13], "who", Unknown),
    (&[-14], "receive info", Unknown),
    (&[-15], "buffering", Unknown),
    (&[-16], "communication check", Unknown),
    (&[-21], "MPI_Send", Send),
    (&[-22], "MPI_Bsend", Send),
    (&[-23], "MPI_Ssend", Send),
    (&[-24], "MPI_Rsend", Send),
    (&[-27], "MPI_Isend", Send),
    (&[-33], "MPI_Ibsend", Send),
    (&[-39], "MPI_Issend", Send),
    (&[-45], "MPI_Irsend", Send),
    (&[-28, -29, -34, -35, -40, -41, -46, -47, -59], "MPI_Test", Unknown),
    (&[-30, -31, -36, -37, -42, -43, -48, -49], "MPI_Wait", Unknown),
    (&[-32, -38, -44, -50], "MPI_Cancel", Unknown),
    (&[-51, -52], "MPI_Recv", Receive),
    (&[-53], "MPI_Iprobe", Probe),
    (&[-54], "MPI_Iprobe", Unknown),
    (&[-55, -56], "MPI_Probe", Probe),
    (&[-57], "MPI_Irecv", BeginReceive),
    (&[-58], "MPI_Test", EndReceive),
    (&[-60, -61], "MPI_Wait", EndReceive),
    (&[-62], "MPI_Cancel", CancelReceive),
    (&[-201], "file open", Unknown),
    (&[-202], "file close", Unknown),
    (&[-221], "file write", Unknown),
    (&[-251], "file read", Unknown),
    (&[-401], "clock sync", Unknown),
    (&[-402], "MPI_Barrier", Barrier),
    (&[-501], "get processors", Unknown),
    (&[-502], "release processors", Unknown),
    (&[-503], "spawn", Unknown),
    (&[-601], "idle", State),
    (&[-602], "system overhead", State),
    (&[-603], "user overhead", State),
    (&[-756], "MPI_Pack", Unknown),
    (&[-773], "MPI_Unpack", Unknown),
    (&[-780], "MPI_Allgather", Unknown),
    (&[-782], "MPI_Allreduce", AllReduce),
    (&[-783], "MPI_Alltoall", Unknown),
    (&[-785], "MPI_Bcast", Broadcast),
    (&[-786], "MPI_Gather", Unknown),
    (&[-790], "MPI_Reduce", Reduce),
    (&[-791], "MPI_Reduce_scatter", Unknown),
    (&[-792], "MPI_Scan", Unknown),
    (&[-793], "MPI_Scatter", Unknown),
    (&[-804], "MPI_Comm_create", Unknown),
    (&[-805], "MPI_Comm_dup", Unknown),
    (&[-806], "MPI_Comm_free", Unknown),
    (&[-812], "MPI_Comm_split", Unknown),
    (&[-826], "MPI_Intercomm_create", Unknown),
    (&[-827], "MPI_Intercomm_merge", Unknown),
    (&[-841], "MPI_Cart_create", Unknown),
    (&[-846], "MPI_Cart_sub", Unknown),
    (&[-849], "MPI_Graph_create", Unknown),
    (&[TRACING], "tracing", Unknown),
    (&[-902], "trace statistics", Unknown),
    (&[-903], "trace files", Unknown),
    (&[-904], "trace level", Unknown),
    (&[-905], "trace info", Unknown),
    (&[-911], "trace message", Text),
    (&[-912], "trace flush", State),
    (&[-913], "trace buffer full", Unknown),
    (&[-914], "trace buffer overwritten", Unknown),
];

/// A type of event, of the system or of the user.
pub struct Kind {
    pub number: i32,
    pub class: String,
    pub name: String,
    pub data: Data,
    pub step: crate::import::mpi::StepRole,
}

impl Kind {
    pub fn new(number: i32, label: Option<String>) -> Self {
        let known = SYSTEM.iter().find(|(numbers, ..)| numbers.contains(&number));
        let name = known.map(|(_, name, _)| (*name).into()).or(label);
        let name = name.unwrap_or_else(|| format!("event {number}"));
        Self {
            number,
            class: number.to_string(),
            data: known.map_or(Unknown, |(.., data)| *data),
            step: crate::import::mpi::StepRole::of(if known.is_some() { &name } else { "" }),
            name,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{mpi, table};

    #[test]
    fn the_category_table_has_the_same_events_and_agrees_with_mpi() {
        let events = SYSTEM.iter().flat_map(|(numbers, ..)| *numbers);
        assert_eq!(events.clone().count(), table::PICL.len());
        for kind in events.map(|number| Kind::new(*number, None)) {
            let (_, category) = table::PICL.iter().find(|(class, _)| *class == kind.class).unwrap();
            if kind.name.starts_with("MPI_") {
                assert_eq!(mpi::function_named(&kind.name).unwrap().category, *category);
            }
        }
    }
}
