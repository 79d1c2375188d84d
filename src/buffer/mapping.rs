//! Creates and opens buffers. This is the only place where memory is taken to be a [`Buffer`].

use super::Capacity;
use super::layout::{Buffer, MAGIC, Slot, Tables, VERSION};
use super::system::{self, Pages};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::{fs::File, io, path::Path};

pub struct Mapping {
    pages: Pages,
    /// A private copy, because a rank's stray pointers can overwrite the header.
    capacity: Capacity,
}

impl Mapping {
    /// An empty buffer in the empty file at `path`, or in plain memory.
    pub fn create(path: Option<&Path>, capacity: Capacity) -> io::Result<Self> {
        assert!(capacity.is_valid(), "bug: a ring's size must be a power of two");
        let file = path.map(|path| reserved_file(path, capacity)).transpose()?;
        let mapping = Self { pages: Pages::map(file.as_ref(), capacity.bytes())?, capacity };
        let Tables { header, activity, .. } = mapping.buffer().tables;
        activity.table_halvings.set(capacity.tables.halvings.into());
        header.version.set(VERSION);
        header.mark_slots.set(capacity.marks as u64);
        header.record_slots.set(capacity.records as u64);
        Ok(mapping)
    }

    /// Another process's buffer, or `None` while that is still setting it up.
    pub fn open(path: &Path) -> io::Result<Option<Self>> {
        use std::os::unix::fs::FileExt;
        let file = File::options().read(true).write(true).open(path)?;
        let mut head = [[0; 8]; 4];
        file.read_at(head.as_flattened_mut(), 0)?;
        let [magic, version, marks, records] = head.map(u64::from_ne_bytes);
        if magic == 0 {
            return Ok(None);
        }
        if magic == MAGIC && version != VERSION {
            return Err(io::Error::other(format!(
                "it has layout version {version}, and this rankspan reads version {VERSION}; \
                 build the program with the same release of rankspan"
            )));
        }
        let capacity = Capacity::with_rings(marks as usize, records as usize);
        let size = file.metadata()?.len();
        if magic != MAGIC || !capacity.is_valid() || size != capacity.bytes() as u64 {
            return Err(io::Error::other("its header is damaged"));
        }
        let mapping = Self { pages: Pages::map(Some(&file), capacity.bytes())?, capacity };
        // Pairs with the release store that ends the writer's set-up.
        mapping.buffer().tables.header.magic.acquire();
        Ok(Some(mapping))
    }

    #[inline]
    pub fn buffer(&self) -> Buffer<'_> {
        // SAFETY: the pages are `capacity.bytes()` long and live as long as `self`.
        unsafe { Self::view(self.pages.start.as_ptr(), self.capacity) }
    }

    /// Keeps the pages mapped for as long as the process lives.
    pub fn into_buffer(self) -> Buffer<'static> {
        let mapping = std::mem::ManuallyDrop::new(self);
        // SAFETY: the pages are `capacity.bytes()` long, and are now never unmapped.
        unsafe { Self::view(mapping.pages.start.as_ptr(), mapping.capacity) }
    }

    /// # Safety
    /// `start` is the first of `capacity.bytes()` mapped bytes, which stay mapped for `'a`.
    #[inline]
    pub(super) unsafe fn view<'a>(start: *const u8, capacity: Capacity) -> Buffer<'a> {
        // SAFETY: the three parts fill the mapping exactly, and a page is aligned for each. They
        // consist of atomic words, for which any bits are valid and others may write at any time.
        unsafe {
            let tables = start.cast::<Tables>();
            let marks = tables.add(1).cast::<Slot>();
            Buffer {
                tables: &*tables,
                marks: std::slice::from_raw_parts(marks, capacity.marks),
                records: std::slice::from_raw_parts(marks.add(capacity.marks), capacity.records),
            }
        }
    }
}

/// Makes an empty file that only its owner can open.
pub(super) fn create_file(path: &Path) -> io::Result<()> {
    let file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    // The umask may have taken the owner's own rights away.
    let _ = file.set_permissions(PermissionsExt::from_mode(0o600));
    Ok(())
}

fn reserved_file(path: &Path, capacity: Capacity) -> io::Result<File> {
    let file = File::options().read(true).write(true).open(path)?;
    // The mapping keeps this lock until the process ends, which tells an agent in another PID namespace.
    let _ = file.lock_shared();
    system::reserve(&file, &capacity.used_parts())?;
    Ok(file)
}
