//! Reads a runtime's trace on the node where it is written, into the buffers of that node's agent.

use super::paths::BUFFER_BYTES;
use super::reading::Reading;
use crate::buffer::clock::unix_ns;
use crate::import::format::Parser;
use crate::import::input::Input;
use crate::import::{Format, Remarks, gasnet, mpich, remark_on_events};
use crate::layer::{Layer, replay::Lanes};
use crate::model::settings::Settings;
use anyhow::Result;
use std::io::Read;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use tracing::subscriber::DefaultGuard;
use tracing_subscriber::layer::SubscriberExt;

pub struct Live {
    reading: Reading,
    lanes: Arc<Mutex<Lanes>>,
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
        let lanes = Lanes::bridging(settings.clone(), program);
        let layer = Layer::replaying(lanes.clone());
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
            reading: Reading::new(Some(format), Box::new(new_parser)),
            lanes,
            _subscribed: tracing::subscriber::set_default(
                tracing_subscriber::registry().with(layer),
            ),
        }
    }

    /// `reader` says `WouldBlock` while it has nothing. `file` is where its bytes come from.
    pub fn add(&mut self, name: String, reader: Box<dyn Read>, file: Option<PathBuf>) {
        let mut input = Input::of(reader, name, BUFFER_BYTES);
        input.plain_file = file;
        self.reading.add(input, true);
    }

    /// Says whether there is more to read.
    pub fn round(&mut self) -> Result<bool> {
        self.reading.round()
    }

    /// What the user should know.
    pub fn finish(self) -> Vec<String> {
        let mut remarks = Remarks::default();
        self.reading.finish(&mut remarks);
        remark_on_events(&self.lanes, &mut remarks);
        remarks.notes
    }
}
