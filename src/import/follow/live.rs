//! Reads a runtime's trace on the node where it is written, into the buffers of that node's agent.

use super::paths::BUFFER_BYTES;
use super::reading::InputSet;
use crate::buffer::clock::unix_ns;
use crate::import::input::Input;
use crate::import::parser::Parser;
use crate::import::{Diagnostics, Format, gasnet, mpich, warn_about_events};
use crate::layer::{Layer, replay::ReplayBuffers};
use crate::model::settings::Settings;
use anyhow::Result;
use std::io::Read;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use tracing::subscriber::DefaultGuard;
use tracing_subscriber::layer::SubscriberExt;

pub struct Live {
    reading: InputSet,
    buffers: Arc<Mutex<ReplayBuffers>>,
    _subscribed: DefaultGuard,
}

impl Live {
    /// `is_beside_probe` says that the ranks record their MPI calls themselves.
    pub fn new(
        format: Format,
        settings: &Settings,
        program: String,
        is_beside_probe: bool,
    ) -> Self {
        let buffers = ReplayBuffers::bridging(settings.clone(), program);
        let layer = Layer::replaying(buffers.clone());
        let settings = settings.clone();
        let new_parser = move |format| -> Box<dyn Parser> {
            match format {
                Format::Gasnet => Box::new(gasnet::Parser::new(unix_ns(), &settings).live()),
                Format::Mpich => {
                    Box::new(mpich::Parser::new(unix_ns(), &settings).live(is_beside_probe))
                }
                other => other.parser(unix_ns(), &settings),
            }
        };
        Self {
            reading: InputSet::new(Some(format), Box::new(new_parser)),
            buffers,
            _subscribed: tracing::subscriber::set_default(
                tracing_subscriber::registry().with(layer),
            ),
        }
    }

    /// `reader` returns `WouldBlock` while it has no data. `file` is the file that it reads.
    pub fn add(&mut self, name: String, reader: Box<dyn Read>, file: Option<PathBuf>) {
        let mut input = Input::of(reader, name, BUFFER_BYTES);
        input.plain_file = file;
        self.reading.add(input, true);
    }

    /// Reads what has arrived. True if there is more to read.
    pub fn round(&mut self) -> Result<bool> {
        self.reading.round()
    }

    /// Ends the import, and gives the warnings for the user.
    pub fn finish(self) -> Vec<String> {
        let mut diagnostics = Diagnostics::default();
        self.reading.finish(&mut diagnostics);
        warn_about_events(&self.buffers, &mut diagnostics);
        diagnostics.notes
    }
}
