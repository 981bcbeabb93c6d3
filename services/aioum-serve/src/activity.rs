//! What a connection is waiting for, so that a full server knows which ones to close.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::{Context, Poll},
    time::{Duration, Instant},
};

use hyper::body::{Body, Buf, Frame, SizeHint};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};

/// How long a full server lets a new connection go without a whole request head.
const HEAD_GRACE: Duration = Duration::from_secs(1);
/// The same after a response. It is longer, since a client that is just using the connection again
/// would see it reset.
const KEEP_ALIVE_GRACE: Duration = Duration::from_secs(5);
/// How far a full server lets a request's body fall behind [`TIME_PER_BYTE`].
const BODY_GRACE: Duration = Duration::from_secs(2);
const TIME_PER_BYTE: Duration = Duration::from_micros(100);
/// How long a full server lets a response go unread. It is the longest, since that may be paid for.
const READ_GRACE: Duration = Duration::from_secs(30);

/// For each thing that the peer owes, the time at which it is overdue.
#[derive(Debug, Default)]
struct Due {
    head: Option<Instant>,
    body: Option<Instant>,
    read: Option<Instant>,
}

/// One connection's state. A connection whose request the server is working on is never overdue.
#[derive(Clone, Debug, Default)]
pub(crate) struct Activity(Arc<Mutex<Due>>);

impl Activity {
    /// When the peer has kept the server waiting for too long, if the server is waiting.
    pub fn due(&self) -> Option<Instant> {
        let due = self.lock();
        due.read.or(due.body).or(due.head)
    }

    pub fn await_request(&self) {
        self.lock().head = Some(Instant::now() + HEAD_GRACE);
    }

    /// Notes that a request's head has come, and watches its body.
    pub fn request<B>(&self, body: B) -> RequestBody<B> {
        self.lock().head = None;
        RequestBody { body, activity: self.clone(), due: None }
    }

    /// Watches for the end of a response.
    pub fn response<B>(&self, body: B) -> ResponseBody<B> {
        ResponseBody { body, activity: self.clone() }
    }

    /// Watches whether the peer reads.
    pub fn socket(&self, stream: TcpStream) -> Socket {
        Socket { stream, activity: self.clone(), is_blocked: false }
    }

    fn lock(&self) -> MutexGuard<'_, Due> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Debug)]
pub(crate) struct RequestBody<B> {
    body: B,
    activity: Activity,
    /// Set once the body has been waited for.
    due: Option<Instant>,
}

impl<B: Body + Unpin> Body for RequestBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let poll = Pin::new(&mut self.body).poll_frame(cx);
        let latest = Instant::now() + BODY_GRACE;
        let due = self.due.unwrap_or(latest);
        let bytes = match &poll {
            Poll::Ready(Some(Ok(frame))) => frame.data_ref().map_or(0, Buf::remaining),
            _ => 0,
        };
        let earned = TIME_PER_BYTE * bytes.try_into().unwrap_or(u32::MAX);
        self.due = Some(latest.min(due + earned));
        self.activity.lock().body = self.due.filter(|_| poll.is_pending());
        poll
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl<B> Drop for RequestBody<B> {
    fn drop(&mut self) {
        self.activity.lock().body = None;
    }
}

#[derive(Debug)]
pub(crate) struct ResponseBody<B> {
    body: B,
    activity: Activity,
}

impl<B: Body + Unpin> Body for ResponseBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        Pin::new(&mut self.body).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl<B> Drop for ResponseBody<B> {
    fn drop(&mut self) {
        self.activity.lock().head = Some(Instant::now() + KEEP_ALIVE_GRACE);
    }
}

#[derive(Debug)]
pub(crate) struct Socket {
    stream: TcpStream,
    activity: Activity,
    is_blocked: bool,
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let poll = Pin::new(&mut self.stream).poll_write_vectored(cx, slices);
        if self.is_blocked != poll.is_pending() {
            self.is_blocked = poll.is_pending();
            let now = Instant::now();
            let mut due = self.activity.lock();
            due.read = self.is_blocked.then_some(now + READ_GRACE);
            // hyper drops a body before it has written the last of it.
            due.head = due.head.map(|_| now + KEEP_ALIVE_GRACE);
        }
        poll
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
