//! One program or library. Each part of its file is read on first use, and each answer is remembered.

use super::call_frames::{CallFrames, Rule};
use crate::stacks::sample::Frame;
use crate::symbols::{DebugInfo, Origin, with_elf};
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol};
use rustc_hash::FxHashMap;
use std::cell::{OnceCell, RefCell};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

/// The answers of each kind are forgotten beyond this many.
const REMEMBERED_ADDRESSES: usize = 1 << 15;

pub struct Binary {
    name: String,
    pub origin: Origin,
    pub is_python: bool,
    pub is_probe: bool,
    /// `None` for code that has no file, or whose file is gone.
    contents: Option<Contents>,
    rules: Memo<Option<Rc<Rule>>>,
    frames: Memo<Rc<[Arc<Frame>]>>,
    calls: Memo<Option<Call>>,
}

struct Contents {
    path: PathBuf,
    file: File,
    /// The bytes of each executable segment in the file, and the address of the first.
    segments: Vec<(Range<u64>, u64)>,
    /// The stubs through which other files' functions are called.
    stubs: Vec<Range<u64>>,
    call_frames: Option<CallFrames>,
    debug_info: RefCell<Option<DebugInfo>>,
    exports: OnceCell<FxHashMap<String, u64>>,
}

/// The instruction before a return address.
#[derive(Clone, Copy, PartialEq)]
pub enum Call {
    /// It calls the function at this address of the same file.
    Direct(u64),
    Indirect,
}

struct Memo<T>(RefCell<FxHashMap<u64, T>>);

impl<T: Clone> Memo<T> {
    fn new() -> Self {
        Self(RefCell::default())
    }

    fn get(&self, address: u64, find: impl FnOnce() -> T) -> T {
        let mut known = self.0.borrow_mut();
        if known.len() >= REMEMBERED_ADDRESSES {
            known.clear();
        }
        known.entry(address).or_insert_with(find).clone()
    }
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

pub fn is_python(path: &Path) -> bool {
    let name = file_name(path);
    let version = name.strip_prefix("lib").unwrap_or(&name).strip_prefix("python");
    version.is_some_and(|rest| rest.is_empty() || rest.starts_with(['2', '3']))
}

impl Contents {
    fn read(path: PathBuf, original: &Path, origin: Origin) -> Option<Self> {
        let (segments, stubs, call_frames) = with_elf(&path, |elf| {
            let segments =
                elf.segments().filter(|it| it.permissions().executable()).map(|segment| {
                    let (offset, size) = segment.file_range();
                    (offset..offset.saturating_add(size), segment.address())
                });
            let stubs = [".plt", ".plt.sec", ".plt.got"]
                .iter()
                .filter_map(|name| elf.section_by_name(name));
            let stubs = stubs.map(|it| it.address()..it.address().saturating_add(it.size()));
            Some((segments.collect(), stubs.collect(), CallFrames::read(elf)))
        })?;
        // A runtime's own lines mean nothing to its user, and they cost time and memory.
        let debug_info = DebugInfo::open(&path, original, origin <= Origin::Library).into();
        let (file, exports) = (File::open(&path).ok()?, OnceCell::new());
        Some(Self { path, file, segments, stubs, call_frames, debug_info, exports })
    }
}

impl Binary {
    /// `path` is the one that the process knows, and `readable` leads to the same file.
    pub fn open(path: &Path, readable: Option<PathBuf>) -> Self {
        let name = file_name(path);
        let origin = if name.starts_with('[') { Origin::System } else { Origin::of_module(path) };
        Self {
            is_python: is_python(path),
            is_probe: name.starts_with("librankspan"),
            contents: readable.and_then(|readable| Contents::read(readable, path, origin)),
            rules: Memo::new(),
            frames: Memo::new(),
            calls: Memo::new(),
            name,
            origin,
        }
    }

    fn segments(&self) -> impl Iterator<Item = &(Range<u64>, u64)> {
        self.contents.iter().flat_map(|contents| &contents.segments)
    }

    /// A mapping begins at a page, which may be before its segment does.
    pub fn address_of_offset(&self, offset: u64) -> u64 {
        let segment = self.segments().find(|(bytes, _)| offset < bytes.end);
        segment.map_or(offset, |(bytes, address)| {
            address.wrapping_add(offset).wrapping_sub(bytes.start)
        })
    }

    pub fn call_frames(&self) -> Option<&CallFrames> {
        self.contents.as_ref()?.call_frames.as_ref()
    }

    pub fn rule(&self, address: u64) -> Option<Rc<Rule>> {
        self.rules.get(address, || self.call_frames()?.rule(address).map(Rc::new))
    }

    /// The function at the address and those that it is inlined into, innermost first.
    pub fn frames(&self, address: u64) -> Rc<[Arc<Frame>]> {
        self.frames.get(address, || {
            let found = self
                .contents
                .as_ref()
                .and_then(|it| Some(it.debug_info.borrow_mut().as_mut()?.frames(address)));
            let frames = found.unwrap_or_else(|| vec![Default::default()]).into_iter().map(
                |mut location| {
                    let origin = self.origin.of_function(&location);
                    location.function.get_or_insert_with(|| match self.rule(address) {
                        Some(rule) => format!("{}+{:#x}", self.name, rule.function),
                        None => self.name.replace(' ', "_"),
                    });
                    Arc::new(Frame::new(location, origin))
                },
            );
            frames.collect()
        })
    }

    /// Decodes x86-64. `None` if no call ends at the address, so that it is no return address.
    pub fn call_before(&self, address: u64) -> Option<Call> {
        self.calls.get(address, || {
            let (contents, mut code) = (self.contents.as_ref()?, [0; 7]);
            let offset = self.segments().find_map(|(bytes, first)| {
                bytes.start.checked_add(address.checked_sub(*first)?).filter(|it| *it <= bytes.end)
            })?;
            contents.file.read_exact_at(&mut code, offset.checked_sub(7)?).ok()?;
            if let [_, _, 0xe8, distance @ ..] = code {
                let target = address.wrapping_add_signed(i32::from_le_bytes(distance).into());
                let is_stub = contents.stubs.iter().any(|stubs| stubs.contains(&target));
                return Some(if is_stub { Call::Indirect } else { Call::Direct(target) });
            }
            let is_indirect = |pair: &[u8]| pair[0] == 0xff && pair[1] >> 3 & 7 == 2;
            code.windows(2).any(is_indirect).then_some(Call::Indirect)
        })
    }

    pub fn export(&self, name: &str) -> Option<u64> {
        let Contents { path, exports, .. } = self.contents.as_ref()?;
        let read = || {
            with_elf(path, |elf| {
                let defined = elf.dynamic_symbols().filter(|symbol| symbol.is_definition());
                Some(
                    defined.filter_map(|it| Some((it.name().ok()?.into(), it.address()))).collect(),
                )
            })
        };
        exports.get_or_init(|| read().unwrap_or_default()).get(name).copied()
    }
}
