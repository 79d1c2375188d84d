//! Runs the OTF2 library in a process of its own, so that its crash on a damaged archive is only an error.
//!
//! The process's standard input is a socket, on which it answers requests. Its output is discarded.

use super::files;
use super::library::Archive;
use super::records::{Batch, Definition, ReadError};
use anyhow::{Context, Result, anyhow};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};

/// `most` bounds the number of records. The library would read some damaged files without end.
#[derive(Serialize, Deserialize)]
enum Request {
    Definitions { most: u64 },
    LocalDefinitions { location: u64, most: u64 },
    Events { location: u64, count: u64 },
}

fn send(mut socket: &UnixStream, value: &impl Serialize) -> io::Result<()> {
    let bytes = postcard::to_stdvec(value).map_err(io::Error::other)?;
    socket.write_all(&(bytes.len() as u64).to_le_bytes())?;
    socket.write_all(&bytes)
}

fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<T> {
    let (mut length, mut bytes) = ([0; 8], Vec::with_capacity(1 << 16));
    socket.read_exact(&mut length)?;
    socket.take(u64::from_le_bytes(length)).read_to_end(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}

/// The reader process. It ends when the import closes the socket.
pub fn serve(anchor: &Path) -> Result<()> {
    // The library keeps a file open for each location.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    let socket = &UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let opened = Archive::open(anchor);
    send(socket, &opened.as_ref().map(|_| ()).map_err(|error| format!("{error:#}")))?;
    let mut archive = opened?;
    while let Ok(request) = receive(socket) {
        match request {
            Request::Definitions { most } => send(socket, &archive.definitions(most)),
            Request::LocalDefinitions { location, most } => {
                send(socket, &archive.read_local_definitions(location, most))
            }
            Request::Events { location, count } => send(socket, &archive.events(location, count)),
        }?;
    }
    Ok(())
}

/// The import's end of the reader process.
pub struct Reader {
    process: Child,
    socket: UnixStream,
    pub has_crashed: bool,
}

impl Reader {
    pub fn start(anchor: &Path) -> Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let process = Command::new(std::env::current_exe()?)
            .args(["read-otf2", "--"])
            .arg(anchor)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .context("cannot start the process that reads OTF2")?;
        let mut reader = Self { process, socket, has_crashed: false };
        match receive::<Result<(), String>>(&reader.socket) {
            Ok(opened) => opened.map(|()| reader).map_err(anyhow::Error::msg),
            Err(_) => Err(anyhow!(files::unreadable(anchor, &reader.crash()))),
        }
    }

    pub fn definitions(&mut self, most: u64) -> Result<Vec<Definition>, ReadError> {
        self.ask(&Request::Definitions { most })?
    }

    pub fn read_local_definitions(&mut self, location: u64, most: u64) -> Result<(), ReadError> {
        self.ask(&Request::LocalDefinitions { location, most })?
    }

    pub fn events(&mut self, location: u64, count: u64) -> Result<Batch, ReadError> {
        self.ask(&Request::Events { location, count })
    }

    fn ask<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T, ReadError> {
        send(&self.socket, request).and_then(|()| receive(&self.socket)).map_err(|_| self.crash())
    }

    fn crash(&mut self) -> ReadError {
        self.has_crashed = true;
        let _ = self.process.kill();
        let status =
            self.process.wait().map_or_else(|error| error.to_string(), |it| it.to_string());
        ReadError::Damage(format!("the OTF2 library crashed on it, with {status}"))
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
