//! An operation at a place in the program.

pub use crate::agent::data::record::SiteId;

use crate::model::{Category, Operation, attributes::Location, pgas};
use rustc_hash::FxHashMap;
use serde::ser::{Serialize, SerializeMap, Serializer};
use std::{fmt, ops::Index, rc::Rc};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Site {
    pub operation: Operation,
    /// Empty for an operation as a whole, and where the source does not say.
    pub location: Location,
}

/// Keeps each site once, however many ranks and calls have it.
#[derive(Default)]
pub struct Sites {
    all: Vec<Rc<Site>>,
    ids: FxHashMap<Rc<Site>, SiteId>,
}

impl Site {
    fn shared((operation, location): (Operation, Location)) -> Rc<Self> {
        Rc::new(Self { operation, location })
    }

    /// Whether no rank can leave the operation before all have entered it, unless it moves no data.
    pub fn synchronizes(&self) -> bool {
        let names = ["MPI_Allreduce", "MPI_Allgather", "MPI_Allgatherv", "MPI_Alltoall"];
        self.is_blocking_barrier() || names.contains(&self.operation.name.as_str())
    }

    pub fn is_blocking_barrier(&self) -> bool {
        let name = self.operation.name.as_str();
        ["MPI_Barrier", "upc_barrier", "BARRIER"].contains(&name) || pgas::BARRIERS.contains(&name)
    }

    /// Whether the operation is the handler of a GASNet active message.
    pub fn is_handler(&self) -> bool {
        self.operation.name.ends_with("_HANDLER")
    }

    /// Whether it is a file access that no other rank takes part in.
    pub fn is_own_file_access(&self) -> bool {
        let name = &self.operation.name;
        self.operation.category == Category::Io
            && (name.contains("read") || name.contains("write"))
            && !name.contains("_all")
            && !name.contains("_ordered")
    }

    /// Whether the runtime only works for the calling rank in it, and waits for no other.
    pub fn is_local(&self) -> bool {
        self.operation.category == Category::Datatype || self.is_own_file_access()
    }

    /// Whether ranks may wait for each other in it.
    pub fn is_communication(&self) -> bool {
        self.operation.is_runtime()
            && !self.is_local()
            && self.operation.category != Category::Lifecycle
    }

    /// `halo.c:26`, or else the calling function.
    pub fn place(&self) -> Option<String> {
        self.location.short()
    }
}

/// `MPI_Waitall at halo.c:30`, or without debug information `MPI_Waitall from exchange`
impl fmt::Display for Site {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.operation.name)?;
        let preposition = if self.location.file.is_some() { "at" } else { "from" };
        self.place().map_or(Ok(()), |place| write!(out, " {preposition} {place}"))
    }
}

impl Serialize for Site {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("operation", &self.operation.name)?;
        object.serialize_entry("runtime", self.operation.runtime.name())?;
        object.serialize_entry("category", self.operation.category.name())?;
        object.serialize_entry("file", &self.location.file)?;
        object.serialize_entry("line", &self.location.line)?;
        object.serialize_entry("function", &self.location.function)?;
        object.end()
    }
}

/// For `#[serde(with)]`: a site with all of its fields, which its form in the JSON lacks.
pub mod fields {
    use super::{Rc, Site};
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(site: &Rc<Site>, out: S) -> Result<S::Ok, S::Error> {
        (&site.operation, &site.location).serialize(out)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(input: D) -> Result<Rc<Site>, D::Error> {
        Deserialize::deserialize(input).map(Site::shared)
    }
}

/// Like [`fields`], for a site that may be missing.
pub mod optional_fields {
    use super::{Rc, Site};
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(site: &Option<Rc<Site>>, out: S) -> Result<S::Ok, S::Error> {
        site.as_ref().map(|site| (&site.operation, &site.location)).serialize(out)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(input: D) -> Result<Option<Rc<Site>>, D::Error> {
        Ok(Option::deserialize(input)?.map(Site::shared))
    }
}

impl Sites {
    pub fn id(&mut self, site: Site) -> SiteId {
        self.ids.get(&site).copied().unwrap_or_else(|| {
            let (site, id) = (Rc::new(site), SiteId(self.all.len()));
            self.all.push(site.clone());
            self.ids.insert(site, id);
            id
        })
    }

    pub fn shared(&mut self, site: Site) -> Rc<Site> {
        let id = self.id(site);
        self[id].clone()
    }

    /// From now on, the ids of the sites that `other` gives a value for stand for that value.
    pub fn replace_each(&mut self, other: impl Fn(&Site) -> Option<Site>) {
        for site in &mut self.all {
            *site = other(site).map_or(site.clone(), Rc::new);
        }
    }

    pub fn owned(&self, id: SiteId) -> Site {
        Site::clone(&self[id])
    }
}

impl Index<SiteId> for Sites {
    type Output = Rc<Site>;

    fn index(&self, SiteId(place): SiteId) -> &Rc<Site> {
        &self.all[place]
    }
}
