//! Which attributes each series has. The agent and the export of a program without one both take them from here.

use super::attributes::{Attribute, Location, Value, integer, known};
use super::{Direction, Operation, names};

/// A call is reported as pending from this age on. Younger ones would only make series come and go.
const PENDING_SECONDS: f64 = 0.1;

/// The attributes of every point. Prometheus keeps no resource attributes on a series, unless it is told to.
pub fn common<'a>(
    job: &'a str,
    run: &'a str,
    host: Option<&'a str>,
    rank: Option<u32>,
) -> impl Iterator<Item = Attribute<'a>> {
    known([
        (names::JOB, Some(Value::Text(job))),
        (names::RUN, Some(Value::Text(run))),
        (names::HOST, host.map(Value::Text)),
        (names::RANK, integer(rank)),
    ])
}

fn of_direction(direction: Direction) -> Attribute<'static> {
    (names::DIRECTION, Value::Text(direction.name()))
}

/// For [`names::OPERATION_IO`].
pub fn operation_io(
    operation: &Operation,
    direction: Direction,
) -> impl Iterator<Item = Attribute<'_>> {
    operation.attributes().into_iter().chain([of_direction(direction)])
}

/// For [`names::PEER_IO`].
pub fn peer_io(peer: u32, direction: Direction) -> [Attribute<'static>; 2] {
    [(names::PEER, Value::Integer(peer.into())), of_direction(direction)]
}

/// What tells a site's series from others, or `None` if nothing is known of its place.
///
/// One line may be in several functions, by inlining or as a template. So the function counts only where there is no file.
pub fn site_location(location: &Location) -> Option<Location> {
    let function = location.function.clone().filter(|_| location.file.is_none());
    (*location != Location::default()).then(|| Location { function, ..location.clone() })
}

/// For [`names::SITE_TIME`], with a location from [`site_location`].
pub fn site_time<'a>(
    operation: &'a Operation,
    location: &'a Location,
) -> impl Iterator<Item = Attribute<'a>> {
    operation.attributes().into_iter().chain(location.attributes())
}

/// For [`names::PENDING_AGE`], or `None` if the call is too young to be reported.
pub fn pending_age(
    operation: &Operation,
    peer: Option<u32>,
    seconds: f64,
) -> Option<impl Iterator<Item = Attribute<'_>>> {
    let attributes =
        operation.attributes().into_iter().chain(known([(names::PEER, integer(peer))]));
    (seconds >= PENDING_SECONDS).then_some(attributes)
}

/// For [`names::FINDING_LOSS`], and for a finding's log record.
pub fn finding<'a>(
    kind: &'a str,
    rank: Option<u32>,
    function: Option<&'a str>,
) -> impl Iterator<Item = Attribute<'a>> {
    known([
        (names::FINDING_KIND, Some(Value::Text(kind))),
        (names::RANK, integer(rank)),
        (names::FUNCTION, function.map(Value::Text)),
    ])
}
