//! The OTF2 library, version 3, loaded at run time. All of the importer's `unsafe` code is here.
//!
//! The library trusts its input, and a damaged archive can make it abort or read stray memory. So only
//! the [reader process](super::reader) uses this module. The callbacks only append to a list, and
//! cannot unwind into C, because a panic in an `extern "C"` function aborts.

use super::files;
use super::records::{
    Batch, Collective, Definition, Event, LEFT_OUT, Message, REDUNDANT, ReadError,
};
use crate::model::variable;
use anyhow::{Context, Result, anyhow};
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;

const PATH_VARIABLE: &str = "RANKSPAN_OTF2_LIBRARY";
/// Debian gives the library a name of its own, because a font library has `libotf`.
const NAMES: [&str; 4] =
    ["libotf2.so.10", "libopen-trace-format2.so.10", "libotf2.so", "libopen-trace-format2.so"];

/// A pointer to an object of the library.
type Handle = *mut c_void;
/// An `OTF2_ErrorCode` or an `OTF2_CallbackCode`. Zero is success, and warnings are negative.
type Code = c_int;
type Callback = *const c_void;

/// `OTF2_ERROR_EMFILE`, and all codes that stand for an `errno`.
const TOO_MANY_OPEN_FILES: Code = 29;
const SYSTEM_ERRORS: std::ops::RangeInclusive<Code> = 2..=75;

thread_local! {
    static DEFINITIONS: RefCell<Vec<Definition>> = const { RefCell::new(Vec::new()) };
    static EVENTS: RefCell<Vec<(u64, Event)>> = const { RefCell::new(Vec::new()) };
    /// The library reports an error at each level of its calls, and the first report has the cause.
    static FIRST_ERROR: Cell<Code> = const { Cell::new(0) };
}

macro_rules! functions {
    ($($field:ident = $name:literal ($($argument:ty),*) -> $result:ty;)*) => {
        struct Library {
            $($field: unsafe extern "C" fn($($argument),*) -> $result,)*
            /// Keeps the functions loaded.
            file: libloading::Library,
        }

        impl Library {
            fn of(file: libloading::Library) -> Result<Self, libloading::Error> {
                // SAFETY: each type is that of the function's declaration in OTF2's headers.
                unsafe { Ok(Self { $($field: *file.get($name.as_bytes())?,)* file }) }
            }
        }
    };
}

functions! {
    on_error = "OTF2_Error_RegisterCallback"(Callback, Handle) -> Callback;
    describe_error = "OTF2_Error_GetDescription"(Code) -> *const c_char;
    open = "OTF2_Reader_Open"(*const c_char) -> Handle;
    set_serial = "OTF2_Reader_SetSerialCollectiveCallbacks"(Handle) -> Code;
    select = "OTF2_Reader_SelectLocation"(Handle, u64) -> Code;
    global_reader = "OTF2_Reader_GetGlobalDefReader"(Handle) -> Handle;
    new_global_callbacks = "OTF2_GlobalDefReaderCallbacks_New"() -> Handle;
    set_global_callbacks = "OTF2_GlobalDefReader_SetCallbacks"(Handle, Handle, Handle) -> Code;
    read_global = "OTF2_GlobalDefReader_ReadDefinitions"(Handle, u64, *mut u64) -> Code;
    close_global = "OTF2_Reader_CloseGlobalDefReader"(Handle, Handle) -> Code;
    open_local_files = "OTF2_Reader_OpenDefFiles"(Handle) -> Code;
    local_reader = "OTF2_Reader_GetDefReader"(Handle, u64) -> Handle;
    read_local = "OTF2_DefReader_ReadDefinitions"(Handle, u64, *mut u64) -> Code;
    close_local = "OTF2_Reader_CloseDefReader"(Handle, Handle) -> Code;
    open_event_files = "OTF2_Reader_OpenEvtFiles"(Handle) -> Code;
    event_reader = "OTF2_Reader_GetEvtReader"(Handle, u64) -> Handle;
    new_event_callbacks = "OTF2_EvtReaderCallbacks_New"() -> Handle;
    set_event_callbacks = "OTF2_EvtReader_SetCallbacks"(Handle, Handle, Handle) -> Code;
    read_events = "OTF2_EvtReader_ReadEvents"(Handle, u64, *mut u64) -> Code;
    close_events = "OTF2_Reader_CloseEvtReader"(Handle, Handle) -> Code;
    // Only version 3 has this function, and the callbacks of version 2 have other arguments.
    _since_version_3 = "OTF2_GlobalDefReaderCallbacks_SetInterCommCallback"(Handle, Callback) -> Code;
}

impl Library {
    fn load() -> Result<Self> {
        // SAFETY: loading runs the library's initializers, and OTF2's have no preconditions.
        let open = |name: &str| unsafe { libloading::Library::new(name) };
        let file = match variable(PATH_VARIABLE) {
            Some(path) => open(&path).map_err(|error| {
                anyhow!("{PATH_VARIABLE} must name the OTF2 library, libotf2.so: {error}")
            })?,
            None => NAMES.into_iter().find_map(|name| open(name).ok()).with_context(|| {
                format!(
                    "importing OTF2 needs the OTF2 library, version 3, and found neither {} nor {}; \
                     install it (on Debian and Ubuntu: apt install otf2-tools), load its module, \
                     or set {PATH_VARIABLE} to its path",
                    NAMES[0], NAMES[1]
                )
            })?,
        };
        Self::of(file).map_err(|error| {
            anyhow!("importing OTF2 needs version 3 of the OTF2 library; set {PATH_VARIABLE} to the path of one ({error})")
        })
    }

    /// `table` must be a set of callbacks of the kind that `prefix` names, and `callback` must take the
    /// arguments of the record, or only the first ones.
    unsafe fn set_callback(&self, prefix: &str, table: Handle, record: &str, callback: Callback) {
        type Setter = unsafe extern "C" fn(Handle, Callback) -> Code;
        let name = format!("OTF2_{prefix}ReaderCallbacks_Set{record}Callback");
        // SAFETY: all setters have this type. In the C calling conventions of Linux the caller removes
        // the arguments, so a callback may leave the last ones out.
        let _ = unsafe { self.file.get::<Setter>(name.as_bytes()).map(|set| set(table, callback)) };
    }

    fn check(&self, code: Code) -> Result<(), ReadError> {
        let first = FIRST_ERROR.take();
        if code == 0 {
            return Ok(());
        }
        let code = if first > 0 { first } else { code };
        // SAFETY: the function gives a static string for any number.
        let description = unsafe { text((self.describe_error)(code)) };
        Err(match code {
            TOO_MANY_OPEN_FILES => ReadError::TooManyOpenFiles,
            _ if SYSTEM_ERRORS.contains(&code) => ReadError::System(description),
            _ => ReadError::Damage(description),
        })
    }

    fn check_handle(&self, handle: Handle) -> Result<Handle, ReadError> {
        self.check(handle.is_null().into()).map(|()| handle)
    }
}

/// An archive that is open until the process ends.
pub struct Archive {
    library: Library,
    reader: Handle,
    event_callbacks: Handle,
    /// The event reader of each location that has been opened and has not ended.
    event_readers: FxHashMap<u64, Handle>,
}

impl Archive {
    pub fn open(anchor: &Path) -> Result<Self> {
        let (library, path) = (Library::load()?, CString::new(anchor.as_os_str().as_bytes())?);
        // SAFETY: each handle is checked before it is used, and the callbacks fit their records.
        let opened = || unsafe {
            (library.on_error)(note_error as Callback, null_mut());
            let reader = library.check_handle((library.open)(path.as_ptr()))?;
            library.check((library.set_serial)(reader))?;
            let table = library.check_handle((library.new_event_callbacks)())?;
            for (record, callback) in event_callbacks() {
                library.set_callback("Evt", table, record, callback);
            }
            Ok((reader, table))
        };
        let (reader, event_callbacks) = opened().map_err(|error| match error {
            ReadError::Damage(reason) => anyhow!(
                "the OTF2 library cannot open {} ({reason}); the file is damaged, or needs a newer library",
                anchor.display()
            ),
            other => anyhow!(files::unreadable(anchor, &other)),
        })?;
        Ok(Self { library, reader, event_callbacks, event_readers: FxHashMap::default() })
    }

    /// Reads at most `most` global definitions, and prepares for the locations among them.
    pub fn definitions(&mut self, most: u64) -> Result<Vec<Definition>, ReadError> {
        let Self { ref library, reader, .. } = *self;
        // SAFETY: as in `open`. The reader of definitions is not used after it is closed.
        unsafe {
            let global = library.check_handle((library.global_reader)(reader))?;
            let table = library.check_handle((library.new_global_callbacks)())?;
            for (record, callback) in definition_callbacks() {
                library.set_callback("GlobalDef", table, record, callback);
            }
            library.check((library.set_global_callbacks)(global, table, null_mut()))?;
            library.check((library.read_global)(global, most, &mut 0))?;
            library.check((library.close_global)(reader, global))?;
            let definitions = DEFINITIONS.take();
            for definition in &definitions {
                if let Definition::Location { id, .. } = definition {
                    library.check((library.select)(reader, *id))?;
                }
            }
            library.check((library.open_local_files)(reader))?;
            library.check((library.open_event_files)(reader))?;
            Ok(definitions)
        }
    }

    /// Reads at most `most` of a location's own definitions. The library keeps them, and with them
    /// translates the numbers and corrects the times of the location's events.
    pub fn read_local_definitions(&mut self, location: u64, most: u64) -> Result<(), ReadError> {
        let Self { ref library, reader, .. } = *self;
        // SAFETY: the handle is checked, and is not used after it is closed.
        unsafe {
            let local = library.check_handle((library.local_reader)(reader, location))?;
            let read = library.check((library.read_local)(local, most, &mut 0));
            read.and(library.check((library.close_local)(reader, local)))
        }
    }

    /// Reads a location's next `count` events.
    pub fn events(&mut self, location: u64, count: u64) -> Batch {
        let Self { ref library, reader, event_callbacks, .. } = *self;
        let mut read = 0;
        // SAFETY: an event reader is checked when it is made, and leaves the map when it is closed.
        let mut read_events = || unsafe {
            let events = match self.event_readers.remove(&location) {
                Some(events) => events,
                None => library.check_handle((library.event_reader)(reader, location))?,
            };
            library.check((library.set_event_callbacks)(events, event_callbacks, null_mut()))?;
            library.check((library.read_events)(events, count, &mut read))?;
            if read < count {
                return library.check((library.close_events)(reader, events));
            }
            self.event_readers.insert(location, events);
            Ok(())
        };
        let (error, events) = (read_events().err(), EVENTS.take());
        let unknown = read.saturating_sub(events.len() as u64);
        Batch { events, unknown, is_last: read < count, error }
    }
}

/// `pointer` must be null, or point to a C string.
unsafe fn text(pointer: *const c_char) -> String {
    // SAFETY: the caller promises it.
    let text = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) });
    text.unwrap_or_default().to_string_lossy().into_owned()
}

extern "C" fn note_error(_: Handle, _file: Handle, _line: u64, _name: Handle, code: Code) -> Code {
    FIRST_ERROR.set(Some(FIRST_ERROR.get()).filter(|first| *first > 0).unwrap_or(code));
    code
}

/// Makes a callback that takes a definition's first arguments, and keeps the value.
macro_rules! on_definition {
    (($($argument:tt: $type:ty),*) => $definition:expr) => {{
        unsafe extern "C" fn callback(_: Handle, $($argument: $type),*) -> Code {
            DEFINITIONS.with_borrow_mut(|all| all.push($definition));
            0
        }
        callback as Callback
    }};
}

#[rustfmt::skip]
fn definition_callbacks() -> [(&'static str, Callback); 9] {
    use Definition::*;
    [
        ("ClockProperties", on_definition!((ticks_per_second: u64, first_tick: u64, length: u64, date_ns: u64) => {
            Clock { ticks_per_second, first_tick, length, date_ns }
        })),
        ("String", on_definition!((id: u32, pointer: *const c_char) => {
            // SAFETY: the library passes a C string.
            Text { id, text: unsafe { text(pointer) } }
        })),
        ("SystemTreeNode", on_definition!((id: u32, name: u32, class: u32) => SystemNode { id, name, class })),
        ("LocationGroup", on_definition!((id: u32, _: u32, kind: u8, node: u32, creator: u32) => {
            LocationGroup { id, kind, node, creator }
        })),
        ("Location", on_definition!((id: u64, _: u32, _: u8, _: u64, group: u32) => Location { id, group })),
        ("Region", on_definition!((id: u32, name: u32, _: u32, _: u32, _: u8, paradigm: u8, _: u32, file: u32, line: u32) => {
            Region { id, name, paradigm, file, line }
        })),
        ("Group", on_definition!((id: u32, _: u32, kind: u8, paradigm: u8, flags: u32, count: u32, first: *const u64) => {
            // SAFETY: the library passes an array of `count` members, which is null only if it is empty.
            let members = (0..count as usize).map(|index| unsafe { first.add(index).read() });
            Group { id, kind, paradigm, flags, members: members.collect() }
        })),
        ("Comm", on_definition!((id: u32, _: u32, group: u32) => Communicator { id, group, other_group: None })),
        ("InterComm", on_definition!((id: u32, _: u32, group: u32, other: u32) => {
            Communicator { id, group, other_group: Some(other) }
        })),
    ]
}

/// Makes a callback that takes an event's first arguments, and keeps the value.
macro_rules! on_event {
    (($($argument:tt: $type:ty),*) => $event:expr) => {{
        extern "C" fn callback(
            _location: u64, time: u64, _position: u64, _: Handle, _attributes: Handle,
            $($argument: $type),*
        ) -> Code {
            EVENTS.with_borrow_mut(|all| all.push((time, $event)));
            0
        }
        callback as Callback
    }};
}

/// The library turns the events of calling contexts into `Enter` and `Leave`, as they have no callback.
#[rustfmt::skip]
fn event_callbacks() -> Vec<(&'static str, Callback)> {
    let send = on_event!((peer: u32, communicator: u32, tag: u32, bytes: u64) => {
        Event::Send(Message { peer, communicator, tag, bytes })
    });
    let mut callbacks = vec![
        ("Enter", on_event!((region: u32) => Event::Enter { region })),
        ("Leave", on_event!((region: u32) => Event::Leave { region })),
        ("MpiSend", send),
        ("MpiIsend", send),
        ("MpiRecv", on_event!((peer: u32, communicator: u32, tag: u32, bytes: u64) => {
            Event::Receive { message: Message { peer, communicator, tag, bytes }, request: None }
        })),
        ("MpiIrecvRequest", on_event!((request: u64) => Event::PostReceive { request })),
        ("MpiIrecv", on_event!((peer: u32, communicator: u32, tag: u32, bytes: u64, request: u64) => {
            Event::Receive { message: Message { peer, communicator, tag, bytes }, request: Some(request) }
        })),
        ("MpiRequestCancelled", on_event!((request: u64) => Event::Cancel { request })),
        ("MpiCollectiveEnd", on_event!((_: u8, communicator: u32, root: u32, sent: u64, received: u64) => {
            Event::Collective(Collective { communicator, root, sent, received })
        })),
        ("ProgramBegin", on_event!((name: u32) => Event::ProgramBegin { name })),
    ];
    macro_rules! left_out {
        ($($index:literal)*) => { [$(on_event!(() => Event::LeftOut($index))),*] };
    }
    let left_out: [Callback; LEFT_OUT.len()] = left_out!(0 1 2 3 4 5 6 7 8);
    let lists = LEFT_OUT.into_iter().map(|(_, records)| records).zip(left_out);
    for (records, callback) in lists.chain([(REDUNDANT, on_event!(() => Event::Redundant))]) {
        callbacks.extend(records.split_whitespace().map(|record| (record, callback)));
    }
    callbacks
}
