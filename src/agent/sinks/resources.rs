//! The OTLP resource of each rank, which its spans and its metrics share.

use crate::export::resource::{RankIdentity, Run};
use crate::export::wire::{self, Resource};
use crate::model::{attributes::Value, names};
use std::collections::BTreeMap;
use std::sync::Arc;

pub struct RankResources {
    pub run: Run,
    by_rank: BTreeMap<u32, Arc<Resource>>,
}

impl RankResources {
    pub fn new(run: Run) -> Self {
        Self { run, by_rank: BTreeMap::new() }
    }

    pub fn set(&mut self, identity: &RankIdentity) {
        let attributes = self.run.resource(identity, wire::key_value);
        self.by_rank
            .insert(identity.rank, Arc::new(Resource { attributes, ..Resource::default() }));
    }

    /// A rank has its resource before any of its data is read.
    pub fn of(&self, rank: u32) -> &Arc<Resource> {
        &self.by_rank[&rank]
    }

    /// That of the lowest rank, which also carries what is said of the whole job.
    pub fn first(&self) -> Option<&Arc<Resource>> {
        self.by_rank.values().next()
    }

    pub fn get(&self, rank: u32) -> Option<&Arc<Resource>> {
        self.by_rank.get(&rank)
    }

    /// The resource of a node's sum: that of its first rank, less what only that rank is.
    pub fn of_node(&self, first: &RankIdentity) -> Arc<Resource> {
        let mut resource = Resource::clone(self.of(first.rank));
        let instance = format!("{}-{}", self.run.id, first.host.as_deref().unwrap_or("node"));
        resource.attributes.retain(|pair| {
            ![names::RANK, names::PID, names::SERVICE_INSTANCE].contains(&&*pair.key)
        });
        resource
            .attributes
            .push(wire::key_value((names::SERVICE_INSTANCE, Value::Text(&instance))));
        Arc::new(resource)
    }
}
