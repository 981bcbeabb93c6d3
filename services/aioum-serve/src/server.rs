//! An HTTP/1.1 server that can be stopped.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{Router, extract::ConnectInfo};
use futures_util::TryFutureExt;
use hyper::{
    body::Incoming,
    header::{CONNECTION, HeaderValue},
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    time,
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{
    activity::Activity,
    connections::{self, Connections},
    repoll::repolled,
};

/// How long a connection may stay without sending a whole request head.
const HEAD_TIMEOUT: Duration = Duration::from_secs(75);
/// The longest request head. Every connection may hold that much before any check has seen it.
const MAX_HEAD_BYTES: usize = 128 * 1024;
/// How many connections may wait in the system's queue.
const BACKLOG: u32 = 4096;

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
    let socket = listen(address).map_err(failed)?;
    Ok(Listener { address: socket.local_addr().map_err(failed)?, socket })
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows the option would let another program take the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

impl Listener {
    /// Where it listens, with the port that was chosen.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

/// A running server. Dropping it closes its port and connections at once.
///
/// It holds at most 4,096 connections, or a quarter of the process's file descriptors. When it is
/// full, new ones wait while it closes those that are idle or slow.
#[derive(Debug)]
pub struct Server {
    address: SocketAddr,
    shared: Arc<Shared>,
    task: AbortOnDropHandle<()>,
}

#[derive(Debug)]
struct Shared {
    routes: Router,
    stopping: CancellationToken,
    /// Whether a new connection is waiting for room.
    is_full: AtomicBool,
    is_draining: AtomicBool,
}

impl Server {
    /// Serves `routes`, whose handlers can extract the peer as `ConnectInfo<SocketAddr>`.
    pub fn start(listener: Listener, routes: Router) -> Self {
        let shared = Arc::new(Shared {
            routes,
            stopping: CancellationToken::new(),
            is_full: false.into(),
            is_draining: false.into(),
        });
        let task = tokio::spawn(accept(listener.socket, shared.clone()));
        Self { address: listener.address, shared, task: AbortOnDropHandle::new(task) }
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The same as a URL, without a trailing slash.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Goes on serving, but ends each connection after its next response, so that a client behind
    /// a load balancer moves to another server.
    pub fn drain(&self) {
        self.shared.is_draining.store(true, Relaxed);
    }

    /// Closes the port, and gives the requests under way `grace` to finish.
    pub async fn shutdown(mut self, grace: Duration) {
        self.shared.stopping.cancel();
        if time::timeout(grace, &mut self.task).await.is_err() {
            tracing::warn!(address = %self.address, "requests were cut short by the shutdown");
            self.task.abort();
            drop(self.task.await);
        }
    }
}

async fn accept(socket: TcpListener, shared: Arc<Shared>) {
    let mut connections = Connections::default();
    shared.stopping.run_until_cancelled(admit(&socket, &mut connections, &shared)).await;
    drop(socket);
    while connections.next_closed().await.is_some() {}
}

async fn admit(socket: &TcpListener, connections: &mut Connections, shared: &Arc<Shared>) {
    let limit = connections::limit();
    loop {
        let accepted = tokio::select! {
            biased;
            Some(()) = connections.next_closed() => continue,
            accepted = socket.accept() => accepted,
        };
        match accepted {
            Ok((stream, peer)) => {
                while connections.len() >= limit {
                    shared.is_full.store(true, Relaxed);
                    connections.make_room().await;
                }
                shared.is_full.store(false, Relaxed);
                let activity = Activity::default();
                let connection = serve(stream, peer, activity.clone(), shared.clone());
                connections.spawn(activity, repolled(connection));
            }
            // Most often, something else in the process has taken the last descriptor.
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                connections.make_room().await;
            }
        }
    }
}

async fn serve(stream: TcpStream, peer: SocketAddr, activity: Activity, shared: Arc<Shared>) {
    // A paid call is one small write each way, which Nagle's algorithm would delay.
    drop(stream.set_nodelay(true));
    activity.await_request();
    let socket = TokioIo::new(activity.socket(stream));
    let routes = TowerToHyperService::new(shared.routes.clone());
    let service = service_fn(|mut request: hyper::Request<Incoming>| {
        request.extensions_mut().insert(ConnectInfo(peer));
        routes.call(request.map(|body| activity.request(body))).map_ok(|mut response| {
            // Clients that keep their connections busy take turns with those that wait.
            if shared.is_full.load(Relaxed) || shared.is_draining.load(Relaxed) {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            response.map(|body| activity.response(body))
        })
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT);
    builder.max_header_size(MAX_HEAD_BYTES);
    let mut connection = pin!(builder.serve_connection(socket, service));
    // A token of its own, since every poll locks it.
    if shared.stopping.child_token().run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        drop(connection.await);
    }
}
