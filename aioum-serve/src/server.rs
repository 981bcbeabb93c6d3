//! An HTTP/1.1 server that can be stopped.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    pin::pin,
    time::Duration,
};

use axum::{Router, extract::ConnectInfo};
use hyper::{
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time,
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::repoll::repolled;

/// How long a connection may stay without sending a whole request head.
const HEAD_TIMEOUT: Duration = Duration::from_secs(75);
/// Further connections wait in the system's queue.
const MAX_CONNECTIONS: usize = 4096;
/// The wait after a failure to accept, such as having no file descriptor left.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Why a server cannot listen.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum BindError {
    #[error("port {0} is in use; stop the program that has it, or choose another port")]
    PortBusy(u16),
    #[error("cannot listen on {address}: {source}")]
    Failed { address: SocketAddr, source: io::Error },
}

/// A port that is held but not yet served. Connections queue until it is.
#[derive(Debug)]
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
}

/// A port that only this machine can reach. Port 0 takes a free one.
pub fn loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

/// Takes a port. Do it first, so that a busy port is reported before any other work.
pub async fn bind(address: SocketAddr) -> Result<Listener, BindError> {
    let failed = |source: io::Error| match source.kind() {
        io::ErrorKind::AddrInUse => BindError::PortBusy(address.port()),
        _ => BindError::Failed { address, source },
    };
    let socket = TcpListener::bind(address).await.map_err(failed)?;
    Ok(Listener { address: socket.local_addr().map_err(failed)?, socket })
}

impl Listener {
    /// Where it listens, with the port that was chosen.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

/// A running server. Dropping it closes its port and connections at once.
#[derive(Debug)]
pub struct Server {
    address: SocketAddr,
    stopping: CancellationToken,
    task: AbortOnDropHandle<()>,
}

impl Server {
    /// Serves `routes`, whose handlers can extract the peer as `ConnectInfo<SocketAddr>`.
    pub fn start(listener: Listener, routes: Router) -> Self {
        let stopping = CancellationToken::new();
        let task = tokio::spawn(accept(listener.socket, routes, stopping.clone()));
        Self { address: listener.address, stopping, task: AbortOnDropHandle::new(task) }
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The same as a URL, without a trailing slash.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Closes the port, and gives the requests under way `grace` to finish.
    pub async fn shutdown(mut self, grace: Duration) {
        self.stopping.cancel();
        if time::timeout(grace, &mut self.task).await.is_err() {
            tracing::warn!(address = %self.address, "requests were cut short by the shutdown");
            self.task.abort();
            drop(self.task.await);
        }
    }
}

async fn accept(socket: TcpListener, routes: Router, stopping: CancellationToken) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            () = stopping.cancelled() => break,
            Some(_) = connections.join_next() => {}
            accepted = socket.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                Ok((stream, peer)) => {
                    let connection = serve(stream, peer, routes.clone(), stopping.clone());
                    connections.spawn(repolled(connection));
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    time::sleep(ACCEPT_PAUSE).await;
                }
            },
        }
    }
    drop(socket);
    while connections.join_next().await.is_some() {}
}

async fn serve(stream: TcpStream, peer: SocketAddr, routes: Router, stopping: CancellationToken) {
    // A paid call is one small write each way, which Nagle's algorithm would delay.
    drop(stream.set_nodelay(true));
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |mut request: hyper::Request<_>| {
        request.extensions_mut().insert(ConnectInfo(peer));
        routes.call(request)
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    // A token of its own, since every poll locks it.
    if stopping.child_token().run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        drop(connection.await);
    }
}
