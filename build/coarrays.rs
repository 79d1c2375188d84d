//! The functions that gfortran calls for coarrays, each with the name of what the program has written.

use crate::model::Category::*;
use crate::model::Runtime;
use crate::model::pgas::Flow::{Both, FromPeer, In, Out, ToPeer};
use crate::model::pgas::Payload::{Array, Assignment, Bytes, Elements};
use crate::model::pgas::Peer::{Image, ImageOrAll, OnlyImage};
use crate::model::pgas::{Function, Group, Role};
use crate::wrapper::Wrapper;

pub fn wrappers() -> Vec<Wrapper> {
    // Releases of gfortran add arguments at the end, so each function passes more on than it has today.
    let (of, of_many) =
        (|it| Function::new(Runtime::Caf, it, 8), |it| Function::new(Runtime::Caf, it, 16));
    let on_all = |function: Function, synchronizes| {
        function.with_role(Role::Collective { group: Group::All, synchronizes })
    };
    let reduction = |result| {
        on_all(of_many(Collective), true).with_peer(ImageOrAll(result)).moving(Array(0), ToPeer)
    };
    let atomic = |image, flow| of_many(Atomic).with_peer(Image(image)).moving(Bytes(4), flow);
    let sized = Elements { count: 4, size: 1 };
    #[rustfmt::skip]
    let table = [
        ("init", "coarray init", of(Lifecycle).with_role(Role::Init)),
        ("finalize", "coarray finalize", of(Lifecycle).with_role(Role::Finalize)),
        ("stop_numeric", "stop", of(Lifecycle).with_role(Role::Stop)),
        ("stop_str", "stop", of(Lifecycle).with_role(Role::Stop)),
        ("error_stop", "error stop", of(Lifecycle)),
        ("error_stop_str", "error stop", of(Lifecycle)),
        ("register", "coarray allocate", of(Memory)),
        ("deregister", "coarray deallocate", of(Memory)),

        ("get", "coarray get", of_many(Get).with_peer(Image(2)).moving(Array(5), In)),
        ("get_by_ref", "coarray get", of_many(Get).with_peer(Image(1)).moving(Array(2), In)),
        ("get_from_remote", "coarray get", of_many(Get).with_peer(Image(3))),
        ("send", "coarray put", of_many(Put).with_peer(Image(2)).moving(Assignment, Out)),
        ("send_by_ref", "coarray put", of_many(Put).with_peer(Image(1)).moving(Array(2), Out)),
        ("send_to_remote", "coarray put", of_many(Put).with_peer(Image(3)).moving(sized, Out)),
        ("sendget", "coarray copy", of_many(Put).with_peer(Image(2))),
        ("sendget_by_ref", "coarray copy", of_many(Put).with_peer(Image(1))),
        ("transfer_between_remotes", "coarray copy", Function::new(Runtime::Caf, Put, 20).with_peer(Image(3))),
        ("is_present", "coarray allocated", of(Get).with_peer(Image(1))),

        ("sync_all", "sync all", on_all(of(Barrier), true)),
        ("sync_images", "sync images", of(Sync).with_peer(OnlyImage)),
        ("sync_memory", "sync memory", of(Sync)),
        ("sync_team", "sync team", of(Sync)),
        ("form_team", "form team", on_all(of(Comm), false)),
        ("change_team", "change team", of(Comm).with_role(Role::EnterTeam)),
        ("end_team", "end team", of(Comm).with_role(Role::LeaveTeam)),
        ("lock", "lock", of(Lock).with_peer(Image(2))),
        ("unlock", "unlock", of(Lock).with_peer(Image(2))),
        ("event_post", "event post", of(Atomic).with_peer(Image(2))),
        ("event_wait", "event wait", of(Sync)),
        ("event_query", "event_query", of(Sync)),

        ("co_broadcast", "co_broadcast", on_all(of(Collective), false).with_peer(Image(1)).moving(Array(0), FromPeer)),
        ("co_sum", "co_sum", reduction(1)),
        ("co_min", "co_min", reduction(1)),
        ("co_max", "co_max", reduction(1)),
        ("co_reduce", "co_reduce", reduction(3)),

        ("atomic_define", "atomic_define", atomic(2, Out)),
        ("atomic_ref", "atomic_ref", atomic(2, In)),
        ("atomic_cas", "atomic_cas", atomic(2, Both)),
        ("atomic_op", "atomic update", atomic(3, Out)),
    ];
    let wrapper = |(symbol, operation, function): (&str, &str, Function)| Wrapper {
        symbol: format!("_gfortran_caf_{symbol}"),
        operation: operation.into(),
        function,
        has_float: false,
    };
    table.map(wrapper).into()
}
