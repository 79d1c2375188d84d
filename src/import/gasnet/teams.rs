//! Translates ranks within a team to ranks of the job. Each member logs its own place when a team is made.

use crate::import::scan::Scan;
use rustc_hash::FxHashMap;

/// The most team members to remember, since a program may make teams without end.
const MOST_MEMBERS: usize = 1 << 20;

/// The team in the high half, where zero is the whole job, and the rank in the low half. Two fields
/// would be stored apart and loaded together, which stalls the processor on every line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Member(u64);

impl Member {
    pub fn is_job_rank(self) -> bool {
        self.0 >> 32 == 0
    }

    /// `TM2001:3`, `JOB:3`, `TM_PAIR(0,1):3`, or GASNet-1's bare `3`.
    #[inline(always)]
    pub fn parse(scan: &mut Scan<'_>) -> Option<Self> {
        let mut team = 0;
        if scan.accept("TM") {
            if scan.accept("_PAIR(") {
                scan.past(")")?;
            } else {
                team = scan.hexadecimal()?;
            }
            scan.literal(":")?;
        } else {
            scan.accept("JOB:");
        }
        Some(Self(u64::from(team) << 32 | u64::from(scan.number::<u32>()?)))
    }
}

/// The job rank of each team member. `None` marks a member whose line was searched for and not found.
#[derive(Default)]
pub struct Teams(FxHashMap<Member, Option<u32>>);

/// The line that gives a member's job rank has not been read yet.
pub struct NotYetKnown;

impl Teams {
    /// Learns from an O line of `rank`, if it is one that makes a team.
    pub fn learn(&mut self, rank: u32, mut text: Scan<'_>) {
        if (text.accept("gex_TM_Split: parent=") || text.accept("gex_TM_Create: parent="))
            && text.past(" result=").is_some()
            && let Some(member) = Member::parse(&mut text)
        {
            self.insert(member, Some(rank));
        }
    }

    #[inline(always)]
    pub fn job_rank(&self, member: Member) -> Result<Option<u32>, NotYetKnown> {
        if member.is_job_rank() {
            Ok(Some(member.0 as u32))
        } else {
            self.0.get(&member).copied().ok_or(NotYetKnown)
        }
    }

    /// Stops waiting for a member's line. The line is still used if it turns up later.
    pub fn give_up_on(&mut self, member: Member) {
        if !self.0.contains_key(&member) {
            self.insert(member, None);
        }
    }

    fn insert(&mut self, member: Member, rank: Option<u32>) {
        if self.0.len() == MOST_MEMBERS {
            self.0.clear();
        }
        self.0.insert(member, rank);
    }
}
