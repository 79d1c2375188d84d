//! The functions of OpenSHMEM 1.5 that take time or move data, with the older names that programs still use.

use crate::model::Category::{self, *};
use crate::model::Runtime;
use crate::model::pgas::Flow::{self, Both, In, Out};
use crate::model::pgas::{Function, Group, Payload, Peer, Role};
use crate::wrapper::Wrapper;

/// Types by their names within functions' names, with their sizes.
type Types = &'static [(&'static str, u8)];

const FLOATS: Types = &[("float", 4), ("double", 8)];
const LONG_DOUBLE: Types = &[("longdouble", 16)];
const COMPLEX: Types = &[("complexf", 8), ("complexd", 16)];
const SHORTS: Types = &[("short", 2), ("ushort", 2)];
#[rustfmt::skip]
const NARROW: Types = &[
    ("char", 1), ("schar", 1), ("uchar", 1), ("int8", 1), ("uint8", 1), ("int16", 2), ("uint16", 2),
];
#[rustfmt::skip]
const WIDE: Types = &[
    ("int", 4), ("long", 8), ("longlong", 8), ("uint", 4), ("ulong", 8), ("ulonglong", 8),
    ("int32", 4), ("int64", 8), ("uint32", 4), ("uint64", 8), ("size", 8), ("ptrdiff", 8),
];
/// The integers that the older functions take.
const SIGNED: Types = &[("int", 4), ("long", 8), ("longlong", 8)];
const SIZES: Types = &[("8", 1), ("16", 2), ("32", 4), ("64", 8), ("128", 16), ("mem", 1)];

fn all_of(sets: &[Types]) -> impl Iterator<Item = (&'static str, u8)> {
    sets.iter().flat_map(|set| set.iter().copied())
}

fn is_float(name: &str) -> bool {
    all_of(&[FLOATS, LONG_DOUBLE]).any(|(float, _)| float == name)
}

fn function(category: Category, words: u8) -> Function {
    Function::new(Runtime::Shmem, category, words)
}

fn collective(category: Category, words: u8, group: Group, synchronizes: bool) -> Function {
    function(category, words).with_role(Role::Collective { group, synchronizes })
}

#[derive(Default)]
struct Table(Vec<Wrapper>);

impl Table {
    fn add_symbol(&mut self, symbol: String, function: Function, has_float: bool) {
        self.0.push(Wrapper { operation: symbol.clone(), symbol, function, has_float });
    }

    fn add(&mut self, name: &str, function: Function) {
        self.add_symbol(format!("shmem_{name}"), function, false);
    }

    /// A transfer of many elements, with and without a context. Its last argument is the peer.
    fn add_transfer(&mut self, name: &str, category: Category, words: u8, (count, size): (u8, u8)) {
        for (prefix, shift, peer) in
            [("", 0, Peer::Rank(words - 1)), ("ctx_", 1, Peer::InContext(words))]
        {
            let payload = Payload::Elements { count: count + shift, size };
            let flow = if category == Get { In } else { Out };
            let transfer = function(category, words + shift).with_peer(peer).moving(payload, flow);
            self.add(&format!("{prefix}{name}"), transfer);
        }
    }

    /// An access to one element. It takes `addresses`, then `values` of the type, and then the peer.
    fn add_access(
        &mut self,
        (name, has_context): (&str, bool),
        (kind, size): (&str, u8),
        (category, flow): (Category, Flow),
        [addresses, values]: [u8; 2],
    ) {
        let last = addresses + if is_float(kind) { 0 } else { values };
        let forms = [("", Peer::Rank(last)), ("ctx_", Peer::InContext(last + 1))];
        for (prefix, peer) in forms.into_iter().take(1 + usize::from(has_context)) {
            let access =
                function(category, last + 2).with_peer(peer).moving(Payload::Bytes(size), flow);
            self.add_symbol(format!("shmem_{prefix}{kind}_{name}"), access, is_float(kind));
        }
    }

    fn add_remote_memory_access(&mut self) {
        let transfers = [
            ("put#", Put, 4, 2),
            ("get#", Get, 4, 2),
            ("put#_nbi", Put, 4, 2),
            ("get#_nbi", Get, 4, 2),
            ("iput#", Put, 6, 4),
            ("iget#", Get, 6, 4),
            ("put#_signal", Put, 7, 2),
            ("put#_signal_nbi", Put, 7, 2),
        ];
        let types = || all_of(&[FLOATS, LONG_DOUBLE, NARROW, SHORTS, WIDE]);
        for (pattern, category, words, count) in transfers {
            for (kind, size) in types() {
                let name = format!("{kind}_{}", pattern.replace('#', ""));
                self.add_transfer(&name, category, words, (count, size));
            }
            for (bits, size) in all_of(&[SIZES]).filter(|(bits, _)| *bits != "mem" || count == 2) {
                self.add_transfer(&pattern.replace('#', bits), category, words, (count, size));
            }
        }
        for kind in types() {
            self.add_access(("p", true), kind, (Put, Out), [1, 1]);
            self.add_access(("g", true), kind, (Get, In), [1, 0]);
        }
    }

    fn add_atomics(&mut self) {
        // The name, the older name, whether floating-point types have it, the flow, and the number of values.
        let atomics = [
            ("fetch", "fetch", true, In, 0),
            ("set", "set", true, Out, 1),
            ("swap", "swap", true, Both, 1),
            ("compare_swap", "cswap", false, Both, 2),
            ("inc", "inc", false, Out, 0),
            ("fetch_inc", "finc", false, In, 0),
            ("add", "add", false, Out, 1),
            ("fetch_add", "fadd", false, Both, 1),
            ("and", "", false, Out, 1),
            ("fetch_and", "", false, Both, 1),
            ("or", "", false, Out, 1),
            ("fetch_or", "", false, Both, 1),
            ("xor", "", false, Out, 1),
            ("fetch_xor", "", false, Both, 1),
        ];
        for (name, older, has_floats, flow, values) in atomics {
            let floats = if has_floats { FLOATS } else { &[] };
            for kind in all_of(&[floats, WIDE]) {
                self.add_access(
                    (&format!("atomic_{name}"), true),
                    kind,
                    (Atomic, flow),
                    [1, values],
                );
                if flow != Out {
                    let name = format!("atomic_{name}_nbi");
                    self.add_access((&name, true), kind, (Atomic, flow), [2, values]);
                }
            }
            for kind in all_of(&[floats, SIGNED]).filter(|_| !older.is_empty()) {
                self.add_access((older, false), kind, (Atomic, flow), [1, values]);
            }
        }
    }

    fn add_synchronization(&mut self) {
        for (kind, _) in all_of(&[SHORTS, WIDE]) {
            self.add(&format!("{kind}_wait"), function(Sync, 2));
            for form in ["", "_all", "_any", "_some", "_all_vector", "_any_vector", "_some_vector"]
            {
                self.add(&format!("{kind}_wait_until{form}"), function(Sync, 6));
                // The forms for any of several variables give an index, and not a count.
                let role = if form.starts_with("_any") { Role::Plain } else { Role::Test };
                self.add(&format!("{kind}_test{form}"), function(Sync, 6).with_role(role));
            }
        }
        for name in
            ["wait", "wait_until", "signal_wait_until", "fence", "quiet", "ctx_fence", "ctx_quiet"]
        {
            self.add(name, function(Sync, 3));
        }
        self.add("set_lock", function(Lock, 1));
        self.add("clear_lock", function(Lock, 1));
        self.add("test_lock", function(Lock, 1).with_role(Role::TestLock));
        for name in ["barrier", "sync"] {
            self.add(&format!("{name}_all"), collective(Barrier, 0, Group::All, true));
            self.add(name, collective(Barrier, 4, Group::ActiveSet(0), true));
        }
        self.add("team_sync", collective(Barrier, 1, Group::Team(0), true));
    }

    fn add_active_set_collectives(&mut self) {
        let on_set =
            |start, synchronizes| collective(Collective, 9, Group::ActiveSet(start), synchronizes);
        for (bits, size) in [(32, 4), (64, 8)] {
            let own = Payload::Elements { count: 2, size };
            let broadcast =
                on_set(4, false).with_peer(Peer::InGroup(3)).moving(own, Flow::FromPeer);
            self.add(&format!("broadcast{bits}"), broadcast);
            self.add(&format!("collect{bits}"), on_set(3, false).moving(own, Out));
            self.add(&format!("fcollect{bits}"), on_set(3, true).moving(own, Out));
            for (name, count) in [("alltoall", 2), ("alltoalls", 4)] {
                let payload = Payload::ForEachRank { count, size };
                self.add(&format!("{name}{bits}"), on_set(count + 1, true).moving(payload, Both));
            }
        }
        for (name, others) in REDUCTIONS {
            for (kind, size) in all_of(&[&SHORTS[..1], SIGNED]).chain(all_of(others)) {
                let payload = Payload::IntElements { count: 2, size };
                self.add(&format!("{kind}_{name}_to_all"), on_set(3, true).moving(payload, Both));
            }
        }
    }

    fn add_team_collectives(&mut self) {
        let on_team = |synchronizes| collective(Collective, 6, Group::Team(0), synchronizes);
        let typed = all_of(&[FLOATS, LONG_DOUBLE, NARROW, SHORTS, WIDE]);
        let patterns = typed.map(|(kind, size)| (format!("{kind}_#"), size));
        for (pattern, size) in patterns.chain([("#mem".into(), 1)]) {
            let own = Payload::Elements { count: 3, size };
            let for_each = |count| Payload::ForEachRank { count, size };
            let collectives = [
                (
                    "broadcast",
                    on_team(false).with_peer(Peer::InGroup(4)).moving(own, Flow::FromPeer),
                ),
                ("collect", on_team(false).moving(own, Out)),
                ("fcollect", on_team(true).moving(own, Out)),
                ("alltoall", on_team(true).moving(for_each(3), Both)),
                ("alltoalls", on_team(true).moving(for_each(5), Both)),
            ];
            collectives
                .into_iter()
                .for_each(|(name, it)| self.add(&pattern.replace('#', name), it));
        }
        for (name, others) in REDUCTIONS {
            for (kind, size) in all_of(&[NARROW, SHORTS, WIDE]).chain(all_of(others)) {
                let payload = Payload::Elements { count: 3, size };
                self.add(&format!("{kind}_{name}_reduce"), on_team(true).moving(payload, Both));
            }
        }
    }

    fn add_setup(&mut self) {
        let lifecycle = |role| function(Lifecycle, 2).with_role(role);
        self.add_symbol("start_pes".into(), lifecycle(Role::Init), false);
        self.add("init", lifecycle(Role::Init));
        self.add("init_thread", lifecycle(Role::Init));
        self.add("finalize", lifecycle(Role::Finalize));
        self.add("global_exit", lifecycle(Role::Plain));
        self.add("team_create_ctx", function(Comm, 3).with_role(Role::NewTeamContext));
        let allocation = collective(Memory, 2, Group::All, false);
        for name in ["malloc", "calloc", "realloc", "align", "malloc_with_hints", "free"] {
            self.add(name, allocation);
        }
        for symbol in ["shmalloc", "shrealloc", "shmemalign", "shfree"] {
            self.add_symbol(symbol.into(), allocation, false);
        }
    }
}

/// Each reduction, with the types that it has besides the integers.
const REDUCTIONS: [(&str, &[Types]); 7] = [
    ("and", &[]),
    ("or", &[]),
    ("xor", &[]),
    ("max", &[FLOATS, LONG_DOUBLE]),
    ("min", &[FLOATS, LONG_DOUBLE]),
    ("sum", &[FLOATS, LONG_DOUBLE, COMPLEX]),
    ("prod", &[FLOATS, LONG_DOUBLE, COMPLEX]),
];

pub fn wrappers() -> Vec<Wrapper> {
    let mut table = Table::default();
    table.add_setup();
    table.add_remote_memory_access();
    table.add_atomics();
    table.add_synchronization();
    table.add_active_set_collectives();
    table.add_team_collectives();
    table.0
}
