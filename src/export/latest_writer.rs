//! A thread for a file that is replaced as a whole, so that only its latest content is worth writing.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

pub struct LatestWriter<T> {
    latest: Arc<Mutex<Option<T>>>,
    wake: SyncSender<()>,
    /// It is disconnected when the thread has ended.
    running: Receiver<()>,
}

impl<T: Send + 'static> LatestWriter<T> {
    pub fn start(name: &str, write: impl FnMut(T) + Send + 'static) -> std::io::Result<Self> {
        let ((wake, woken), (alive, running)) = (mpsc::sync_channel(1), mpsc::channel());
        let writer = Self { latest: Arc::default(), wake, running };
        let latest = writer.latest.clone();
        std::thread::Builder::new().name(name.into()).spawn(move || {
            let _alive = alive;
            let take = |()| latest.lock().unwrap_or_else(PoisonError::into_inner).take();
            woken.iter().filter_map(take).for_each(write);
        })?;
        Ok(writer)
    }

    /// Never blocks. Content that still waits to be written is discarded.
    pub fn replace(&self, content: T) {
        *self.latest.lock().unwrap_or_else(PoisonError::into_inner) = Some(content);
        let _ = self.wake.try_send(());
    }

    /// Waits for the last write. False if that did not end in time.
    pub fn finish(self, timeout: Duration) -> bool {
        drop(self.wake);
        self.running.recv_timeout(timeout) != Err(RecvTimeoutError::Timeout)
    }
}
