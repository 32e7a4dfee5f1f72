//! Accepts connections, and closes those whose client sends no request or reads no answer.

use std::pin::pin;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio_io_timeout::TimeoutWriter;

/// Serves requests until `stop` completes, and then finishes those under way.
///
/// `stall` limits the wait for a request's headers and for each write of an answer. Handlers limit
/// the wait for a body themselves.
pub async fn serve(mut listener: TcpListener, routes: Router, stall: Duration, stop: impl Future) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(stall);
    let open_connections = GracefulShutdown::new();

    let mut stop = pin!(stop);
    loop {
        let stream = tokio::select! {
            (stream, _) = Listener::accept(&mut listener) => stream,
            _ = &mut stop => break,
        };
        let _ = stream.set_nodelay(true);
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(stall));

        let service = TowerToHyperService::new(routes.clone());
        let connection = http.serve_connection(TokioIo::new(Box::pin(stream)), service);
        tokio::spawn(open_connections.watch(connection));
    }

    drop(listener);
    open_connections.shutdown().await;
}
