//! Stands in front of a real server, so that a test decides when and where that can be reached.

use std::net::{Shutdown, TcpListener, TcpStream};

/// From now on, connections to `address` lead to `server`.
pub fn open(address: &str, server: &str) {
    let (listener, server) = (TcpListener::bind(address).unwrap(), server.to_owned());
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(server) = TcpStream::connect(&server) else { return };
            pump(client.try_clone().unwrap(), server.try_clone().unwrap());
            pump(server, client);
        }
    });
}

fn pump(mut from: TcpStream, mut to: TcpStream) {
    std::thread::spawn(move || {
        let _ = std::io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Write);
    });
}
